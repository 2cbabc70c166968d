"""Eigenvalues and singular values of small matrices, by Jacobi's rotations.

A vector's sign is arbitrary, and may not be LAPACK's. Verification refuses a model that minds.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann.onnx._rules.factorizations import on_matrices, qr
from jax_cann.onnx._tracing.origin import Refusal


def _rounds(size: int) -> np.ndarray:
    """A round-robin tournament, as each index's partner in each round. One may sit out."""
    circle = size - 1 + size % 2
    partners = (np.arange(circle)[:, None] - np.arange(circle)) % circle
    idle = partners == np.arange(circle)
    if size % 2 == 0:
        partners = np.column_stack([np.where(idle, circle, partners), idle.argmax(1)])
    return partners


def _diagonalizing(symmetric: Callable[[jax.Array], jax.Array], size: int, dtype: Any) -> jax.Array:
    """The orthogonal v that makes `symmetric(v)` diagonal. A round turns disjoint pairs at once."""
    identity = np.eye(size, dtype=dtype)
    # Convergence is quadratic after about log2(size) sweeps.
    sweeps = 1 if size == 2 else math.ceil(math.log2(size)) + 2 + np.dtype(dtype).itemsize // 2
    pairings = np.tile(identity[_rounds(size)], (sweeps, 1, 1)) * (1 - identity)

    def turn(v: jax.Array, pairs: jax.Array) -> tuple[jax.Array, None]:
        a = symmetric(v)
        diagonal, off = (a * identity).sum(1), ((a + a.T) * pairs).sum(1)
        side = (pairs * np.sign(np.subtract.outer(*[np.arange(size, dtype=dtype)] * 2))).sum(1)
        ratio = (pairs @ diagonal - diagonal) / off
        sign = jnp.where(ratio == 0, side, jnp.sign(ratio))
        tangent = jnp.where(off == 0, 0, sign / (abs(ratio) + jnp.sqrt(1 + ratio * ratio)))
        return v @ ((identity + pairs * tangent[:, None]) * lax.rsqrt(1 + tangent * tangent)), None

    start = jnp.asarray(identity)
    return lax.scan(turn, start, pairings)[0] if size > 1 else start


def _whole(subset: Any, size: int) -> None:
    if subset not in (None, (0, size)):
        raise Refusal("subset_by_index", "slice the whole result")


@on_matrices("eigh")
def _eigh(
    a: jax.Array, *, lower: bool, sort_eigenvalues: bool, subset_by_index: Any, algorithm: Any
) -> Any:
    _whole(subset_by_index, len(a))
    a = jnp.where(np.tri(len(a), dtype=bool) == lower, a, a.T)
    vectors = _diagonalizing(lambda v: v.T @ a @ v, len(a), a.dtype)
    values = (vectors * (a @ vectors)).sum(0)
    order = jnp.argsort(values)
    return vectors[:, order], values[order]


@on_matrices("svd")
def _svd(
    a: jax.Array, *, full_matrices: bool, compute_uv: bool, subset_by_index: Any, algorithm: Any
) -> Any:
    _whole(subset_by_index, min(a.shape))
    is_wide = a.shape[0] < a.shape[1]
    tall = a.T if is_wide else a
    scale = jnp.maximum(abs(a).max(), np.finfo(a.dtype).tiny)
    tall, size = tall / scale, tall.shape[1]
    v = _diagonalizing(lambda v: (tall @ v).T @ (tall @ v), size, a.dtype)
    lengths = jnp.linalg.norm(tall @ v, axis=0)
    order = jnp.argsort(-lengths)
    values, v = scale * lengths[order], v[:, order]
    if not compute_uv:
        return values
    # Dividing by the lengths would fail where one is 0.
    u, r = qr(tall @ v, full_matrices=full_matrices)
    u = u * jnp.pad(
        jnp.where(jnp.diagonal(r) < 0, -1, 1), (0, u.shape[1] - size), constant_values=1
    ).astype(a.dtype)
    return (values, v, u.T) if is_wide else (values, u, v.T)
