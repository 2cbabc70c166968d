"""Convolutions. Within this file, x is (N, C, ...) and a kernel (O, I, ...)."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core.signature import Shape
from jax_cann.onnx._convert import Graph, rule
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._tracing.origin import DYNAMIC_BATCH


def taps(x: jax.Array, window: Shape, strides: Shape, dilation: Shape, counts: Shape) -> Any:
    """For each place in a window over the last axes of x: that place, and what lies under it."""
    lead = x.ndim - len(window)
    for place in itertools.product(*map(range, window)):
        starts = [index * gap for index, gap in zip(place, dilation, strict=True)]
        ends = [s + (n - 1) * step + 1 for s, n, step in zip(starts, counts, strides, strict=True)]
        yield (
            place,
            lax.slice(x, [0] * lead + starts, [*x.shape[:lead], *ends], [1] * lead + list(strides)),
        )


def _tap_by_tap(
    x: jax.Array, kernel: jax.Array, *, groups: int, shape: Shape, **steps: Shape
) -> jax.Array:
    """For the dtypes and ranks that runtimes have no Conv for."""
    x = x.reshape(x.shape[0], groups, kernel.shape[1], *x.shape[2:])
    kernel = kernel.reshape(groups, -1, *kernel.shape[1:])
    terms = (
        jnp.einsum("ngi...,goi->ngo...", under, kernel[(..., *place)])
        for place, under in taps(x, kernel.shape[3:], counts=shape[2:], **steps)
    )
    return functools.reduce(jnp.add, terms).reshape(shape)


def _regrouped(graph: Graph, x: Tensor, groups: int) -> Tensor:
    """From (groups * A, B, ...) to (A, groups * B, ...)."""
    first, second, *rest = x.shape
    apart = graph.reshape(x, (groups, first // groups, second, *rest))
    swapped = apart.transposed([1, 0, *range(2, apart.ndim)])
    return graph.reshape(swapped, (first // groups, groups * second, *rest))


def _transposed_kernel(graph: Graph, kernel: Tensor, groups: int) -> Tensor:
    swapped = _regrouped(graph, graph.reversed(kernel, range(2, kernel.ndim)), groups)
    return swapped.transposed([1, 0, *range(2, kernel.ndim)])


def _crops(window: Shape, padding: Any, spread: Shape, dilation: Shape) -> dict[str, Any] | None:
    """The attributes of a ConvTranspose that has this padding, if there is one."""
    reach = [(size - 1) * gap for size, gap in zip(window, dilation, strict=True)]
    front, back = (
        [r - pair[side] for r, pair in zip(reach, padding, strict=True)] for side in (0, 1)
    )
    if min(front) < 0 or any(-crop >= step for crop, step in zip(back, spread, strict=True)):
        return None
    return {
        "pads": front + [max(crop, 0) for crop in back],
        "output_padding": [max(-crop, 0) for crop in back],
    }


@rule("conv_general_dilated")
def _convolution(
    graph: Graph,
    lhs: Tensor,
    rhs: Tensor,
    *,
    window_strides: Shape,
    padding: Sequence[tuple[Any, Any]],
    lhs_dilation: Shape,
    rhs_dilation: Shape,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    preferred_element_type: Any,
) -> Tensor:
    wanted = graph.wanted[0]
    if lhs.is_empty or rhs.is_empty:
        return graph.full(0, wanted.dtype, wanted.shape)
    x_order, kernel_order, result_order = dimension_numbers
    dtype = np.promote_types(lhs.dtype, wanted.dtype)
    x = graph.widened(graph.cast(lhs, dtype)).transposed(x_order)
    kernel = graph.widened(graph.cast(rhs, dtype)).transposed(kernel_order)
    if batch_group_count > 1:
        x = _regrouped(graph, x, batch_group_count)
    groups, window = feature_group_count * batch_group_count, kernel.shape[2:]
    shape = tuple(wanted.shape[axis] for axis in result_order)
    if not sizes.is_fixed([groups, *window]):
        raise DYNAMIC_BATCH()

    has_node = dtype in (np.float16, np.float32) and 1 <= len(window) <= 3
    amounts = [pair[side] for side in (0, 1) for pair in padding]
    is_direct, is_spread = has_node and sizes.is_fixed(amounts), max(lhs_dilation, default=1) > 1
    # ATC needs kernel_shape, and misreads auto_pad and output_shape.
    common: dict[str, Any] = {
        "shape": shape,
        "kernel_shape": window,
        "dilations": rhs_dilation,
        "group": groups,
    }
    if (
        is_direct
        and is_spread
        and max(window_strides) == 1
        and (crops := _crops(window, padding, lhs_dilation, rhs_dilation))
    ):
        operands = graph.dense(x), graph.dense(_transposed_kernel(graph, kernel, groups))
        y = graph.tensor(
            graph.node("ConvTranspose", *operands, strides=lhs_dilation, **crops, **common)
        )
    else:
        if not is_direct or is_spread or min(amounts) < 0:
            config = [(*pair, step - 1) for pair, step in zip(padding, lhs_dilation, strict=True)]
            x, amounts = graph.pad(x, 0, [(0, 0, 0)] * 2 + config), [0] * len(amounts)
        if has_node:
            operands = graph.dense(x), graph.dense(kernel)
            y = graph.tensor(
                graph.node("Conv", *operands, strides=window_strides, pads=amounts, **common)
            )
        else:
            steps: dict[str, Any] = {"strides": window_strides, "dilation": rhs_dilation}
            (y,) = graph.inline(
                functools.partial(_tap_by_tap, groups=groups, shape=shape, **steps), x, kernel
            )
    return graph.cast(y, wanted.dtype).transposed(np.argsort(result_order).tolist())
