"""Gathers, scatters and dynamic slices.

XLA clamps, fills or drops a window that is out of range, where ONNX fails, so indices are checked
here. Several indices become one into the flattened axes, because ATC refuses GatherND with batch
axes and may ignore the reduction of ScatterND.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core.signature import Shape
from jax_cann.onnx._convert import Graph, rule
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._tracing.origin import Refusal

_Mode = lax.GatherScatterMode
_LARGEST = 2**31 - 1


def _as_index(graph: Graph, index: Tensor, size: Any) -> Tensor:
    graph.expect_below(index, size)
    if index.dtype == np.uint64:
        index = graph.map("Min", index, np.iinfo(np.int64).max)
    index = graph.widened(index)
    return graph.cast(index, np.int64) if sizes.at_batch(size, 1) > _LARGEST else index


def _clamped(graph: Graph, start: Tensor, last: Any) -> Tensor:
    return graph.map("Min", graph.map("Max", start, 0), last)


class _Windows(NamedTuple):
    """Windows into an array, as rows of a table. Axes have labels: ("at", i) for the indices'
    batch axes, and ("in", axis) for the array's own."""

    axes: list[int]  # those of the array that make up the table's rows
    rows: Tensor
    labels: list[Any]  # of the axes of `rows`, and then of the array's other axes
    is_inside: Tensor  # for each window, before it was clamped

    def table(self, graph: Graph, x: Tensor) -> Tensor:
        others = [axis for axis in range(x.ndim) if axis not in self.axes]
        count = math.prod(x.shape[axis] for axis in self.axes)
        return graph.reshape(
            x.transposed(self.axes + others), [count, *(x.shape[a] for a in others)]
        )


def _windows(
    graph: Graph,
    shape: Shape,
    indices: Tensor,
    indexed: Sequence[int],
    batching: Any,
    window: Shape,
    mode: Any,
) -> _Windows:
    batch, last = indices.shape[:-1], indices.ndim - 1
    starts = {axis: graph.iota(batch, along) for axis, along in batching}
    is_inside = graph.full(True, bool, batch)
    for column, axis in enumerate(indexed):
        start = _as_index(graph, graph.part(indices, last, column, 1).squeezed([last]), shape[axis])
        # XLA clamps a broken promise too. Our own rules keep theirs.
        is_trusted = graph.is_in_rule and mode == _Mode.PROMISE_IN_BOUNDS
        starts[axis] = start if is_trusted else _clamped(graph, start, shape[axis] - window[axis])
        if not is_trusted and mode != _Mode.CLIP:
            is_inside = graph.map("And", is_inside, graph.map("Equal", starts[axis], start))
    axes = [axis for axis, size in enumerate(shape) if window[axis] != size]
    wide = [axis for axis in axes if window[axis] != 1]
    grid = (*batch, *(window[axis] for axis in wide))
    # A dynamic batch is taken to stay below this size, beyond which int32 might not reach.
    is_huge = sizes.at_batch(math.prod(shape[axis] for axis in axes), 1024) > _LARGEST
    dtype = np.int64 if is_huge else np.result_type(np.int32, *(s.dtype for s in starts.values()))
    rows = graph.full(0, dtype, grid)
    for place, axis in enumerate(axes):
        index = graph.cast(starts.get(axis, graph.full(0, dtype, batch)), dtype).broadcast(
            grid, range(last)
        )
        if axis in wide:
            index = graph.map("Add", index, graph.iota(grid, last + wide.index(axis), dtype))
        stride = math.prod(shape[later] for later in axes[place + 1 :])
        rows = graph.map("Add", rows, graph.map("Mul", index, stride))
    others = [axis for axis in range(len(shape)) if axis not in axes]
    labels = [("at", i) for i in range(last)] + [("in", axis) for axis in wide + others]
    return _Windows(axes, rows, labels, is_inside)


def _window_labels(rank: int, places: Sequence[int], axes: Sequence[int]) -> list[Any]:
    """Of a gather's result or a scatter's updates, which have the array's `axes` at `places`."""
    own, batch = dict(zip(places, axes, strict=True)), iter(range(rank))
    return [("in", own[place]) if place in own else ("at", next(batch)) for place in range(rank)]


