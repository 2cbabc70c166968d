"""Our operators for detectors."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx_ir as ir
from jax import lax

from jax_cann._core.operation import widen
from jax_cann._core.select import Choice
from jax_cann._ops.attention.portable import Levels
from jax_cann._ops.grid_sample import primitives as sampling
from jax_cann._ops.grid_sample.spec import BILINEAR_IN_PIXELS
from jax_cann._ops.nms import primitives as nms
from jax_cann._ops.roi_align import bins
from jax_cann.onnx._convert import Graph, rule
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._rules.ordering import padded_top_k
from jax_cann.onnx._tracing.origin import Refusal


def _attend(spec: Levels, choice: Choice, dtype: Any, *operands: jax.Array) -> jax.Array:
    """A GridSample for each level, with the heads as its batch."""
    value, locations, weights = widen(*operands)
    # ONNX does not say what a grid that is not finite samples.
    grids = jnp.moveaxis(jnp.where(abs(locations) < 2, 2 * locations - 1, -3), -4, -5)
    maps, shares = jnp.moveaxis(value, -3, -1), jnp.moveaxis(weights, -3, -4)
    terms, first = [], 0
    for level, sizes in enumerate(spec):
        pixels = maps[..., first : (first := first + math.prod(sizes))]
        if pixels.shape[-1]:
            (samples,) = sampling.forward(
                pixels.reshape(*pixels.shape[:-1], *sizes),
                grids[..., level, :, :],
                spec=dataclasses.replace(BILINEAR_IN_PIXELS, sizes=sizes, normalized=True),
                choice=choice,
                dtype=value.dtype,
            )
            terms.append((samples * shares[..., None, :, level, :]).sum(-1))
    return jnp.moveaxis(functools.reduce(jnp.add, terms), -1, -3).astype(dtype)


@rule("cann_deformable_attn")
def _attention(graph: Graph, *operands: Tensor, spec: Levels, choice: Choice, **_: Any) -> Any:
    wanted = graph.wanted[0]
    if any(operand.is_empty for operand in operands):
        return graph.full(0, wanted.dtype, wanted.shape)
    return graph.inline(functools.partial(_attend, spec, choice, wanted.dtype), *operands)


def _safe_boxes(spec: bins.Spec, x_batch: Any, batch: Any, boxes: jax.Array) -> list[jax.Array]:
    """Which boxes count, their corners, and their images among those of the whole batch."""
    counts = bins.is_sound(boxes, spec)
    if spec.aligned and not spec.sampling_ratio:
        # An inside-out box has no samples, and a runtime may not expect that.
        counts &= (boxes[..., 3] > boxes[..., 1]) & (boxes[..., 4] > boxes[..., 2])
    boxes = jnp.where(counts[..., None], boxes, 0)
    first = lax.iota(np.int32, math.prod(x_batch)).reshape(*x_batch, 1) * spec.images
    images = boxes[..., 0].astype(np.int32) + first
    return [counts, jnp.broadcast_to(boxes[..., 1:], (*batch, boxes.shape[-2], 4)), images]


@rule("cann_roi_align")
def _roi_align(graph: Graph, x: Tensor, boxes: Tensor, *, spec: bins.Spec, **_: Any) -> Tensor:
    wanted, rank = graph.wanted[0], x.ndim - 4
    if x.is_empty:
        return graph.full(0, wanted.dtype, wanted.shape)
    if spec.channel_last:
        x = x.transposed([*range(rank + 1), rank + 3, rank + 1, rank + 2])
    each, channels = wanted.shape[: rank + 1], x.shape[rank + 1]
    safe = functools.partial(_safe_boxes, spec, x.shape[:rank], each[:-1])
    (counts, corners, images), total = graph.inline(safe, boxes), math.prod(each)
    pooled = graph.node(
        "RoiAlign",
        graph.dense(graph.cast(x, boxes.dtype), (math.prod(x.shape[:-3]), *x.shape[-3:])),
        graph.dense(corners, (total, 4)),
        graph.dense(graph.cast(images, np.int64), (total,)),
        shape=(total, channels, *spec.bins),
        mode="avg",
        output_height=spec.bins[0],
        output_width=spec.bins[1],
        sampling_ratio=spec.sampling_ratio,
        spatial_scale=spec.spatial_scale,
        coordinate_transformation_mode="half_pixel" if spec.aligned else "output_half_pixel",
    )
    y = graph.tensor(graph.reshaped(pooled, (*each, channels, *spec.bins)))
    y = graph.map("Where", counts.broadcast(y.shape, range(rank + 1)), y, 0)
    if spec.channel_last:
        y = y.transposed([*range(rank + 1), rank + 2, rank + 3, rank + 1])
    return graph.cast(y, wanted.dtype)


def _safe_candidates(boxes: jax.Array, scores: jax.Array, threshold: jax.Array) -> list[jax.Array]:
    """ONNX would turn an inside-out box around, and refuses a threshold outside [0, 1]."""
    return [
        jnp.where(nms.can_overlap(boxes)[..., None], boxes, 0),
        jnp.where(nms.is_candidate(boxes, scores), scores, -np.inf),
        jnp.where(threshold < 1, jnp.maximum(threshold, 0), 1).reshape(1),
    ]


def _first_of_each(classes: jax.Array) -> list[jax.Array]:
    labels = jnp.sort(classes.ravel())
    return [labels, jnp.pad(labels[1:] != labels[:-1], (1, 0), constant_values=True)]


def _by_class(graph: Graph, scores: ir.Value, classes: Tensor) -> ir.Value:
    """A row of scores for each label that occurs. Shifting the classes apart, as is usual, would
    round the corners."""
    (entries, _, count), kinds = scores.meta["shape"], f"classes_{graph.node_count}"
    labels, is_first = map(graph.dense, graph.inline(_first_of_each, classes))
    places = graph.node("NonZero", is_first, shape=(1, kinds), dtype=np.int64)
    distinct = graph.node("Gather", labels, places, shape=(1, kinds), axis=0)
    column = graph.node("Transpose", distinct, shape=(kinds, 1), perm=[1, 0])
    shape, own = (entries, kinds, count), graph.dense(classes, (entries, 1, count))
    is_own = graph.node("Equal", column, own, shape=shape, dtype=bool)
    never = graph.initializer(np.array(-np.inf, np.float32))
    return graph.node("Where", is_own, scores, never, shape=shape, dtype=np.float32)


def _best(most: int, kept: jax.Array) -> jax.Array:
    scores, indices = padded_top_k(kept, most, -np.inf)
    return jnp.where(scores > -np.inf, indices, -1)


@rule("cann_nms")
def _nms(
    graph: Graph, boxes: Tensor, scores: Tensor, classes: Tensor, threshold: Tensor, **params: Any
) -> Any:
    wanted, most = graph.wanted[0], params["spec"]
    if scores.is_empty:
        return graph.full(-1, wanted.dtype, wanted.shape)
    if scores.dtype != np.float32:
        raise Refusal("nms in float64", "cast the boxes and scores to float32, which rounds them")
    if any(size != 1 for size in threshold.shape):
        raise Refusal("nms under a vmap over iou_threshold", "make one call for each threshold")
    boxes, scores, threshold = graph.inline(_safe_candidates, boxes, scores, threshold)
    shape = (*wanted.shape[:-1], scores.shape[-1])
    entries, count = math.prod(shape[:-1]), shape[-1]
    rows = flat = graph.dense(scores.broadcast(shape), (entries, 1, count))
    if classes.scalar is None:
        rows = _by_class(graph, flat, classes.broadcast(shape))
    kept = f"kept_{graph.node_count}"
    triples = graph.node(
        "NonMaxSuppression",
        graph.dense(boxes.broadcast((*shape, 4)), (entries, count, 4)),
        rows,
        [most],
        graph.dense(threshold),
        graph.initializer(np.array([-np.inf], np.float32)),
        shape=(kept, 3),
        dtype=np.int64,
    )
    # From (entry, class, box) to the scores of the kept boxes, in a shape that is fixed again.
    places = graph.node("Mul", triples, [count, 0, 1], shape=(kept, 3))
    places = graph.node("ReduceSum", places, [1], shape=(kept,), keepdims=0)
    chosen = graph.node("Gather", graph.reshaped(flat, [entries * count]), places, shape=(kept,))
    nothing = graph.dense(graph.full(-np.inf, np.float32, (entries * count,)))
    marked = graph.node("ScatterElements", nothing, places, chosen, shape=(entries * count,))
    return graph.inline(functools.partial(_best, most), graph.tensor(graph.reshaped(marked, shape)))
