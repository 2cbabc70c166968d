"""Rewrites a graph so that chosen nodes take and give float32 values that float16 can hold."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_node, make_tensor_value_info
from onnx.numpy_helper import from_array

from jax_cann.onnx._atc.nodes import Node
from jax_cann.onnx._check.preparing import PREFIX, runnable

SWITCHES = f"{PREFIX}switches"
# Their later inputs are settings, which a converter reads while it compiles.
_DATA_INPUTS = {"Resize": 1, "Upsample": 1, "NonMaxSuppression": 2, "Dropout": 1}
_SAMPLES = 4096


class _Writer:
    def __init__(self, rounded: Collection[Node], switches: Mapping[Node, int]) -> None:
        self._rounded, self._switches = rounded, switches
        self._names = (f"{PREFIX}{number}" for number in itertools.count())
        self.nodes: list[onnx.NodeProto] = []

    def add(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        self.nodes.append(make_node(op, inputs, [output or next(self._names)], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        return self.add("Constant", value=from_array(np.array(value, dtype)))

    def _round(self, name: str, switch: str | None, output: str = "") -> str:
        half = self.add("Cast", name, to=TensorProto.FLOAT16)
        if switch is None:
            return self.add("Cast", half, to=TensorProto.FLOAT, output=output)
        back = self.add("Cast", half, to=TensorProto.FLOAT)
        return self.add("Where", switch, back, name, output=output)

    def write(self, node: Node) -> None:
        proto = onnx.NodeProto()
        proto.CopyFrom(node.proto)
        # onnxruntime wants each name once.
        proto.name = f"{node.name} ({next(self._names).removeprefix(PREFIX)})"
        for attribute in (a for a in proto.attribute if a.name in node.subgraphs):
            outer, self.nodes = self.nodes, []
            for inner in node.subgraphs[attribute.name]:
                self.write(inner)
            attribute.g.ClearField("node")
            attribute.g.node.extend(self.nodes)
            self.nodes = outer
        if node not in self._rounded:
            self.nodes.append(proto)
            return
        switch = None
        if node in self._switches:
            switch = self.add("Gather", SWITCHES, self.constant(self._switches[node]))
        for place, value in enumerate(node.inputs[: _DATA_INPUTS.get(node.op)]):
            is_half = value.producer in self._rounded and value.producer not in self._switches
            if value.dtype == "float32" and not is_half:
                proto.input[place] = self._round(proto.input[place], switch)
        self.nodes.append(proto)
        for place, value in enumerate(node.outputs):
            if value.dtype == "float32":
                proto.output[place] = next(self._names)
                self._round(proto.output[place], switch, output=node.proto.output[place])

    def summary(self, name: str) -> str:
        """A sample of the value, then its extremes, and NaN if any of it is not finite."""
        zero, one = self.constant([0], np.float32), self.constant([1])
        flat = self.add(
            "Reshape", self.add("Cast", name, to=TensorProto.FLOAT), self.constant([-1])
        )
        flat = self.add("Concat", flat, zero, axis=0)
        size = self.add("Shape", flat)
        # An odd step meets every channel of most layouts.
        half_step = self.add("Div", size, self.constant([2 * _SAMPLES]))
        step = self.add("Add", self.add("Add", half_step, half_step), one)
        parts = [self.add("Slice", flat, self.constant([0]), size, self.constant([0]), step)]
        parts += [self.add("ReduceMax", flat), self.add("ReduceMin", flat)]
        return self.add(
            "Concat", *parts, self.add("ReduceSum", self.add("Mul", flat, zero)), axis=0
        )


def traced_values(nodes: Sequence[Node]) -> list[str]:
    return [
        name
        for node in nodes
        for name, value in zip(node.proto.output, node.outputs, strict=True)
        if not node.is_folded and (value.dtype or "").startswith(("float", "int", "uint", "bool"))
    ]


def rewritten(
    model: onnx.ModelProto,
    nodes: Sequence[Node],
    rounded: Collection[Node],
    switched: Sequence[Node] = (),
    traced: Sequence[str] = (),
) -> bytes:
    """The input `SWITCHES` says whether to round each `switched` node. After its own outputs, the
    model gives a summary of each `traced` value."""
    writer, wanted = _Writer(rounded, {node: i for i, node in enumerate(switched)}), set(traced)
    result = onnx.ModelProto()
    result.CopyFrom(model)
    for node in nodes:
        writer.write(node)
        for name in filter(wanted.__contains__, node.proto.output):
            result.graph.output.append(onnx.ValueInfoProto(name=writer.summary(name)))
    result.graph.ClearField("node")
    result.graph.node.extend(writer.nodes)
    if switched:
        result.graph.input.append(make_tensor_value_info(SWITCHES, TensorProto.BOOL, [None]))
    return runnable(result).SerializeToString()
