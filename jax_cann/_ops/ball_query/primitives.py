"""The ball query as a primitive, with its pure-JAX lowering."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import clouds
from jax_cann._core.implementations import CudaCall, CustomCall
from jax_cann._core.operation import Operation
from jax_cann._core.signature import Shape, Signature, over_batch

# Centres take turns, so that no more distances than this exist at once.
_PAIRS_AT_ONCE = 2**21
_BLOCK = 32


def _first_true(flags: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The places of the first `count` true flags, and whether each exists. Finding the block first
    spares a sort or a running sum of them all."""
    bits = lax.iota(np.uint32, _BLOCK)[None]
    words = (flags.reshape(-1, _BLOCK).astype(np.uint32) << bits).sum(1, np.uint32)
    ends = jnp.cumsum(lax.population_count(words).astype(np.int32), dtype=np.int32)
    ranks = lax.iota(np.int32, count)
    block = jnp.minimum(
        jnp.searchsorted(ends, ranks, "right", method="scan_unrolled"), len(words) - 1
    )
    # A flag is the last bit of its word from which on there are still this many set.
    remaining = lax.population_count(words[block][:, None] >> bits).astype(np.int32)
    bit = (remaining >= (ends[block] - ranks)[:, None]).sum(1, np.int32) - 1
    return block * _BLOCK + bit, ranks < ends[-1]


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
    by_axis = jnp.pad(xyz, ((0, -points % _BLOCK), (0, 0))).T

    def of_centre(row: tuple[jax.Array, jax.Array, jax.Array]) -> jax.Array:
        centre, start, size = row
        index = lax.iota(np.int32, by_axis.shape[1]) - start
        inside = (clouds.squared_distance(by_axis, centre) < limit) & (index >= 0) & (index < size)
        found, is_found = _first_true(inside, nsample)
        return jnp.where(is_found, found - start, jnp.where(is_found[:1], found[:1] - start, -1))

    own_points = clouds.points_of_rows(point_counts, points, row_counts, rows)
    rows_at_once = max(_PAIRS_AT_ONCE // (points + nsample * _BLOCK), 1)
    return lax.map(of_centre, (centres, *own_points), batch_size=rows_at_once)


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
