"""From a loaded model to nodes that know their dtypes and shapes."""

import contextlib

import onnx
from onnx.helper import make_node

from jax_cann.onnx._atc.nodes import Node, flattened, graphs_in, nodes_of
from jax_cann.onnx._atc.parsers import parser_of
from jax_cann.onnx._check.runner import RunError, Runner

# What the nodes that the simulation adds, and their values, start with.
PREFIX = "jax_cann.check/"
_OPSET_FOR_3D = 20


def calls_of_functions(model: onnx.ModelProto) -> list[Node]:
    """Those for which ATC has no parser. It never reads a model's local functions."""
    local = {(function.domain, function.name) for function in model.functions}
    nodes = flattened(nodes_of(model)) if local else ()
    return [n for n in nodes if (n.proto.domain, n.op) in local and parser_of(n) is None]


def inlined(model: onnx.ModelProto, runner: Runner) -> onnx.ModelProto:
    if not model.functions:
        return model
    try:
        return onnx.ModelProto.FromString(runner("inline", model.SerializeToString()))
    except RunError as error:
        raise ValueError(f"the model's local functions cannot be inlined: {error}") from None


def _standard_twin(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """What onnxruntime can run in place of one of ATC's own sampling nodes."""
    if node.op_type not in ("GridSampleV2", "GridSample3D") or len(node.input) != 2:
        return [node]
    x, grid = node.input
    twin, before = make_node("GridSample", [x, grid], node.output, node.name), []
    twin.attribute.extend(
        a for a in node.attribute if a.name in ("mode", "padding_mode", "align_corners")
    )
    if any(attribute.name == "channel_last" and attribute.i for attribute in node.attribute):
        twin.input[0] = f"{PREFIX}planes/{''.join(node.output)}"
        before.append(make_node("Transpose", [x], twin.input[:1], perm=[0, 3, 1, 2]))
    return [*before, twin]


def _graphs(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    """With all that lie within it, innermost first."""
    inner = (each for node in graph.node for _, each in graphs_in(node))
    return [*(deeper for each in inner for deeper in _graphs(each)), graph]


def runnable(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with standard nodes only."""
    twin = onnx.ModelProto()
    twin.CopyFrom(model)
    # onnxruntime refuses a newer format, though the nodes are the same.
    twin.ir_version = min(max(twin.ir_version, 4), 10)
    graphs, samplers, has_3d = _graphs(twin.graph), [], False
    for graph in graphs:
        has_3d |= any(node.op_type == "GridSample3D" for node in graph.node)
        if any(node.op_type in ("GridSampleV2", "GridSample3D") for node in graph.node):
            nodes = [each for node in graph.node for each in _standard_twin(node)]
            replaced = onnx.GraphProto(node=nodes)
            graph.ClearField("node")
            graph.MergeFrom(replaced)
    for opset in twin.opset_import:
        # From 18 to 20, only the names of GridSample's modes change.
        if has_3d and (opset.domain, opset.version) == ("", 18):
            opset.version = _OPSET_FOR_3D
            samplers = [n for g in _graphs(twin.graph) for n in g.node if n.op_type == "GridSample"]
    for attribute in (a for node in samplers for a in node.attribute if a.name == "mode"):
        attribute.s = attribute.s.removeprefix(b"bi")
    return twin


def add_types(model: onnx.ModelProto, runner: Runner) -> None:
    """Notes what ONNX's shape inference finds. A model that it fails on keeps what it had."""
    with contextlib.suppress(RunError):
        inferred = onnx.ModelProto.FromString(runner("infer", runnable(model).SerializeToString()))
        for own, found in zip(_graphs(model.graph), _graphs(inferred.graph), strict=True):
            typed = [info for info in (*found.value_info, *found.output) if info.HasField("type")]
            own.ClearField("value_info")
            own.value_info.extend(typed)


def ask_runtime_for_types(model: onnx.ModelProto, nodes: list[Node], runner: Runner) -> bool:
    """Inference stops at the runtime's own nodes. Returns whether any type was missing."""
    outputs = (pair for node in nodes for pair in zip(node.proto.output, node.outputs, strict=True))
    missing = {name for name, value in outputs if name and value.dtype is None}
    if not missing:
        return False
    exposed = runnable(model)
    hidden = missing - {output.name for output in model.graph.output}
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in hidden)
    for name, kind in runner("load", exposed.SerializeToString()).items():
        if name in missing and kind == "tensor(float)":
            info = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
            model.graph.value_info.append(info)
    return True
