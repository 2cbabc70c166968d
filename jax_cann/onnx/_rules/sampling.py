"""Our operators on images and vectors."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_cann._core.operation import Operation, widen
from jax_cann._ops.extract_glimpse import primitives as glimpse
from jax_cann._ops.ger import primitives as ger
from jax_cann._ops.grid_sample import locate
from jax_cann._ops.grid_sample import primitives as sampling
from jax_cann._ops.grid_sample.spec import Spec
from jax_cann.onnx._convert import Graph, in_jax, rule
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._tracing.origin import Refusal

# How far the taps of a position in [0, size] reach before and past the image.
_REACH = {"nearest": (0, 0), "bilinear": (0, 1), "bicubic": (1, 2)}


def _in_pure_jax(operation: Operation) -> None:
    in_jax(operation.primitive.name)(
        lambda *arrays, **params: operation.in_pure_jax(*arrays, **params)
    )


_in_pure_jax(ger.forward)
_in_pure_jax(glimpse.window)


def _pixels(grid: jax.Array, spec: Spec) -> jax.Array:
    columns = zip(jnp.unstack(grid, axis=-1), spec.sizes[::-1], strict=True)
    return jnp.stack([locate.position(*column, spec) for column in columns], -1)


def _as_standard(spec: Spec, x: jax.Array, grid: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The image and the normalized grid for the call `_in_pixels(spec)`."""
    x, grid = widen(x, grid)
    is_nearest = spec.interpolation_mode == "nearest"
    if spec.padding_mode == "wrap" or (is_nearest and spec.padding_mode == "reflection"):
        grid = _pixels(grid, spec)
    if is_nearest:
        # Rescaling would tip a tie either way. From a pixel's centre it cannot.
        grid = jnp.round(grid)
    if spec.padding_mode == "wrap":
        reach = _REACH[spec.interpolation_mode]
        grid = grid % np.array(spec.sizes[::-1], grid.dtype) + reach[0]
        x = jnp.pad(x, [(0, 0)] * (x.ndim - len(spec.sizes)) + [reach] * len(spec.sizes), "wrap")
    _, scale, shift = locate.as_normalized(_in_pixels(spec))
    return x, grid * scale.astype(grid.dtype) + shift.astype(grid.dtype)


def _in_pixels(spec: Spec) -> Spec:
    if spec.padding_mode == "wrap":
        sizes = tuple(size + sum(_REACH[spec.interpolation_mode]) for size in spec.sizes)
        return dataclasses.replace(spec, sizes=sizes, padding_mode="zeros", normalized=False)
    if (spec.interpolation_mode, spec.padding_mode) == ("nearest", "reflection"):
        return dataclasses.replace(spec, padding_mode="border")
    return spec


def _channels_first(x: Tensor, rank: int) -> Tensor:
    return x.transposed([*range(rank), x.ndim - 1, *range(rank, x.ndim - 1)])


@rule("cann_grid_sample")
def _grid_sample(
    graph: Graph, x: Tensor, grid: Tensor, *, spec: Spec, choice: Any, dtype: Any, summed: Any
) -> Tensor:
    wanted, axes = graph.wanted[0], len(spec.sizes)
    if (axes, spec.interpolation_mode) == (3, "bicubic"):
        raise Refusal(
            "bicubic in 3-D",
            "use interpolation_mode='bilinear', which changes the values between pixels",
        )
    if not jnp.issubdtype(x.dtype, jnp.floating):
        # Labels, which a GridSample of floats would round.
        how = {"spec": spec, "dtype": dtype, "summed": summed}
        return graph.inline(functools.partial(sampling.forward.in_pure_jax, **how), x, grid)[0]
    rank = x.ndim - axes - 1
    batch, points = wanted.shape[:rank], grid.shape[rank:-1]
    x = _channels_first(x, rank) if spec.channel_last else x
    if not spec.normalized or spec.padding_mode == "wrap":
        x, grid = graph.inline(functools.partial(_as_standard, spec), x, grid)
        spec, *_ = locate.as_normalized(_in_pixels(spec))
    # As on the chips, a mixed pair computes in the wider dtype.
    x, grid = (graph.cast(each, np.promote_types(x.dtype, grid.dtype)) for each in (x, grid))

    # Where vmap shares the image, its grids become further rows of one grid.
    shared = [axis for axis in range(rank) if x.shape[axis] != batch[axis]]
    own = [axis for axis in range(rank) if axis not in shared]
    count, repeats = (math.prod(batch[axis] for axis in part) for part in (own, shared))
    grid = grid.broadcast((*batch, *points, axes)).transposed(
        [*own, *shared, *range(rank, grid.ndim)]
    )
    stacked, channels = (repeats * points[0], *points[1:]), x.shape[rank]
    y = graph.node(
        "GridSample",
        graph.dense(x, (count, *x.shape[rank:])),
        graph.dense(grid, (count, *stacked, axes)),
        shape=(count, channels, *stacked),
        mode=spec.interpolation_mode,
        padding_mode=spec.padding_mode,
        align_corners=int(spec.align_corners),
    )
    # A call that was traced before the export has no request.
    y.producer().meta["scheduler_mode"] = (
        choice.request.call.scheduler_mode if choice.request else 0
    )
    stored: list[Any] = [*own, "channel", *shared, *range(rank, rank + axes)]
    size_of = dict(enumerate((*batch, *points))) | {"channel": channels}
    result = graph.tensor(graph.reshaped(y, [size_of[label] for label in stored]))
    labels: list[Any] = list(range(rank + axes))
    labels.insert(len(labels) if spec.output_channel_last else rank, "channel")
    return graph.cast(result.relabelled(stored, labels, wanted.shape), dtype)
