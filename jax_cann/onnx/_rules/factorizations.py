"""Solving and factorizing, for the small matrices of geometry. Each column costs a few nodes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core.signature import over_batch
from jax_cann.onnx._convert import in_jax
from jax_cann.onnx._tracing.origin import Refusal


def on_matrices(primitive: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a function whose first operand is one matrix, for any axes before those two."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def batched(*arrays: jax.Array, **params: Any) -> Any:
            return over_batch(functools.partial(function, **params), arrays[0].ndim - 2, *arrays)

        in_jax(primitive)(batched)
        return function

    return register


def _from(first: int, size: int) -> np.ndarray:
    return np.arange(size) >= first


@on_matrices("cholesky")
def _cholesky(a: jax.Array) -> jax.Array:
    columns, rest = [], a
    for k in range(len(a)):
        columns.append(rest[:, k] / jnp.sqrt(rest[k, k]))
        rest = rest - jnp.outer(columns[-1], columns[-1])
    # As LAPACK does, it leaves the upper triangle as it was.
    factor = jnp.where(np.tri(len(a), dtype=bool), jnp.stack(columns, 1), a)
    return jnp.where(jnp.isnan(columns[-1][-1]), np.nan, factor)


@on_matrices("cholesky_update")
def _cholesky_update(r: jax.Array, w: jax.Array) -> jax.Array:
    rows = []
    for k, row in enumerate(r):
        diagonal = jnp.where(w[k] == 0, 1, row[k])
        cos, sin = (x / jnp.hypot(diagonal, w[k]) for x in (diagonal, w[k]))
        rows.append(cos * row + sin * w)
        w = cos * w - sin * row
    return jnp.stack(rows)


@on_matrices("symmetric_product")
def _symmetric_product(a: jax.Array, c: jax.Array, *, alpha: float, beta: float) -> jax.Array:
    return alpha * a @ a.T + beta * c


@on_matrices("triangular_solve")
def _triangular_solve(
    a: jax.Array,
    b: jax.Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> jax.Array:
    if transpose_a == left_side:
        a, lower = a.T, not lower
    b, size = b if left_side else b.T, len(a)
    rows = {}
    for k in range(size) if lower else reversed(range(size)):
        rows[k] = b[k] if unit_diagonal else b[k] / a[k, k]
        b = b - jnp.outer(a[:, k], rows[k])
    x = jnp.stack([rows[k] for k in range(size)])
    return x if left_side else x.T


def _swapped(x: jax.Array, k: int, other: jax.Array) -> jax.Array:
    """Rows k and `other` change places."""
    index = lax.iota(np.int32, len(x))
    order = jnp.where(index == k, other, jnp.where(index == other, k, index))
    return x.at[order].get(wrap_negative_indices=False)


@on_matrices("lu")
def _lu(a: jax.Array) -> tuple[jax.Array, ...]:
    (rows, columns), pivots = a.shape, []
    for k in range(min(rows, columns)):
        pivots.append(lax.argmax(abs(a[k:, k]), 0, np.int32) + k)
        a, is_below = _swapped(a, k, pivots[-1]), _from(k + 1, rows)
        factors = jnp.where(is_below, a[:, k] / jnp.where(a[k, k] == 0, 1, a[k, k]), 0)
        a = a - jnp.outer(factors, jnp.where(_from(k + 1, columns), a[k], 0))
        a = jnp.where(np.outer(is_below, np.arange(columns) == k), factors[:, None], a)
    return a, jnp.stack(pivots), _permutation(jnp.stack(pivots), permutation_size=rows)


@in_jax("lu_pivots_to_permutation")
def _permutation(pivots: jax.Array, *, permutation_size: int) -> jax.Array:
    if pivots.ndim > 1:
        return jax.vmap(functools.partial(_permutation, permutation_size=permutation_size))(pivots)
    order = lax.iota(np.int32, permutation_size)
    for k, pivot in enumerate(pivots):
        order = _swapped(order, k, pivot)
    return order


@in_jax("tridiagonal_solve")
def _tridiagonal_solve(
    below: jax.Array,
    middle: jax.Array,
    above: jax.Array,
    b: jax.Array,
    *,
    perturb_singular: bool = False,
) -> jax.Array:
    if perturb_singular:
        raise Refusal("perturb_singular=True", "leave it out, which changes singular systems")
    bands = enumerate((below, middle, above), -1)
    size = middle.shape[-1]
    return jnp.linalg.solve(
        sum(band[..., None] * np.eye(size, k=k, dtype=b.dtype) for k, band in bands), b
    )


def _reflector(x: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    """v and tau of LAPACK's reflection I - tau v v', which clears x after its element k."""
    tail = jnp.where(_from(k + 1, len(x)), x, 0)
    is_clear = (tail == 0).all()
    scale = jnp.where(is_clear, 1, abs(x[k:]).max())  # against overflow and underflow
    length = scale * jnp.sqrt(jnp.square(x[k:] / scale).sum())
    image = jnp.where(x[k] < 0, length, -length)
    v = tail / jnp.where(is_clear, 1, x[k] - image) + (np.arange(len(x)) == k)
    return v, jnp.where(is_clear, 0, (image - x[k]) / image)


def _reflected(v: jax.Array, tau: jax.Array, a: jax.Array) -> jax.Array:
    return a - jnp.outer(tau * v, v @ a)


def _packed(a: jax.Array, vectors: list[jax.Array], offset: int) -> jax.Array:
    """LAPACK keeps each reflection's vector where it made zeros."""
    stored = jnp.pad(jnp.stack(vectors, 1), ((0, 0), (0, a.shape[1] - len(vectors))))
    return jnp.where(np.tri(len(a), a.shape[1], -1 - offset, bool), stored, a)


