"""Writes ONNX nodes: each once, with its type and shape, and named after where it comes from."""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from jax_cann._base.messages import Site
from jax_cann._core.signature import Shape
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Layout, Tensor

# Rules write this opset's form of a node, and `_tidy/finish.py` adapts it to another.
OPSET = 18
# A constant is repeated in the file up to this many elements, and by an Expand node beyond.
_LARGEST_REPEAT = 2**16
_LARGEST_COMPARED = 1024
# The nodes that settle a layout. A value's depth counts those before it.
_LAYERS = ("Conv", "ConvTranspose", "MatMul")
Type = tuple[Shape, Any]


def onnx_dtype(dtype: Any) -> ir.DataType:
    return ir.DataType.from_numpy(np.dtype(dtype))


def _typed(value: ir.Value, shape: Shape, dtype: Any) -> ir.Value:
    value.type = ir.TensorType(onnx_dtype(dtype))
    value.shape = ir.Shape([int(size) if sizes.is_fixed([size]) else str(size) for size in shape])
    value.meta["shape"] = tuple(shape)
    return value


class Builder:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        # What the names of new nodes start with, and the user's line behind them.
        self.scope = ""
        self.site: Site | None = None
        self.inputs: list[ir.Value] = []
        self.nodes: list[ir.Node] = []
        self.node_count = 0
        self.initializers: dict[Any, ir.Value] = {}
        self._written: collections.ChainMap[Any, Sequence[ir.Value]] = collections.ChainMap()
        self._numbers = itertools.count(1)

    def new_input(self, shape: Shape, dtype: Any) -> Tensor:
        self.inputs.append(_typed(ir.Value(name=f"input_{len(self.inputs)}"), shape, dtype))
        return self.tensor(self.inputs[-1])

    def tensor(self, value: ir.Value) -> Tensor:
        """The view of a value as it is."""
        shape = value.meta["shape"]
        assert value.dtype is not None
        if 0 in shape:
            return Tensor.constant(0, value.dtype.numpy()).broadcast(shape)
        return Tensor(value, tuple(range(len(shape))), shape, value.dtype.numpy())

    def initializer(self, array: np.ndarray, name: str = "") -> ir.Value:
        # A large array is known by its place in memory, and kept alive so that it stays there.
        is_large = array.size > _LARGEST_COMPARED
        content = (array.ctypes.data, array.strides) if is_large else array.tobytes()
        key = (content, array.shape, array.dtype)
        if key not in self.initializers:
            name = f"{name or 'constant'}.{next(self._numbers)}"
            value = ir.Value(name=name, const_value=ir.Tensor(array, name=name))
            self.initializers[key] = _typed(value, array.shape, array.dtype)
        return self.initializers[key]

    def outputs_of(
        self, op: str, inputs: Sequence[Any], types: Sequence[Type], **attributes: Any
    ) -> Sequence[ir.Value]:
        """Writes a node. An input is a value, None, or a list of sizes."""
        values = [self.sizes(x) if isinstance(x, list | tuple) else x for x in inputs]
        settings = {
            k: list(map(int, v)) if isinstance(v, list | tuple) else v
            for k, v in attributes.items()
        }
        described = [
            (k, id(v) if isinstance(v, ir.Graph) else repr(v)) for k, v in settings.items()
        ]
        key = (op, *values, *described)
        # An Identity is only ever asked for to get a new value.
        if key not in self._written or op == "Identity":
            node = ir.node(op, values, settings, num_outputs=len(types))
            node.meta["site"], node.meta["scope"] = self.site, self.scope
            depth = max((x.meta.get("depth", 0) for x in values if x is not None), default=0)
            for output, (shape, dtype) in zip(node.outputs, types, strict=True):
                output.meta["depth"] = depth + (op in _LAYERS)
                _typed(output, shape, dtype).name = f"value_{next(self._numbers)}"
            self.nodes.append(node)
            self.node_count += 1
            self._written[key] = node.outputs
        return self._written[key]

    def node(
        self, op: str, *inputs: Any, shape: Shape, dtype: Any = None, **attributes: Any
    ) -> ir.Value:
        """A node with one output, by default in the dtype of its first input."""
        dtype = inputs[0].dtype.numpy() if dtype is None else dtype
        return self.outputs_of(op, inputs, [(shape, dtype)], **attributes)[0]

    def sizes(self, values: Sequence[Any]) -> ir.Value:
        """An int64 vector, whose elements may be symbolic."""
        if sizes.is_fixed(values):
            return self.initializer(np.array(values, np.int64))
        parts = [self._size(value) for value in values]
        return (
            parts[0]
            if len(parts) == 1
            else self.node("Concat", *parts, shape=(len(parts),), axis=0)
        )

    def _size(self, size: Any) -> ir.Value:
        if sizes.is_fixed([size]):
            return self.sizes([size])

        def node(op: str, *terms: Any, **attributes: int) -> ir.Value:
            inputs = [term if isinstance(term, ir.Value) else [term] for term in terms]
            return self.node(op, *inputs, shape=(1,), dtype=np.int64, **attributes)

        def mod(a: Any, b: Any) -> ir.Value:
            # ATC ignores fmod=0, and would give the sign of a.
            return node("Mod", node("Add", node("Mod", a, b, fmod=1), b), b, fmod=1)

        operations: dict[str, Callable[..., ir.Value]] = {
            "mod": mod,
            "floordiv": lambda a, b: node("Div", node("Sub", a, mod(a, b)), b),
            **{
                op.lower(): functools.partial(node, op)
                for op in ("Add", "Sub", "Mul", "Max", "Min")
            },
        }
        # ATC ignores the start and end of Shape.
        first = self.inputs[0]
        whole = self.node("Shape", first, shape=(len(first.meta["shape"]),), dtype=np.int64)
        return sizes.compute(size, node("Gather", whole, 0, axis=0), operations)

    def reshaped(self, value: ir.Value, shape: Sequence[Any]) -> ir.Value:
        if (producer := value.producer()) and producer.op_type == "Reshape":
            value = producer.inputs[0] or value
        if value.meta["shape"] == tuple(shape):
            return value
        if sum(not sizes.is_fixed([size]) for size in shape) > 1 or 0 in shape:
            return self.node("Reshape", value, list(shape), shape=tuple(shape), allowzero=1)
        wanted = [size if sizes.is_fixed([size]) else -1 for size in shape]
        return self.node("Reshape", value, wanted, shape=tuple(shape))

    def arrange(self, x: Tensor, layout: Layout, whole: Iterable[int] = ()) -> ir.Value:
        """The data of x in `layout`. Where x is constant along an axis, the value has size 1 there,
        unless that axis is among the `whole` ones."""
        stored, whole = x.stored_shape(layout), set(whole)
        shape = tuple(
            x.shape[axis] if axis is not None and axis in whole else size
            for axis, size in zip(layout, stored, strict=True)
        )
        if isinstance(x.data, np.ndarray):
            array = x.arranged(layout)
            if shape != stored and sizes.is_fixed(shape) and math.prod(shape) <= _LARGEST_REPEAT:
                return self.initializer(np.broadcast_to(array, shape), x.name)
            value = self.initializer(array, x.name)
        else:
            value = self.reshaped(self._reordered(x, x.data, layout), stored)
        if shape == stored:
            return value
        repeats = [1 if size == own else size for size, own in zip(shape, stored, strict=True)]
        return self.node("Expand", value, repeats, shape=shape)

    def _reordered(self, x: Tensor, value: ir.Value, layout: Layout) -> ir.Value:
        varying = x.varying
        wanted = [axis for axis in layout if axis in varying]
        if wanted == varying:
            return value
        spares = iter(place for place, axis in enumerate(x.layout) if axis not in varying)
        places = iter(x.layout.index(axis) for axis in wanted)
        # With as many axes, the spare ones can go where no Reshape has to follow.
        pattern = layout if len(layout) == len(x.layout) else x.layout
        order = [next(places if axis in varying else spares) for axis in pattern]
        shape = tuple(value.meta["shape"][place] for place in order)
        return self.node("Transpose", value, shape=shape, perm=order)

    def dense(self, x: Tensor, shape: Sequence[Any] | None = None) -> ir.Value:
        """All of x in JAX's order, and then reshaped."""
        axes = tuple(range(x.ndim))
        is_stored = x.is_constant and math.prod(x.shape) <= max(np.size(x.data), _LARGEST_REPEAT)
        if is_stored and shape is not None and tuple(shape) != x.shape:
            return self._reshaped_constant(x, tuple(shape))
        value = self.arrange(x, axes, axes)
        return value if shape is None else self.reshaped(value, shape)

    def _reshaped_constant(self, x: Tensor, shape: Shape) -> ir.Value:
        # Reshaping may copy, and an unrolled loop asks for the same weights again and again.
        source = x.numpy()
        key = ("reshaped", source.ctypes.data, source.strides, source.shape, source.dtype, shape)
        if key not in self._written:
            value = self.initializer(source.reshape(shape), x.name)
            value.meta.setdefault("sources", []).append(source)
            self._written.maps[-1][key] = [value]
        return self._written[key][0]

    def subgraph(self, types: Sequence[Type], body: Callable[..., Sequence[Tensor]]) -> ir.Graph:
        """The graph of `body`, which may read the values around it."""
        outer, self.nodes, self._written = self.nodes, [], self._written.new_child()
        try:
            inputs = [
                _typed(ir.Value(name=f"argument_{next(self._numbers)}"), *each) for each in types
            ]
            outputs = self.as_outputs(body(*map(self.tensor, inputs)))
            return ir.Graph(inputs, outputs, nodes=self.nodes, name=f"body_{next(self._numbers)}")
        finally:
            self.nodes, self._written = outer, self._written.parents

    def as_outputs(self, results: Sequence[Tensor]) -> list[ir.Value]:
        """Each output of a graph must be a value of its own, from one of that graph's nodes."""
        outputs: list[ir.Value] = []
        values = [self.dense(result) for result in results]
        own = set(self.nodes)
        for value in values:
            if value.producer() not in own or value in outputs:
                value = self.node("Identity", value, shape=value.meta["shape"])
            outputs.append(value)
        return outputs
