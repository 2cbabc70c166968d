"""A JAX array as a view of an ONNX value.

Transposes, broadcasts and axes of size 1 only change the view. A node is written when some other
node needs the axes in a certain order, so convolutions chain in NCHW whatever the model's layout.
"""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from jax_cann._core.signature import Shape
from jax_cann.onnx._graph import sizes

# For each axis of an ONNX value, the array's axis that it holds, or None for a spare one of size 1.
Layout = tuple[int | None, ...]
_MOST_AXES_WITH_SPARES = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Tensor:
    data: ir.Value | np.ndarray
    # The array is constant along each axis that is not listed.
    layout: Layout
    shape: Shape
    dtype: np.dtype
    # Of a weight, its place in the user's model.
    name: str = ""

    @classmethod
    def constant(cls, value: Any, dtype: Any = None, name: str = "") -> "Tensor":
        """Stores only the axes along which the values differ."""
        array = np.asarray(value, dtype)
        shape = array.shape
        if array.size == 0:
            return cls(np.zeros((), array.dtype), (), shape, array.dtype)
        layout = list(range(array.ndim))
        for axis in reversed(range(array.ndim)):
            if _is_uniform(np.moveaxis(array, axis, 0)):
                array = array[(slice(None),) * axis + (0, ...)]
                del layout[axis]
        return cls(array, tuple(layout), shape, array.dtype, name)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.data, np.ndarray) and sizes.is_fixed(self.shape)

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def scalar(self) -> Any:
        """The value of every element, if that is known and the same for all; else None."""
        return self.data.item() if isinstance(self.data, np.ndarray) and not self.varying else None

    @property
    def varying(self) -> list[int]:
        """The stored axes of more than one element, in their stored order."""
        return [axis for axis in self.layout if axis is not None and self.shape[axis] != 1]

    def stored_shape(self, layout: Layout) -> Shape:
        """That of the data in `layout`, with size 1 where the array is constant."""
        return tuple(self.shape[a] if a is not None and a in self.layout else 1 for a in layout)

    def arranged(self, layout: Layout) -> np.ndarray:
        """The data, which must be a NumPy array, in `layout`."""
        assert isinstance(self.data, np.ndarray)
        varying = self.varying
        data = self.data.reshape([self.shape[axis] for axis in varying])
        data = data.transpose([varying.index(axis) for axis in layout if axis in varying])
        return data.reshape(self.stored_shape(layout))

    def numpy(self) -> np.ndarray:
        return np.broadcast_to(self.arranged(tuple(range(self.ndim))), self.shape)

    def relabelled(
        self, old: Iterable[Hashable], new: Iterable[Hashable], shape: Sequence[Any]
    ) -> "Tensor":
        """Moves each axis to where its label is in `new`. Those that are gone must be of size 1,
        and the array is repeated along those that appear or grow."""
        labels, places = list(old), {label: place for place, label in enumerate(new)}

        def moved(axis: int | None) -> int | None:
            place = None if axis is None else places.get(labels[axis])
            return (
                place if axis is None or place is None or shape[place] == self.shape[axis] else None
            )

        return dataclasses.replace(self, layout=tuple(map(moved, self.layout)), shape=tuple(shape))

    def transposed(self, order: Sequence[int]) -> "Tensor":
        return self.relabelled(range(self.ndim), order, [self.shape[axis] for axis in order])

    def broadcast(self, shape: Sequence[Any], places: Iterable[int] | None = None) -> "Tensor":
        """`places` are those of its axes in `shape`: by default the last."""
        own = range(len(shape) - self.ndim, len(shape)) if places is None else places
        return self.relabelled(own, range(len(shape)), shape)

    def squeezed(self, axes: Sequence[int]) -> "Tensor":
        return self.transposed([axis for axis in range(self.ndim) if axis not in axes])

    def unsqueezed(self, axis: int) -> "Tensor":
        shape = (*self.shape[:axis], 1, *self.shape[axis:])
        return self.broadcast(shape, [place for place in range(len(shape)) if place != axis])

    def resized(self, axis: int, size: Any) -> Shape:
        """Its shape, with another size along one axis."""
        return sizes.resized(self.shape, axis, size)


def stored_order(x: Tensor) -> list[int]:
    """All of its axes, in an order that needs no Transpose."""
    return [axis for axis in common_layout([x], range(x.ndim)) if axis is not None]


def _is_uniform(rows: np.ndarray) -> bool:
    if len(rows) == 1 or rows.strides[0] == 0:
        return True
    # Nearly all weights fail the cheap test. The last keeps the sign of a zero.
    return bool(
        (rows[:1] == rows[1:2]).all()
        and (rows == rows[:1]).all()
        and (rows.dtype.kind != "f" or (np.signbit(rows) == np.signbit(rows[:1])).all())
    )


def common_layout(tensors: Sequence[Tensor], needed: Iterable[int] = ()) -> Layout:
    """A layout with the `needed` axes and all that vary. It is that of the largest value and, among
    equals, of the one after the latest layer, so a residual stream follows what feeds it."""

    def weight(tensor: Tensor) -> tuple[Any, ...]:
        varying = tensor.varying
        depth = tensor.data.meta.get("depth", 0) if isinstance(tensor.data, ir.Value) else -1
        return depth >= 0, len(varying), depth, varying != sorted(varying)

    leader = max(tensors, key=weight)
    layout = list(leader.layout)
    for axis in sorted({*needed, *(axis for tensor in tensors for axis in tensor.varying)}):
        if axis in layout:
            continue
        earlier = [a for a in layout if a is not None and a < axis]
        after = layout.index(max(earlier)) + 1 if earlier else 0
        spares = [place for place, held in enumerate(layout) if held is None]
        if spares:
            # The last before the next stored axis, where ONNX's broadcasting would put it.
            end = next((p for p in range(after, len(layout)) if p not in spares), len(layout))
            layout[max((p for p in spares if p < end), default=spares[0])] = axis
        else:
            layout.insert(after, axis)
    if len(layout) > _MOST_AXES_WITH_SPARES:
        return tuple(axis for axis in layout if axis is not None)
    return tuple(layout)