@on_matrices("geqrf")
def _geqrf(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    vectors: list[jax.Array] = []
    taus: list[jax.Array] = []
    for k in range(min(a.shape)):
        v, tau = _reflector(a[:, k], k)
        a, vectors, taus = _reflected(v, tau, a), [*vectors, v], [*taus, tau]
    return _packed(a, vectors, 0), jnp.stack(taus)


def _times_q(a: jax.Array, taus: jax.Array, c: jax.Array, is_transposed: bool = False) -> jax.Array:
    vectors = jnp.tril(a, -1) + np.eye(*a.shape, dtype=a.dtype)
    for k in range(len(taus))[:: 1 if is_transposed else -1]:
        c = _reflected(vectors[:, k], taus[k], c)
    return c


@on_matrices("householder_product")
def _householder_product(a: jax.Array, taus: jax.Array) -> jax.Array:
    return _times_q(a, taus, jnp.eye(len(a), a.shape[1], dtype=a.dtype))


@on_matrices("ormqr")
def _ormqr(
    a: jax.Array, taus: jax.Array, c: jax.Array, *, left: bool, transpose: bool
) -> jax.Array:
    return _times_q(a, taus, c, transpose) if left else _times_q(a, taus, c.T, not transpose).T


@on_matrices("qr")
def qr(a: jax.Array, *, full_matrices: bool, pivoting: bool = False, use_magma: Any = None) -> Any:
    if pivoting:
        raise Refusal(
            "a QR factorization with pivoting", "pass pivoting=False, which gives other factors"
        )
    packed, taus = _geqrf(a)
    size = len(a) if full_matrices else min(a.shape)
    return _times_q(packed, taus, jnp.eye(len(a), size, dtype=a.dtype)), jnp.triu(packed[:size])


@on_matrices("hessenberg")
def _hessenberg(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    if len(a) == 1:
        return a, a[0, :0]
    vectors: list[jax.Array] = []
    taus: list[jax.Array] = []
    for k in range(len(a) - 1):
        v, tau = _reflector(a[:, k], k + 1)
        a, vectors, taus = (
            _reflected(v, tau, _reflected(v, tau, a).T).T,
            [*vectors, v],
            [*taus, tau],
        )
    return _packed(a, vectors, 1), jnp.stack(taus)


@on_matrices("tridiagonal")
def _tridiagonal(a: jax.Array, *, lower: bool) -> tuple[jax.Array, ...]:
    if not lower:
        return tuple(map(jnp.flip, _tridiagonal(jnp.flip(a), lower=True)))
    is_lower = np.tri(len(a), dtype=bool)
    packed, taus = _hessenberg(jnp.where(is_lower, a, a.T))
    return jnp.where(is_lower, packed, a), jnp.diagonal(packed), jnp.diagonal(packed, -1), taus
