"""Furthest-point sampling as a primitive, with its pure-JAX lowering."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import clouds
from jax_cann._core.implementations import on_cpu_and_cuda
from jax_cann._core.operation import Operation
from jax_cann._core.signature import Shape, Signature, over_batch

# The gap of a point that is picked, not finite, or in no cloud.
_TAKEN = np.float32(-1)


def _sample(npoint: int, xyz: jax.Array, counts: jax.Array) -> jax.Array:
    """All clouds pick at once. A point's gap is its squared distance to the nearest pick."""
    points, by_axis = xyz.shape[0], xyz.T
    index, cloud = lax.iota(np.int32, points), clouds.cloud_of_each(counts, points)
    bounds = clouds.bounds(counts, points)
    segments: dict[str, Any] = {
        "segment_ids": cloud,
        "num_segments": counts.shape[0],
        "indices_are_sorted": True,
    }

    def pick(gaps: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        is_widest = (gaps == jax.ops.segment_max(gaps, **segments)[cloud]) & (gaps != _TAKEN)
        picks = jax.ops.segment_min(jnp.where(is_widest, index, points), **segments)
        distances = clouds.squared_distance(by_axis, by_axis.take(picks, 1, mode="clip")[:, cloud])
        gaps = jnp.where(
            index == picks[cloud], _TAKEN, jnp.where(distances < gaps, distances, gaps)
        )
        return gaps, jnp.where(picks < points, picks - bounds[:-1], -1)

    is_candidate = jnp.isfinite(xyz).all(1) & (index < bounds[-1])
    gaps = jnp.where(is_candidate, np.float32(np.inf), _TAKEN).astype(xyz.dtype)
    return lax.scan(pick, gaps, length=npoint)[1].T


def _portable(xyz: jax.Array, counts: jax.Array, *, spec: int, shape: Shape) -> list[jax.Array]:
    if 0 in (*shape, xyz.shape[-2]):
        return [jnp.full_like(counts, -1, shape=shape)]
    return [over_batch(functools.partial(_sample, spec), len(shape) - 2, xyz, counts)]


# Its spec is npoint.
sample = Operation(
    "stack_furthest_point_sample",
    signature=lambda npoint: Signature(("nk", "b"), ("bp",), sizes={"p": npoint}),
    portable=_portable,
    implementations=on_cpu_and_cuda("jax_cann_stack_furthest_point_sample_v1"),
)
