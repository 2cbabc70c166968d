"""A model's nodes as ATC meets them, with what is known of their values."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import onnx

DEFAULT_DOMAIN = "ai.onnx"
# The shapes of their results depend on the data.
_OF_OPEN_SHAPE = frozenset({"Compress", "If", "Loop", "NonMaxSuppression", "NonZero", "Unique"})
_RANDOM = ("Random", "Bernoulli", "Multinomial")


class Value(NamedTuple):
    dtype: str | None = None
    shape: tuple[int | str, ...] | None = None
    is_constant: bool = False
    has_fixed_shape: bool = True
    producer: "Node | None" = None


@dataclasses.dataclass(eq=False)
class Node:
    proto: onnx.NodeProto
    opset: int | None  # of its domain
    inputs: list[Value]
    outputs: list[Value] = dataclasses.field(default_factory=list)
    # By the attribute's name.
    subgraphs: dict[str, list["Node"]] = dataclasses.field(default_factory=dict)
    # Once the inputs' shapes are given it depends on none of them, so the converter computes it.
    is_folded: bool = False

    @property
    def name(self) -> str:
        return self.proto.name

    @property
    def op(self) -> str:
        return self.proto.op_type

    @property
    def domain(self) -> str:
        return self.proto.domain or DEFAULT_DOMAIN

    @functools.cached_property
    def attributes(self) -> dict[str, Any]:
        given = (a for a in self.proto.attribute if not a.ref_attr_name)
        values = {a.name: onnx.helper.get_attribute_value(a) for a in given}
        return {k: v.decode(errors="replace") if type(v) is bytes else v for k, v in values.items()}

    def has_input(self, index: int) -> bool:
        return any(self.proto.input[index : index + 1])

    def input_shape(self, index: int) -> tuple[int | str, ...] | None:
        return self.inputs[index].shape if self.has_input(index) else None

    def differs(self, **defaults: Any) -> bool:
        return any(self.attributes.get(name, value) != value for name, value in defaults.items())

    def has(self, name: str, *values: Any) -> bool:
        return self.attributes.get(name) in values

    @property
    def window_rank(self) -> int:
        """0 if no attribute tells it."""
        lengths = (
            len(self.attributes.get(name, ())) for name in ("kernel_shape", "strides", "dilations")
        )
        return max(*lengths, len(self.attributes.get("pads", ())) // 2)


def dtype_name(element: int) -> str | None:
    known = onnx.helper.get_all_tensor_dtypes()
    return onnx.helper.tensor_dtype_to_np_dtype(element).name if element in known else None


def described(info: onnx.ValueInfoProto) -> Value:
    """A size that is not fixed is its name, which may be empty."""
    tensor = info.type.tensor_type
    sizes = (
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param
        for d in tensor.shape.dim
    )
    return Value(dtype_name(tensor.elem_type), tuple(sizes) if tensor.HasField("shape") else None)


def graphs_in(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    return ((a.name, a.g) for a in node.attribute if a.HasField("g"))


def _nodes_in(
    graph: onnx.GraphProto,
    opsets: Mapping[str, int],
    outer: collections.ChainMap[str, Value],
    weights: Collection[str] = (),
) -> list[Node]:
    infos = {info.name: described(info) for info in (*graph.output, *graph.value_info)}
    values = outer.new_child(
        {i.name: described(i)._replace(is_constant=i.name in weights) for i in graph.input}
    )
    for tensor in graph.initializer:
        values[tensor.name] = Value(dtype_name(tensor.data_type), tuple(tensor.dims), True)
    nodes = []
    for proto in graph.node:
        inputs = [values.get(name, Value(is_constant=not name)) for name in proto.input]
        node = Node(proto, opsets.get(proto.domain or DEFAULT_DOMAIN), inputs)
        node.subgraphs = {
            name: _nodes_in(inner, opsets, values) for name, inner in graphs_in(proto)
        }
        is_fixed = all(value.has_fixed_shape for value in inputs)
        node.is_folded = (
            is_fixed
            if node.op in ("Shape", "Size")
            else all(value.is_constant for value in inputs)
            and not (node.subgraphs or node.op.startswith(_RANDOM))
        )
        facts: dict[str, Any] = {
            "is_constant": node.is_folded,
            "has_fixed_shape": node.is_folded or (is_fixed and node.op not in _OF_OPEN_SHAPE),
            "producer": node,
        }
        node.outputs = [infos.get(name, Value())._replace(**facts) for name in proto.output]
        values.update(pair for pair in zip(proto.output, node.outputs, strict=True) if pair[0])
        nodes.append(node)
    return nodes


def nodes_of(model: onnx.ModelProto, weights: Collection[str] = ()) -> list[Node]:
    """Those of the main graph. `weights` names the inputs that stand for initializers."""
    opsets = {each.domain or DEFAULT_DOMAIN: each.version for each in model.opset_import}
    return _nodes_in(model.graph, opsets, collections.ChainMap(), weights)


def flattened(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for inner in node.subgraphs.values():
            yield from flattened(inner)
