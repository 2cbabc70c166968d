"""Our primitives as ONNX nodes, and the jax2onnx plugins that emit them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
from jax2onnx.plugins.plugin_system import PrimitiveLeafPlugin, register_primitive

from jax_cann._core.signature import Shape
from jax_cann._ops.grid_sample import locate
from jax_cann.onnx._graph import Graph, Operand


def _grid_sample(graph: Graph, spec: Any, shape: Shape, x: Operand, grid: Operand) -> ir.Value:
    axes = len(spec.sizes)
    batch = shape[: -axes - 1]
    x, grid = graph.with_one_batch([x, grid], batch)
    # As on the chips, a mixed pair computes in the wider dtype.
    dtype = np.promote_types(x.dtype, grid.dtype)
    image, points = graph.cast(x.value, x.dtype, dtype), grid.value
    if spec.normalized:
        points = graph.cast(points, grid.dtype, dtype)
    else:
        spec, scale, shift = locate.as_normalized(spec)
        wide = np.promote_types(dtype, np.float32)
        points = graph.node(
            "Mul", graph.cast(points, grid.dtype, wide), graph.constant(scale, wide)
        )
        points = graph.cast(graph.node("Add", points, graph.constant(shift, wide)), wide, dtype)
    if len(batch) > 1:
        image, points = (
            graph.node(
                "Reshape", value, graph.join([-1], graph.sizes(like, len(batch), len(shape)))
            )
            for value, like in ((image, x), (points, grid))
        )
    if spec.channel_last:
        image = graph.node("Transpose", image, perm=[0, axes + 1, *range(1, axes + 1)])
    mode = spec.interpolation_mode
    y = graph.node(
        "GridSample",
        image,
        points,
        mode=mode if graph.opset < 20 else mode.removeprefix("bi"),
        padding_mode=spec.padding_mode,
        align_corners=int(spec.align_corners),
    )
    if spec.output_channel_last:
        y = graph.node("Transpose", y, perm=[0, *range(2, axes + 2), 1])
    if len(batch) > 1:
        y = graph.node(
            "Reshape", y, graph.join(graph.sizes(x, 0, len(batch)), graph.node("Shape", y, start=1))
        )
    return graph.cast(y, dtype, x.dtype)


def _stack_group_points(graph: Graph, spec: Any, shape: Shape, *operands: Operand) -> ir.Value:
    node, rank = graph.node, len(shape) - 3
    features, point_counts, indices, row_counts = graph.with_one_batch(operands, shape[:rank])

    def totals(counts: Operand, **attributes: int) -> ir.Value:
        clouds = node("Max", graph.cast(counts.value, np.int32, np.int64), 0)
        if counts.shape[-1] == 0:
            clouds = node("Pad", clouds, [0] * (2 * rank + 1) + [1])
        return node("CumSum", clouds, -1, **attributes)

    row_numbers = node("Range", 0, node("Squeeze", graph.sizes(indices, rank, rank + 1)), 1)
    # A row's cloud is the last that starts at or before it.
    has_started = node(
        "LessOrEqual",
        node("Unsqueeze", totals(row_counts, exclusive=1), [-2]),
        node("Unsqueeze", row_numbers, [-1]),
    )
    cloud = node(
        "Sub", node("ReduceSum", graph.cast(has_started, bool, np.int64), [-1], keepdims=0), 1
    )
    start, end = (
        node(
            "Unsqueeze",
            node("GatherElements", totals(point_counts, exclusive=exclusive), cloud, axis=-1),
            [-1],
        )
        for exclusive in (1, 0)
    )
    end = node("Min", end, graph.sizes(features, rank, rank + 1))
    index = graph.cast(indices.value, np.int32, np.int64)
    is_valid = graph.is_below(index, node("Sub", end, start))
    groups = graph.take_rows(features.value, rank, node("Add", start, index), is_valid)
    return node("Transpose", groups, perm=[*range(rank + 1), rank + 2, rank + 1])


def _glimpse_window(graph: Graph, spec: Any, shape: Shape, *operands: Operand) -> ir.Value:
    node, rank = graph.node, len(shape) - 3
    images, corners = graph.with_one_batch(operands, shape[:rank])
    corner = node("Unsqueeze", graph.cast(corners.value, np.int32, np.int64), [-3, -2])
    height, width = spec.window
    row = node("Add", node("Gather", corner, 0, axis=-1), np.arange(height)[:, None])
    column = node("Add", node("Gather", corner, 1, axis=-1), np.arange(width))
    is_inside = node("And", *map(graph.is_below, (row, column), spec.image))
    flat = graph.join(
        graph.sizes(images, 0, rank),
        [math.prod(spec.image)],
        graph.sizes(images, rank + 2, rank + 3),
    )
    pixel = node("Add", node("Mul", row, spec.image[1]), column)
    return graph.take_rows(node("Reshape", images.value, flat, allowzero=1), rank, pixel, is_inside)


def _ger(graph: Graph, spec: Any, shape: Shape, x1: Operand, x2: Operand) -> ir.Value:
    return graph.node(
        "Mul", graph.node("Unsqueeze", x1.value, [-1]), graph.node("Unsqueeze", x2.value, [-2])
    )


# convert(graph, spec, the result's shape, *operands), by the name of the primitive.
CONVERTERS: dict[str, Callable[..., ir.Value]] = {
    "cann_grid_sample": _grid_sample,
    "cann_stack_group_points": _stack_group_points,
    "cann_glimpse_window": _glimpse_window,
    "cann_ger": _ger,
}


class _Plugin(PrimitiveLeafPlugin):
    def lower(self, ctx: Any, eqn: Any) -> None:
        operands = [
            Operand(ctx.get_value_for_var(v), v.aval.shape, v.aval.dtype) for v in eqn.invars
        ]
        (variable,) = eqn.outvars
        shape, dtype = variable.aval.shape, variable.aval.dtype
        result = CONVERTERS[eqn.primitive.name](Graph(ctx), eqn.params["spec"], shape, *operands)
        result.type = ir.TensorType(ir.DataType.from_numpy(dtype))
        result.shape = ir.Shape([size if isinstance(size, int) else str(size) for size in shape])
        ctx.bind_value_for_var(variable, result)

    @classmethod
    def get_metadata(cls) -> dict[str, Any]:
        return {}


def register() -> None:
    for name in CONVERTERS:
        register_primitive(jaxpr_primitive=name)(_Plugin)
