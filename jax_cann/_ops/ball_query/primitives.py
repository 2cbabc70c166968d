"""The ball query as a primitive, with its pure-JAX lowering."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import clouds, neighbours
from jax_cann._core.implementations import on_cpu_and_cuda
from jax_cann._core.operation import Operation
from jax_cann._core.signature import Shape, Signature, over_batch

_BLOCK = neighbours.WINDOW_STEP


def _true_at(flags: jax.Array, ranks: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The places of the true flags with these ranks, and how many flags are true. Finding the block
    first spares a sort or a running sum of them all."""
    bits = lax.iota(np.uint32, _BLOCK)[None]
    words = (flags.reshape(-1, _BLOCK).astype(np.uint32) << bits).sum(1, np.uint32)
    ends = jnp.cumsum(lax.population_count(words).astype(np.int32), dtype=np.int32)
    block = clouds.passed(ends[:-1], ranks)
    # A flag is the last bit of its word from which on there are still this many set.
    remaining = lax.population_count(words[block][:, None] >> bits).astype(np.int32)
    bit = (remaining >= (ends[block] - ranks)[:, None]).sum(1, np.int32) - 1
    return block * _BLOCK + bit, ends[-1]


def _query(nsample: int, radius: jax.Array, *stacks: jax.Array) -> jax.Array:
    limit, samples = jnp.where(radius > 0, radius * radius, 0), lax.iota(np.int32, nsample)

    def look(squared: jax.Array, first: jax.Array, so_far: Any) -> tuple[jax.Array, jax.Array]:
        found, count = so_far
        places, more = _true_at(squared < limit, samples - count)
        return jnp.where(samples < count, found, places + first), count + more

    # Each window costs a block for each sample, beside its points.
    found, count = neighbours.scan(
        stacks,
        nsample * _BLOCK,
        (np.zeros(nsample, np.int32), np.zeros(1, np.int32)),
        look,
        is_done=lambda so_far: so_far[1] >= nsample,
    )
    return jnp.where(samples[None] < count, found, jnp.where(count > 0, found[:, :1], -1))


def _portable(*operands: jax.Array, spec: int, shape: Shape) -> list[jax.Array]:
    *stacks, radius = operands
    if neighbours.is_empty(stacks, shape):
        return [jnp.full_like(stacks[1], -1, shape=shape)]
    return [over_batch(functools.partial(_query, spec), len(shape) - 2, radius, *stacks)]


# Its spec is nsample.
query = Operation(
    "stack_ball_query",
    signature=lambda nsample: Signature(("nk", "b", "mk", "b", ""), ("ms",), sizes={"s": nsample}),
    portable=_portable,
    implementations=on_cpu_and_cuda("jax_cann_stack_ball_query_v1"),
)
