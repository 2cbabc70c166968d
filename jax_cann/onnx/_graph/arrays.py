"""Array operations on views. Each works in the layout that its operands already have, and on
constants in NumPy."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from jax_cann._core.signature import Shape, broadcast
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.builder import Builder, onnx_dtype
from jax_cann.onnx._graph.tensor import Layout, Tensor, common_layout

_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
# The arithmetic on indices and masks, which rules look at before they choose their nodes.
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
    "Equal": np.equal,
    "Less": np.less,
    "GreaterOrEqual": np.greater_equal,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Not": np.logical_not,
    "Where": np.where,
}
_COMMUTING = ("Add", "Mul", "Max", "Min", "And", "Or")
# The second operand that changes nothing.
_NEUTRAL = {
    "Add": 0,
    "Sub": 0,
    "Mul": 1,
    "Div": 1,
    "Max": -np.inf,
    "Min": np.inf,
    "And": 1,
    "Or": 0,
}
_PAST_THE_START = -(2**31)


def _is_narrow(dtype: np.dtype) -> bool:
    return dtype.kind in "biu" and dtype.itemsize < 4


class Arrays(Builder):
    def full(self, value: Any, dtype: Any, shape: Shape = ()) -> Tensor:
        """`value` may be a symbolic size."""
        if isinstance(value, int | float | np.generic | np.ndarray):
            return Tensor.constant(value, dtype).broadcast(shape)
        return self.cast(Tensor(self.sizes([value]), (None,), shape, np.dtype(np.int64)), dtype)

    def iota(self, shape: Shape, axis: int, dtype: Any = np.int32) -> Tensor:
        size = shape[axis]
        if sizes.is_fixed([size]):
            line = Tensor.constant(np.arange(size).astype(dtype))
        else:
            start, end, step = (self.dense(self.full(n, np.int32)) for n in (0, size, 1))
            line = self.cast(
                self.tensor(self.node("Range", start, end, step, shape=(size,))), dtype
            )
        return line.broadcast(shape, [axis])

    def cast(self, x: Tensor, dtype: Any) -> Tensor:
        """ONNX's Cast, which is undefined for a float that an integer type cannot hold."""
        dtype = np.dtype(dtype)
        if x.dtype == dtype:
            return x
        data: Any = x.data
        if isinstance(data, np.ndarray):
            return dataclasses.replace(x, data=data.astype(dtype), dtype=dtype)
        data = self.node(
            "Cast", data, shape=data.meta["shape"], dtype=dtype, to=int(onnx_dtype(dtype))
        )
        return dataclasses.replace(x, data=data, dtype=dtype)

    def widened(self, x: Tensor) -> Tensor:
        """As a float, an int32 or an int64, since many nodes take nothing else."""
        if _is_narrow(x.dtype):
            return self.cast(x, np.int32)
        return self.cast(x, np.int64) if x.dtype.kind == "u" else x

    def map(self, op: str, *operands: Any, dtype: Any = None, **attributes: Any) -> Tensor:
        """An elementwise node. Operands have one rank or none. Numbers get the others' dtype."""
        data = operands[1:] if op == "Where" else operands
        own = next(x.dtype for x in data if isinstance(x, Tensor))
        tensors = [x if isinstance(x, Tensor) else self.full(x, own) for x in operands]
        shape = broadcast([x.shape for x in tensors if x.ndim])
        tensors = [x.broadcast(shape) for x in tensors]
        if op in _COMMUTING and isinstance(tensors[0].data, np.ndarray):
            tensors.reverse()
        if op in _NEUTRAL and tensors[1].scalar == _NEUTRAL[op]:
            return tensors[0]
        if op == "Where" and tensors[0].scalar is not None:
            return tensors[1 if tensors[0].scalar else 2]
        dtype = np.dtype(dtype or (bool if op in _COMPARISONS else own))
        layout = common_layout(tensors)
        if op in _IN_NUMPY and all(isinstance(x.data, np.ndarray) for x in tensors):
            array = np.asarray(_IN_NUMPY[op](*(x.arranged(layout) for x in tensors)), dtype)
            return Tensor.constant(array).relabelled(layout, range(len(shape)), shape)
        if self._needs_widening(op, own):
            wide = [
                x if op == "Where" and i == 0 else self.widened(x) for i, x in enumerate(tensors)
            ]
            return self.cast(self.map(op, *wide), dtype)
        values = [self._operand(x, layout) for x in tensors]
        rank = max(len(value.meta["shape"]) for value in values)
        stored = broadcast([x.stored_shape(layout)[len(layout) - rank :] for x in tensors])
        result = self.node(op, *values, shape=stored, dtype=dtype, **attributes)
        return self.view(result, layout[len(layout) - rank :], shape)

    @staticmethod
    def _needs_widening(op: str, dtype: np.dtype) -> bool:
        if op == "Where":
            return dtype.kind in "bu" or _is_narrow(dtype)
        return (
            _is_narrow(dtype)
            if op in ("Max", "Min")
            else op in _COMPARISONS[1:] and dtype.kind == "b"
        )

    def _operand(self, x: Tensor, layout: Layout) -> ir.Value:
        """ONNX broadcasts from the right, so leading axes of size 1 can be left out."""
        stored = x.stored_shape(layout)
        first = next((place for place, size in enumerate(stored) if size != 1), len(stored))
        if isinstance(x.data, ir.Value):
            first = min(first, max(len(layout) - len(x.layout), 0))
        return self.arrange(x, layout[first:])

    def view(self, value: ir.Value, layout: Layout, shape: Sequence[Any]) -> Tensor:
        """An array of `shape`, which is constant along the axes where the value has size 1."""
        return self.tensor(value).relabelled(layout, range(len(shape)), shape)

    def along(self, x: Tensor, axes: Sequence[int]) -> tuple[ir.Value, Layout, list[int]]:
        """For a node that works along some axes: the value, its layout, and those axes in it."""
        layout = common_layout([x], axes)
        return self.arrange(x, layout, axes), layout, [layout.index(axis) for axis in axes]

    def _changed(
        self,
        op: str,
        value: ir.Value,
        layout: Layout,
        shape: Shape,
        places: Sequence[int],
        *inputs: Any,
        **attributes: Any,
    ) -> Tensor:
        """A node whose result has `shape`, and differs from `value` in size only at `places`."""
        stored = list(value.meta["shape"])
        for place in places:
            stored[place] = shape[layout[place] or 0]
        return self.view(
            self.node(op, value, *inputs, shape=tuple(stored), **attributes), layout, shape
        )

    def slice(self, x: Tensor, ranges: dict[int, tuple[Any, Any, int]]) -> Tensor:
        """`ranges` holds, by axis, the first index, the count and the step."""
        ranges = {axis: r for axis, r in ranges.items() if r != (0, x.shape[axis], 1)}
        shape = tuple(
            ranges[axis][1] if axis in ranges else size for axis, size in enumerate(x.shape)
        )
        if 0 in shape:
            return self.full(0, x.dtype, shape)
        axes = [axis for axis in ranges if axis in x.varying]
        if not axes:
            return x.broadcast(shape)
        starts, steps = [ranges[axis][0] for axis in axes], [ranges[axis][2] for axis in axes]
        ends = [
            start + (shape[axis] - 1) * step + (1 if step > 0 else -1)
            for axis, start, step in zip(axes, starts, steps, strict=True)
        ]
        if isinstance(x.data, np.ndarray) and sizes.is_fixed(starts + ends):
            index = [slice(None)] * x.data.ndim
            for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
                index[x.layout.index(axis)] = slice(start, None if end == -1 else end, step)
            return dataclasses.replace(x, data=x.data[tuple(index)], shape=shape)
        ends = [_PAST_THE_START if end == -1 else end for end in ends]
        value, layout, places = self.along(x, axes)
        return self._changed("Slice", value, layout, shape, places, starts, ends, places, steps)

    def part(self, x: Tensor, axis: int, start: Any, count: Any) -> Tensor:
        return self.slice(x, {axis: (start, count, 1)})

    def reversed(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        long = [axis for axis in axes if x.shape[axis] != 1]
        return self.slice(x, {axis: (x.shape[axis] - 1, x.shape[axis], -1) for axis in long})

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        shape = parts[0].resized(axis, sum(part.shape[axis] for part in parts))
        if 0 in shape:
            return self.full(0, parts[0].dtype, shape)
        parts = [part for part in parts if not part.is_empty]
        if len(parts) == 1:
            return parts[0]
        if all(part.is_constant for part in parts):
            return Tensor.constant(np.concatenate([part.numpy() for part in parts], axis))
        layout = common_layout(parts, [axis])
        whole = {axis, *(other for part in parts for other in part.varying)}
        first, *others = (self.arrange(part, layout, whole) for part in parts)
        place = layout.index(axis)
        return self._changed("Concat", first, layout, shape, [place], *others, axis=place)

    def pad(self, x: Tensor, fill: Any, config: Sequence[tuple[Any, Any, int]]) -> Tensor:
        """As `lax.pad`: for each axis, how many go before, after and between the elements."""
        fill = fill if isinstance(fill, Tensor) else self.full(fill, x.dtype)
        shape = tuple(
            low + high + size + (between * (size - 1) if size != 0 else 0)
            for size, (low, high, between) in zip(x.shape, config, strict=True)
        )
        for axis, (low, high, between) in enumerate(config):
            if between and x.shape[axis] not in (0, 1):
                x = self._spread(x, fill, axis, between)
            # A symbolic amount is left to the Pad node, which crops as well.
            front, back = (-n if sizes.is_fixed([n]) and n < 0 else 0 for n in (low, high))
            count = x.shape[axis] - front - back
            if sizes.is_fixed([count]) and count <= 0:
                return fill.broadcast(shape)
            x = self.part(x, axis, front, count)
        edges = [[0 if sizes.is_fixed([n]) and n < 0 else n for n in each[:2]] for each in config]
        axes = [axis for axis, pair in enumerate(edges) if pair != [0, 0]]
        if not axes:
            return x
        value, layout, places = self.along(self.widened(x), axes)
        # ATC's Pad has no input for the axes.
        pads = [0 if axis is None else edges[axis][side] for side in (0, 1) for axis in layout]
        filler = [] if fill.scalar == 0 else [self.dense(self.widened(fill))]
        padded = self._changed("Pad", value, layout, shape, places, pads, *filler, mode="constant")
        return self.cast(padded, x.dtype)

    def _spread(self, x: Tensor, fill: Tensor, axis: int, gap: int) -> Tensor:
        size, rows = x.shape[axis], x.unsqueezed(axis + 1)
        config = [(0, gap if other == axis + 1 else 0, 0) for other in range(rows.ndim)]
        spread = self.reshape(self.pad(rows, fill, config), x.resized(axis, size * (gap + 1)))
        return self.part(spread, axis, 0, size * (gap + 1) - gap)

    def reshape(self, x: Tensor, shape: Sequence[Any]) -> Tensor:
        shape = tuple(shape)
        if x.is_empty:
            return self.full(0, x.dtype, shape)
        varying = x.varying
        groups = [pair for pair in _regrouping(x.shape, shape) if set(pair[0]) & set(varying)]
        if all(len(old) == len(new) == 1 for old, new in groups):
            places = {old[0]: new[0] for old, new in groups}
            return x.broadcast(shape, [places.get(axis, -1) for axis in range(x.ndim)])
        if x.is_constant and len(varying) == sum(size != 1 for size in x.shape):
            return Tensor.constant(x.numpy().reshape(shape), name=x.name)
        # Groups of axes keep their stored order, so often nothing has to move.
        groups.sort(key=lambda pair: max(varying.index(a) for a in pair[0] if a in varying))
        old = [axis for pair in groups for axis in pair[0]]
        new = [axis for pair in groups for axis in pair[1]]
        layout = (0, *new) if shape[0] == 1 else tuple(new)
        value = self.arrange(x, tuple(old), old)
        return self.view(self.reshaped(value, [shape[axis] for axis in layout]), layout, shape)

    def reduce(self, op: str, x: Tensor, axes: Sequence[int]) -> Tensor:
        """A Reduce node. The axes stay as spare ones, ready for a broadcast."""
        long = [axis for axis in axes if x.shape[axis] != 1]
        if long:
            value, layout, places = self.along(x, long)
            shape = tuple(1 if axis in long else size for axis, size in enumerate(x.shape))
            x = self._changed(op, value, layout, shape, places, sorted(places), keepdims=1)
        return x.squeezed(axes)

    def take(self, x: Tensor, index: Tensor, axis: int) -> Tensor:
        """As `np.take`, for indices in range."""
        shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
        own = [a if a < axis else a + index.ndim - 1 for a in range(x.ndim)]
        own[axis] = -1
        if axis not in x.varying:
            return x.broadcast(shape, own)
        if run := _as_run(index):
            along = index.varying[0] + axis if index.varying else -1
            own[axis] = along
            return self.slice(x, {axis: run}).broadcast(shape, own)
        value, layout, (place,) = self.along(x, [axis])
        # A constant's layout would only be the order in which it was made.
        order = tuple(sorted(index.varying)) if isinstance(index.data, np.ndarray) else index.layout
        picks, stored = self.arrange(index, order), value.meta["shape"]
        stored = (*stored[:place], *picks.meta["shape"], *stored[place + 1 :])
        moved = [None if a is None else own[a] for a in layout]
        moved[place : place + 1] = [None if a is None else a + axis for a in order]
        return self.view(
            self.node("Gather", value, picks, shape=stored, axis=place), tuple(moved), shape
        )


def _as_run(index: Tensor) -> tuple[int, int, int] | None:
    """The start, count and step of constant indices that a slice can stand for."""
    if not isinstance(index.data, np.ndarray) or len(index.varying) > 1:
        return None
    values = index.data.ravel().astype(np.int64)
    steps = set(np.diff(values).tolist()) or {1}
    return (int(values[0]), len(values), min(steps)) if len(steps) == 1 and 0 not in steps else None


def _regrouping(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The smallest runs of axes that a reshape turns into each other, without those of size 1."""
    queues = [[axis for axis, size in enumerate(shape) if size != 1] for shape in (old, new)]
    groups = []
    while all(queues):
        pair = [queues[0].pop(0)], [queues[1].pop(0)]
        while True:
            totals = [
                math.prod(s[a] for a in axes) for s, axes in zip((old, new), pair, strict=True)
            ]
            if totals[0] == totals[1]:
                break
            side = int(sizes.typical(totals[1]) < sizes.typical(totals[0]))
            side = side if queues[side] else 1 - side
            if not queues[side]:
                break
            pair[side].append(queues[side].pop(0))
        groups.append(pair)
    return groups