@rule("gather")
def _gather(
    graph: Graph,
    x: Tensor,
    indices: Tensor,
    *,
    dimension_numbers: Any,
    slice_sizes: Shape,
    mode: Any,
    fill_value: Any,
) -> Tensor:
    numbers, shape = dimension_numbers, graph.wanted[0].shape
    batching = list(
        zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    )
    moving = {*numbers.start_index_map, *numbers.operand_batching_dims}
    x = graph.slice(x, {a: (0, size, 1) for a, size in enumerate(slice_sizes) if a not in moving})
    windows = _windows(
        graph, x.shape, indices, numbers.start_index_map, batching, slice_sizes, mode
    )
    dropped = {*numbers.collapsed_slice_dims, *numbers.operand_batching_dims}
    labels = _window_labels(
        len(shape), numbers.offset_dims, [a for a in range(x.ndim) if a not in dropped]
    )
    y = graph.take(windows.table(graph, x), windows.rows, 0).relabelled(
        windows.labels, labels, shape
    )
    if mode != _Mode.FILL_OR_DROP:
        return y
    is_inside = windows.is_inside.relabelled(windows.labels[: indices.ndim - 1], labels, shape)
    return graph.map("Where", is_inside, y, graph.full(np.array(fill_value), x.dtype))


@rule("dynamic_slice")
def _dynamic_slice(graph: Graph, x: Tensor, *starts: Tensor, slice_sizes: Shape) -> Tensor:
    for axis, (start, count) in enumerate(zip(starts, slice_sizes, strict=True)):
        if count != x.shape[axis]:
            first = _clamped(graph, _as_index(graph, start, x.shape[axis]), x.shape[axis] - count)
            x = graph.take(x, graph.map("Add", first, graph.iota((count,), 0, first.dtype)), axis)
    return x


def _overwritten(
    graph: Graph, x: Tensor, update: Tensor, starts: Sequence[int], axis: int = 0
) -> Tensor:
    if x.shape == update.shape:
        return update
    start, count = starts[axis], update.shape[axis]
    middle = _overwritten(graph, graph.part(x, axis, start, count), update, starts, axis + 1)
    after = graph.part(x, axis, start + count, x.shape[axis] - start - count)
    return graph.concatenate([graph.part(x, axis, 0, start), middle, after], axis)


