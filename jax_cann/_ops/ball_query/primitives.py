"""The ball query as a primitive, with its pure-JAX lowering."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import clouds
from jax_cann._core.implementations import CudaCall, CustomCall
from jax_cann._core.operation import Operation
from jax_cann._core.signature import Shape, Signature, over_batch

# Centres take turns, and each turn reads only its own clouds, a window of points at a time.
_ROWS_AT_ONCE = 128
_WINDOW = 1024
_BLOCK = 32


def _true_at(flags: jax.Array, ranks: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The places of the true flags with these ranks, and how many flags are true. Finding the block
    first spares a sort or a running sum of them all."""
    bits = lax.iota(np.uint32, _BLOCK)[None]
    words = (flags.reshape(-1, _BLOCK).astype(np.uint32) << bits).sum(1, np.uint32)
    ends = jnp.cumsum(lax.population_count(words).astype(np.int32), dtype=np.int32)
    block = jnp.minimum(
        jnp.searchsorted(ends, ranks, "right", method="scan_unrolled"), len(words) - 1
    )
    # A flag is the last bit of its word from which on there are still this many set.
    remaining = lax.population_count(words[block][:, None] >> bits).astype(np.int32)
    bit = (remaining >= (ends[block] - ranks)[:, None]).sum(1, np.int32) - 1
    return block * _BLOCK + bit, ends[-1]


def _query(
    nsample: int,
    xyz: jax.Array,
    point_counts: jax.Array,
    centres: jax.Array,
    row_counts: jax.Array,
    radius: jax.Array,
) -> jax.Array:
    points, rows = xyz.shape[0], centres.shape[0]
    limit = jnp.where(radius > 0, radius * radius, 0)
    # Each window costs a block for each sample, beside its points.
    width = min(max(_WINDOW, nsample * _BLOCK), points + -points % _BLOCK)
    by_axis = jnp.pad(xyz, ((0, -points % width), (0, 0))).T
    samples = lax.iota(np.int32, nsample)

    def look(
        first: jax.Array, centre: jax.Array, start: jax.Array, size: jax.Array, *so_far: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        found, count = so_far
        window = lax.dynamic_slice_in_dim(by_axis, first, width, 1)
        index = lax.iota(np.int32, width) + (first - start)
        inside = (clouds.squared_distance(window, centre) < limit) & (index >= 0) & (index < size)
        places, more = _true_at(inside, samples - count)
        return jnp.where(samples < count, found, places + (first - start)), count + more

    def of_turn(turn: tuple[jax.Array, ...]) -> jax.Array:
        _, start, size = turn
        end = start + size

        def is_wanted(state: tuple[jax.Array, ...]) -> jax.Array:
            first, _, count = state
            return ((first < end) & (count < nsample)).any()

        def advance(state: Any) -> Any:
            first, *so_far = state
            # Stops short of overflowing.
            following = first + jnp.minimum(width, points - first)
            return following, *jax.vmap(functools.partial(look, first))(*turn, *so_far)

        none = jnp.zeros_like(start)
        empty = start.min() // width * width, jnp.broadcast_to(none, (len(none), nsample)), none
        _, found, count = lax.while_loop(is_wanted, advance, empty)
        return jnp.where(samples[None] < count, found, jnp.where(count > 0, found[:, :1], -1))

    def in_turns(column: jax.Array) -> jax.Array:
        each = min(_ROWS_AT_ONCE, rows)
        return jnp.pad(column, ((0, -rows % each), (0, 0)), "edge").reshape(
            -1, each, column.shape[1]
        )

    own_points = clouds.points_of_rows(point_counts, points, row_counts, rows)
    turns = tuple(map(in_turns, (centres, *own_points)))
    return lax.map(of_turn, turns).reshape(-1, nsample)[:rows]


def _portable(*operands: jax.Array, spec: int, shape: Shape) -> list[jax.Array]:
    xyz, point_counts, *_ = operands
    if 0 in (*shape, xyz.shape[-2], point_counts.shape[-1]):
        return [jnp.full_like(point_counts, -1, shape=shape)]
    return [over_batch(functools.partial(_query, spec), len(shape) - 2, *operands)]


# Its spec is nsample.
query = Operation(
    "stack_ball_query",
    signature=lambda nsample: Signature(("nk", "b", "mk", "b", ""), ("ms",), sizes={"s": nsample}),
    portable=_portable,
    implementations={
        "cpu": [CustomCall("jax_cann_stack_ball_query_v1")],
        "cuda": [CudaCall("jax_cann_stack_ball_query_v1")],
    },
)
