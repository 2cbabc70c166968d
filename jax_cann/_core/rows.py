"""Weighted sums of a table's rows, and their two gradients, in pure JAX, as in cpp/rows/rows.h.

A table is (batch..., rows, channels), and is shared along its batch axes of size 1. Row numbers are
(batch..., any axes), and -1 reads as zeros.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_cann._core.signature import Shape, broadcast

# XLA fuses so many gathers into one pass over the result.
_TAPS_AT_ONCE = 4


def _batch_axes(table: Shape) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those along which a table is shared, and the others."""
    axes = range(len(table) - 2)
    return tuple(a for a in axes if table[a] == 1), tuple(a for a in axes if table[a] != 1)


def _within(table: Shape, rows: Shape) -> Shape:
    rank = len(table) - 2
    return (*broadcast([table[:rank], rows[:rank]]), *rows[rank:])


def take(table: jax.Array, rows: jax.Array) -> jax.Array:
    shape, channels = _within(table.shape, rows.shape), table.shape[-1]
    if 0 in (*table.shape, *shape):
        return jnp.zeros_like(table, shape=(*shape, channels))
    shared, own = _batch_axes(table.shape)
    axis = (len(own),)
    return lax.gather(
        lax.squeeze(table, shared),
        jnp.broadcast_to(rows, shape)[..., None],
        lax.GatherDimensionNumbers((len(shape),), axis, axis, tuple(range(len(own))), own),
        (*[1] * len(own), 1, channels),
        mode="fill",
        fill_value=0,
    )


def add(table: jax.Array, rows: jax.Array, terms: jax.Array) -> jax.Array:
    shape = broadcast([_within(table.shape, rows.shape), terms.shape[:-1]])
    if 0 in (*table.shape, *shape):
        return table
    shared, own = _batch_axes(table.shape)
    axis = (len(own),)
    sums = lax.scatter_add(
        lax.squeeze(table, shared),
        jnp.broadcast_to(rows, shape)[..., None],
        jnp.broadcast_to(terms, (*shape, terms.shape[-1])),
        lax.ScatterDimensionNumbers((len(shape),), axis, axis, tuple(range(len(own))), own),
        mode="drop",
    )
    return lax.expand_dims(sums, shared)


def _over_taps(step: Callable[..., Any], carry: Any, *arrays: jax.Array) -> Any:
    """Scans the last axis, so that no array holds every tap's channels."""
    by_tap = [jnp.moveaxis(array, -1, 0) for array in arrays]
    return lax.scan(lambda so_far, tap: step(so_far, *tap), carry, by_tap, unroll=_TAPS_AT_ONCE)


def blend(table: jax.Array, rows: jax.Array, weights: jax.Array) -> jax.Array:
    """The taps of each result are along the last axis of `rows` and `weights`."""
    shape = broadcast([_within(table.shape, rows.shape), weights.shape])

    def step(sums: jax.Array, row: jax.Array, weight: jax.Array) -> tuple[jax.Array, None]:
        return sums + take(table, row) * weight[..., None], None

    zeros = jnp.zeros_like(table, shape=(*shape[:-1], table.shape[-1]))
    return _over_taps(step, zeros, rows, weights)[0]


def spread(shape: Sequence[Any], rows: jax.Array, weights: jax.Array, dy: jax.Array) -> jax.Array:
    """The gradient of `blend` in a table of `shape`."""

    def step(sums: jax.Array, row: jax.Array, weight: jax.Array) -> tuple[jax.Array, None]:
        return add(sums, row, dy * weight[..., None]), None

    return _over_taps(step, jnp.zeros_like(dy, shape=shape), rows, weights)[0]


def dots(table: jax.Array, rows: jax.Array, dy: jax.Array) -> jax.Array:
    """The gradient of `blend` in the weights."""

    def step(_: None, row: jax.Array) -> tuple[None, jax.Array]:
        # XLA's CPU backend takes ten times as long over a product and a sum.
        sums = jnp.einsum(
            "...c,...c->...", *jnp.broadcast_arrays(take(table, row), dy), precision="highest"
        )
        return None, jnp.where(row < 0, 0, sums)

    return jnp.moveaxis(_over_taps(step, None, rows)[1], 0, -1)