@rule("dynamic_update_slice")
def _dynamic_update_slice(graph: Graph, x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    if update.is_empty:
        return x
    firsts = [
        graph.full(0, np.int32)
        if size == count
        else _clamped(graph, _as_index(graph, start, size), size - count)
        for start, size, count in zip(starts, x.shape, update.shape, strict=True)
    ]
    if all(first.scalar is not None for first in firsts):
        return _overwritten(graph, x, update, [first.scalar for first in firsts])
    is_inside = graph.full(True, bool, x.shape)
    for axis, (first, size, count) in enumerate(zip(firsts, x.shape, update.shape, strict=True)):
        if size != count:
            offset = graph.map("Sub", graph.iota((size,), 0, first.dtype), first)
            nearest = _clamped(graph, offset, count - 1)
            update = graph.take(update, nearest, axis)
            is_own = graph.map("Equal", offset, nearest).broadcast(x.shape, [axis])
            is_inside = graph.map("And", is_inside, is_own)
    return graph.map("Where", is_inside, update, x)


def _best_of_each_row(op: Any, table: jax.Array, rows: jax.Array, updates: jax.Array) -> Any:
    """Turns a scatter of maxima or minima, which ATC may misread or refuse, into a plain one.
    Sorted updates take in those before them for the same row, and all but the last are dropped."""
    order = jnp.argsort(rows)
    rows, updates = (x.at[order].get(wrap_negative_indices=False) for x in (rows, updates))
    span = 1
    while span < len(rows):
        is_same = (rows[span:] == rows[:-span])[:, None]
        merged = jnp.where(is_same, op(updates[span:], updates[:-span]), updates[span:])
        updates, span = jnp.concatenate([updates[:span], merged]), 2 * span
    is_last = jnp.append(rows[1:] != rows[:-1], True)
    return jnp.where(is_last, rows, table.shape[0] - 1), op(
        updates, table.at[rows].get(wrap_negative_indices=False)
    )


def _scatter_rows(
    graph: Graph, op: str | None, table: Tensor, rows: Tensor, updates: Tensor
) -> Tensor:
    """Of a matrix whose last row takes what is dropped."""
    if op in ("Max", "Min") and sizes.is_fixed(rows.shape):
        best = functools.partial(_best_of_each_row, jnp.maximum if op == "Max" else jnp.minimum)
        op, (rows, updates) = None, graph.inline(best, table, rows, updates)
    if op is None:
        where = graph.dense(graph.cast(rows, np.int64).unsqueezed(1))
        return graph.tensor(
            graph.node(
                "ScatterND", graph.dense(table), where, graph.dense(updates), shape=table.shape
            )
        )
    if op in ("Max", "Min") and graph.opset < 18:
        raise Refusal(
            f"a scatter of extremes over a dynamic batch at opset {graph.opset}", "pass opset=18"
        )
    # onnxruntime does not reduce in float16.
    wide = (
        np.float32 if table.dtype == np.float16 else graph.widened(graph.full(0, table.dtype)).dtype
    )
    old, new = graph.cast(table, wide), graph.cast(updates, wide)
    op, new = ("Add", graph.map("Neg", new)) if op == "Sub" else (op, new)
    operands = map(graph.dense, (old, rows.broadcast(updates.shape, [0]), new))
    result = graph.node(
        "ScatterElements", *operands, shape=table.shape, axis=0, reduction=op.lower()
    )
    return graph.cast(graph.tensor(result), table.dtype)


def _scatter(
    op: str | None,
    graph: Graph,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    dimension_numbers: Any,
    mode: Any,
    update_jaxpr: Any,
    update_consts: Any,
) -> Tensor:
    if op is None and update_jaxpr is not None:
        raise Refusal("x.at[...].apply", "use x.at[i].set(f(x[i]))")
    if updates.is_empty:
        return x
    numbers = dimension_numbers
    dropped = {*numbers.inserted_window_dims, *numbers.operand_batching_dims}
    kept = [axis for axis in range(x.ndim) if axis not in dropped]
    labels = _window_labels(updates.ndim, numbers.update_window_dims, kept)
    size_of = dict(zip(labels, updates.shape, strict=True))
    window = tuple(size_of.get(("in", axis), 1) for axis in range(x.ndim))
    batching = list(
        zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    )
    indexed = numbers.scatter_dims_to_operand_dims
    windows = _windows(graph, x.shape, indices, indexed, batching, window, mode)

    if (
        math.prod(indices.shape[:-1]) == 1
        and indices.is_constant
        and windows.is_inside.scalar
        and x.dtype != bool
    ):
        # One window at a known place, as in x.at[:, :3].add(y).
        given = dict(zip(indexed, indices.numpy().ravel(), strict=True))
        starts = [graph.full(given.get(axis, 0), indices.dtype) for axis in range(x.ndim)]
        new = updates.relabelled(labels, [("in", axis) for axis in range(x.ndim)], window)
        if op is not None:
            new = graph.map(op, _dynamic_slice(graph, x, *starts, slice_sizes=window), new)
        return _dynamic_update_slice(graph, x, new, *starts)

    table = windows.table(graph, x)
    count, width, total = table.shape[0], math.prod(table.shape[1:]), math.prod(windows.rows.shape)
    is_inside = windows.is_inside.broadcast(windows.rows.shape, range(indices.ndim - 1))
    rows = graph.reshape(graph.map("Where", is_inside, windows.rows, count), [total])
    updates = updates.relabelled(
        labels, windows.labels, [size_of.get(a, 1) for a in windows.labels]
    )
    spare = int(not is_inside.scalar or op in ("Max", "Min"))
    matrix = graph.pad(graph.reshape(table, [count, width]), 0, [(0, spare, 0), (0, 0, 0)])
    result = _scatter_rows(graph, op, matrix, rows, graph.reshape(updates, [total, width]))
    order = windows.axes + [axis for axis in range(x.ndim) if axis not in windows.axes]
    result = graph.reshape(graph.part(result, 0, 0, count), [x.shape[axis] for axis in order])
    return result.transposed(np.argsort(order).tolist())


rule("scatter")(functools.partial(_scatter, None))
for _op in ("Add", "Sub", "Mul", "Max", "Min"):
    rule(f"scatter-{_op.lower()}")(functools.partial(_scatter, _op))
