"""From arrays and flat masks to the rows that the primitives take, and back."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import sharding
from jax_cann._core.select import Choice
from jax_cann._core.signature import Shape
from jax_cann._ops.dropout import portable, primitives
from jax_cann._ops.dropout.arguments import Long


def mask_size(count: Any) -> Any:
    return (count + 127) // 128 * 16


def _as_rows(x: jax.Array) -> jax.Array:
    """Along the first axis if each row then has whole bytes of mask, else as a single row."""
    length = math.prod(x.shape[1:])
    if x.ndim > 1 and length % 8 == 0:
        return sharding.only_along(x, 1).reshape(x.shape[0], length)
    return sharding.only_along(x, 0).reshape(1, x.size)


def draw(
    x: jax.Array, keep: jax.Array, seed: Long, offset: Long, choice: Choice
) -> tuple[jax.Array, jax.Array]:
    rows = _as_rows(x)
    count, length = rows.shape
    stream = jnp.stack([*seed, *offset, jnp.asarray(count, np.uint32)])
    y, mask = primitives.draw(
        rows,
        keep[None],
        stream[None],
        lax.iota(np.uint32, count),
        spec=length,
        choice=choice,
        dtype=x.dtype,
    )
    flat, padding = mask.reshape(mask.size), mask_size(x.size) - mask.size
    return sharding.reshape_like(x, y), flat if padding == 0 else jnp.pad(
        sharding.only_along(flat, 0), (0, padding)
    )


def _apply(
    x: jax.Array, rows: jax.Array, keep: jax.Array, mask: jax.Array, choice: Choice
) -> jax.Array:
    keep = keep.reshape([1] * (rows.ndim - 1))
    (y,) = primitives.apply(rows, keep, mask, spec=rows.shape[-1], choice=choice, dtype=x.dtype)
    return sharding.reshape_like(x, y)


def apply(x: jax.Array, keep: jax.Array, mask: jax.Array, choice: Choice) -> jax.Array:
    rows = _as_rows(x)
    shape = (rows.shape[0], (rows.shape[1] + 7) // 8)
    return _apply(
        x, rows, keep, sharding.only_along(mask, 0)[: math.prod(shape)].reshape(shape), choice
    )


def apply_shared(
    x: jax.Array, keep: jax.Array, mask: jax.Array, noise_shape: Shape, choice: Choice
) -> jax.Array:
    """Trailing axes that the mask has, or that it lacks, make a row. Along the others the mask is
    shared or not like any operand, so the gradient still keeps only packed bits."""
    is_shared = [size != own for size, own in zip(x.shape, noise_shape, strict=True)]
    split = x.ndim
    while split > 1 and is_shared[split - 1] == is_shared[-1]:
        split -= 1
    length = math.prod(x.shape[split:])
    kept = portable.unpack(sharding.only_along(mask, 0), math.prod(noise_shape))
    kept = kept.reshape(*noise_shape[:split], math.prod(noise_shape[split:]))
    packed = portable.pack(jnp.broadcast_to(kept, (*noise_shape[:split], length)))
    return _apply(
        x, sharding.only_along(x, split).reshape(*x.shape[:split], length), keep, packed, choice
    )
