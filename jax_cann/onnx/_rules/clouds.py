"""Our operators on point clouds, in forms that come to few nodes and none that ATC lacks."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core.signature import over_batch
from jax_cann.onnx._convert import Graph, rule
from jax_cann.onnx._graph.tensor import Tensor


def _rows(x: jax.Array, index: jax.Array) -> jax.Array:
    return x.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _spans(counts: jax.Array, total: Any) -> tuple[jax.Array, jax.Array]:
    """Where each cloud starts and ends."""
    counts, total = jnp.clip(counts, 0, total).astype(np.int32), jnp.int32(total)
    ends = jnp.cumsum(counts, dtype=np.int32)
    return jnp.minimum(ends - counts, total), jnp.minimum(ends, total)


def _spans_of_rows(point_counts: jax.Array, points: Any, row_counts: jax.Array, rows: Any) -> Any:
    """As columns. A row's cloud is the last that starts at or before it."""
    has_started = _spans(row_counts, rows)[0] <= lax.iota(np.int32, rows)[:, None]
    cloud = has_started.sum(1, np.int32) - 1
    return [_rows(bound, cloud)[:, None] for bound in _spans(point_counts, points)]


def _group(
    _: Any, features: jax.Array, point_counts: jax.Array, indices: jax.Array, row_counts: jax.Array
) -> jax.Array:
    points = features.shape[0]
    start, end = _spans_of_rows(point_counts, points, row_counts, indices.shape[0])
    row = jnp.where((indices >= 0) & (indices < end - start), start + indices, points)
    return _rows(jnp.pad(features, ((0, 1), (0, 0))), row).swapaxes(1, 2)


def _query(
    nsample: int,
    xyz: jax.Array,
    point_counts: jax.Array,
    centres: jax.Array,
    row_counts: jax.Array,
    radius: jax.Array,
) -> jax.Array:
    points = xyz.shape[0]
    start, end = _spans_of_rows(point_counts, points, row_counts, centres.shape[0])
    dx, dy, dz = (xyz[:, axis] - centres[:, axis, None] for axis in range(3))
    index = lax.iota(np.int32, points)
    is_near = dx * dx + dy * dy + dz * dz < jnp.where(radius > 0, radius * radius, 0)
    # The first points in a ball get the highest ranks, and the others 0.
    ranks = jnp.where(is_near & (index >= start) & (index < end), points - index, 0)
    missing = max(nsample - points, 0) if isinstance(points, int) else nsample
    best = lax.top_k(jnp.pad(ranks, ((0, 0), (0, missing))), nsample)[0]
    best = jnp.where(best > 0, best, best[:, :1])
    return jnp.where(best > 0, points - best - start, -1)


def _furthest(npoint: int, xyz: jax.Array, counts: jax.Array) -> jax.Array:
    """A row of gaps for each cloud, over all the points. Those taken or foreign are at -1."""
    start, end = (bound[:, None] for bound in _spans(counts, xyz.shape[0]))
    index, is_finite = lax.iota(np.int32, xyz.shape[0]), jnp.isfinite(xyz).all(1)
    is_candidate = is_finite & (index >= start) & (index < end)
    # Flattening transposes them once, and not in each step.
    by_axis = jnp.where(is_finite, xyz.T, 0).ravel().reshape(3, 1, -1)

    def pick(gaps: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        picks = lax.argmax(gaps, 1, np.int32)
        offsets = by_axis - _rows(by_axis[:, 0].T, picks).T[:, :, None]
        gaps = jnp.minimum(gaps, (offsets * offsets).sum(0))
        return jnp.where(index == picks[:, None], -1, gaps), picks

    gaps = jnp.where(is_candidate, np.array(np.inf, xyz.dtype), -1)
    picks = lax.scan(pick, gaps, length=npoint)[1].T
    is_real = lax.iota(np.int32, npoint) < is_candidate.sum(1, np.int32)[:, None]
    return jnp.where(is_real, picks - start, -1)


def _register(name: str, of_entry: Callable[..., jax.Array], if_empty: int) -> None:
    @rule(f"cann_stack_{name}")
    def convert(graph: Graph, *operands: Tensor, spec: Any, **_: Any) -> Tensor | list[Tensor]:
        wanted, (points, counts) = graph.wanted[0], operands[:2]
        if points.is_empty or counts.is_empty:
            return graph.full(if_empty, wanted.dtype, wanted.shape)
        # The operands are pairs of items and their counts.
        for items, own_counts in zip(operands[::2], operands[1::2], strict=False):
            graph.expect_below(own_counts, items.shape[-2] // counts.shape[-1] + 1)
        function = functools.partial(of_entry, spec)
        return graph.inline(functools.partial(over_batch, function, points.ndim - 2), *operands)


_register("group_points", _group, if_empty=0)
_register("ball_query", _query, if_empty=-1)
_register("furthest_point_sample", _furthest, if_empty=-1)
