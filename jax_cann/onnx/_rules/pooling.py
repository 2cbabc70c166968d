"""Reductions over sliding windows."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from jax_cann._core.signature import Shape
from jax_cann.onnx._atc.quirks import is_large_pool
from jax_cann.onnx._convert import RULES, Graph, in_jax, rule
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Tensor, stored_order
from jax_cann.onnx._rules.convolution import taps
from jax_cann.onnx._rules.reductions import elementwise, extreme
from jax_cann.onnx._tracing.origin import DYNAMIC_BATCH

_OPS = {"sum": "Add", "max": "Max", "min": "Min"}


class _Window(NamedTuple):
    """Along one axis."""

    size: Any
    stride: int
    padding: tuple[Any, Any]
    spread: int  # of the array
    dilation: int  # of the window
    count: Any  # of results

    @property
    def is_plain(self) -> bool:
        """Whether a pooling node takes it. ATC drops a MaxPool's dilations."""
        if not sizes.is_fixed([self.size, *self.padding]):
            return False
        return self.spread == self.dilation == 1 and all(0 <= n < self.size for n in self.padding)


def _pool(graph: Graph, kind: str, x: Tensor, windows: dict[int, _Window]) -> Tensor:
    if kind == "min":
        return graph.map("Neg", _pool(graph, "max", graph.map("Neg", x), windows))
    order = stored_order(x)
    if 3 <= x.ndim <= 5 and windows.keys() <= set(order[2:]):
        leading, spatial = order[:2], order[2:]
    else:
        leading = [axis for axis in order if axis not in windows]
        spatial = [axis for axis in order if axis in windows]
    given = x.transposed(leading + spatial)
    outer = given.shape[: len(leading)]
    planes = math.prod(outer[:-1]), math.prod(outer[-1:])
    each = [windows.get(axis, _Window(1, 1, (0, 0), 1, 1, x.shape[axis])) for axis in spatial]
    counts = tuple(window.count for window in each)
    pooled = graph.node(
        "MaxPool" if kind == "max" else "AveragePool",
        graph.dense(given, (*planes, *given.shape[len(leading) :])),
        shape=(*planes, *counts),
        kernel_shape=[window.size for window in each],
        strides=[window.stride for window in each],
        pads=[window.padding[side] for side in (0, 1) for window in each],
        **({} if kind == "max" else {"count_include_pad": 1}),
    )
    y = graph.tensor(graph.reshaped(pooled, outer + counts))
    y = y.transposed(np.argsort(leading + spatial).tolist())
    return y if kind == "max" else graph.map("Mul", y, math.prod(w.size for w in each))


def _can_pool(kind: str, x: Tensor, windows: list[_Window]) -> bool:
    if x.dtype not in (np.float16, np.float32) or len(windows) > 3:
        return False
    if x.is_empty or not all(window.is_plain for window in windows):
        return False
    shape, strides = [w.size for w in windows], [w.stride for w in windows]
    is_padded = any(window.padding != (0, 0) for window in windows)
    return kind == "sum" or not (is_padded and is_large_pool(shape, strides))


def _slide(graph: Graph, kind: str, x: Tensor, axis: int, window: _Window) -> Tensor:
    """Along one axis, slice by slice."""
    if not sizes.is_fixed([window.size]):
        raise DYNAMIC_BATCH()
    config = [(0, 0, 0)] * x.ndim
    config[axis] = (*window.padding, window.spread - 1)
    x = graph.pad(x, 0 if kind == "sum" else extreme(x.dtype, kind == "max"), config)
    slices = (
        graph.slice(x, {axis: (index * window.dilation, window.count, window.stride)})
        for index in range(window.size)
    )
    return functools.reduce(functools.partial(graph.map, _OPS[kind]), slices)


def _reduce_window(
    kind: str,
    graph: Graph,
    x: Tensor,
    *,
    window_dimensions: Shape,
    window_strides: Shape,
    padding: Any,
    base_dilation: Shape,
    window_dilation: Shape,
) -> Tensor:
    counts = graph.wanted[0].shape
    by_axis = window_dimensions, window_strides, map(tuple, padding), base_dilation, window_dilation
    windows = {
        axis: window
        for axis, window in enumerate(map(_Window, *by_axis, counts))
        if window[:4] != (1, 1, (0, 0), 1)
    }
    if all(w.size == x.shape[axis] and w[2:5] == ((0, 0), 1, 1) for axis, w in windows.items()):
        total = RULES[f"reduce_{kind}"](graph, x, axes=list(windows))
        return total.broadcast(counts, [axis for axis in range(x.ndim) if axis not in windows])
    if _can_pool(kind, x, list(windows.values())):
        return _pool(graph, kind, x, windows)
    # Nodes first: onnxruntime's would make the lowest float of a slice's padding of -inf.
    for axis, window in sorted(windows.items(), key=lambda item: not _can_pool(kind, x, [item[1]])):
        can_pool = _can_pool(kind, x, [window])
        x = (
            _pool(graph, kind, x, {axis: window})
            if can_pool
            else _slide(graph, kind, x, axis, window)
        )
    return x


for _kind in _OPS:
    rule(f"reduce_window_{_kind}")(functools.partial(_reduce_window, _kind))


@in_jax("reduce_window")
def _reduce_window_any_way(
    *arrays: jax.Array,
    jaxpr: Any,
    consts: Any,
    window_dimensions: Shape,
    window_strides: Shape,
    padding: Any,
    base_dilation: Shape,
    window_dilation: Shape,
) -> Any:
    operands, totals = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
    steps = window_dimensions, window_strides
    counts = lax.reduce_window_shape_tuple(
        operands[0].shape, *steps, padding, base_dilation, window_dilation
    )
    config = [(*pair, step - 1) for pair, step in zip(padding, base_dilation, strict=True)]
    slid = [
        taps(lax.pad(x, start, config), *steps, window_dilation, counts)
        for x, start in zip(operands, totals, strict=True)
    ]
    for under in zip(*slid, strict=True):
        totals = tuple(elementwise(jaxpr, consts)(totals, [x for _, x in under]))
    return totals
