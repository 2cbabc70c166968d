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
from jax_cann.onnx._rules.ordering import padded_top_k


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


def _taken(
    features: jax.Array, point_counts: jax.Array, indices: jax.Array, row_counts: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """As (M, S, C), with zeros outside the cloud, and whether each index is inside."""
    points = features.shape[0]
    start, end = _spans_of_rows(point_counts, points, row_counts, indices.shape[0])
    is_inside = (indices >= 0) & (indices < end - start)
    row = jnp.where(is_inside, start + indices, points)
    return _rows(jnp.pad(features, ((0, 1), (0, 0))), row), is_inside


def _group(_: Any, *operands: jax.Array) -> jax.Array:
    return _taken(*operands)[0].swapaxes(1, 2)


def _interpolate(_: Any, *operands: jax.Array) -> jax.Array:
    taken, is_inside = _taken(*operands[:4])
    weights = jnp.where(is_inside, operands[4], 0)
    return (taken.astype(weights.dtype) * weights[..., None]).sum(1).astype(taken.dtype)


def _distances(
    xyz: jax.Array, point_counts: jax.Array, centres: jax.Array, row_counts: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Squared, from each centre to all points. With whether each is of its cloud, and its start."""
    start, end = _spans_of_rows(point_counts, xyz.shape[0], row_counts, centres.shape[0])
    dx, dy, dz = (xyz[:, axis] - centres[:, axis, None] for axis in range(3))
    index = lax.iota(np.int32, xyz.shape[0])
    return dx * dx + dy * dy + dz * dz, (index >= start) & (index < end), start


def _query(nsample: int, *operands: jax.Array) -> jax.Array:
    (squared, is_own, start), radius = _distances(*operands[:4]), operands[4]
    points = squared.shape[1]
    is_near = is_own & (squared < jnp.where(radius > 0, radius * radius, 0))
    # The first points in a ball get the highest ranks, and the others 0.
    ranks = jnp.where(is_near, points - lax.iota(np.int32, points), 0)
    best = padded_top_k(ranks, nsample, 0)[0]
    best = jnp.where(best > 0, best, best[:, :1])
    return jnp.where(best > 0, points - best - start, -1)


def _nearest(k: int, *operands: jax.Array) -> list[jax.Array]:
    squared, is_own, start = _distances(*operands)
    nearness = jnp.where(is_own & (squared < np.inf), -squared, -np.inf)
    best, indices = padded_top_k(nearness, k, -np.inf)
    return [jnp.sqrt(-best), jnp.where(best > -np.inf, indices - start, -1)]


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


def _register(name: str, of_entry: Callable[..., Any], *if_empty: float) -> None:
    @rule(f"cann_stack_{name}")
    def convert(graph: Graph, *operands: Tensor, spec: Any, **_: Any) -> list[Tensor]:
        points, counts = operands[:2]
        if points.is_empty or counts.is_empty:
            pairs = zip(if_empty, graph.wanted, strict=True)
            return [graph.full(value, aval.dtype, aval.shape) for value, aval in pairs]
        # The operands are pairs of items and their counts.
        for items, own_counts in zip(operands[::2], operands[1::2], strict=False):
            graph.expect_below(own_counts, items.shape[-2] // counts.shape[-1] + 1)
        function = functools.partial(of_entry, spec)
        return graph.inline(functools.partial(over_batch, function, points.ndim - 2), *operands)


_register("group_points", _group, 0)
_register("interpolate_points", _interpolate, 0)
_register("knn", _nearest, np.inf, -1)
_register("ball_query", _query, -1)
_register("furthest_point_sample", _furthest, -1)
