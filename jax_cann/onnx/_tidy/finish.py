"""The last touches: names, the opset's own forms, and the file's size."""

import collections

import onnx
import onnx_ir as ir

from jax_cann.onnx._graph.builder import OPSET

_LARGEST_FILE = 2**31 - 2**25  # protobuf's limit, less room for the nodes


def name_everything(graph: ir.Graph) -> None:
    """ATC's errors and its --keep_dtype files go by the names of nodes, so each is unique and
    tells the layer and line."""
    counts: collections.Counter[str] = collections.Counter()
    for node in graph.all_nodes():
        # A node that only arranges an output belongs to whatever computed that.
        scopes = (each.meta.get("scope") for each in (node, *node.predecessors()))
        node.meta["scope"] = scope = next(filter(None, scopes), "")
        stem = f"{scope}/{node.op_type}".lstrip("/")
        node.name = f"{stem}_{counts[stem]}" if counts[stem] else stem
        counts[stem] += 1
        node.metadata_props.clear()
        for index, value in enumerate(node.outputs):
            value.name = f"{node.name}/{index}"
            value.metadata_props.clear()
    for index, value in enumerate(graph.outputs):
        value.name = f"output_{index}"


def check_size(graph: ir.Graph) -> None:
    size = sum(value.const_value.nbytes for value in graph.initializers.values())
    if size > _LARGEST_FILE:
        raise ValueError(
            f"the model's weights take {size / 2**30:.2f} GiB, and an ONNX model holds under 2:"
            " cast them to float16, or export the model in parts"
        )


def serialized(model: ir.Model, opset: int) -> onnx.ModelProto:
    """The model, which is at the rules' opset, at another."""
    proto = ir.to_proto(model)
    proto.opset_import[0].version = opset
    # Older converters refuse a newer file format than they know.
    proto.ir_version = onnx.helper.find_min_ir_version_for(proto.opset_import)
    if opset != OPSET:
        _adapt(proto.graph, opset, {tensor.name: tensor for tensor in proto.graph.initializer})
        used = {name for node in all_nodes(proto.graph) for name in node.input}
        for index in reversed(range(len(proto.graph.initializer))):
            if proto.graph.initializer[index].name not in used:
                del proto.graph.initializer[index]
    return proto


def all_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    inner = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return [*graph.node, *(node for each in inner for node in all_nodes(each))]


def _adapt(graph: onnx.GraphProto, opset: int, constants: dict[str, onnx.TensorProto]) -> None:
    for node in all_nodes(graph):
        if opset < 18 and node.op_type.startswith("Reduce") and node.op_type != "ReduceSum":
            axes = onnx.numpy_helper.to_array(constants[node.input.pop()])
            node.attribute.append(onnx.helper.make_attribute("axes", axes.tolist()))
        if opset >= 20 and node.op_type == "GridSample":
            (mode,) = (attribute for attribute in node.attribute if attribute.name == "mode")
            mode.s = mode.s.removeprefix(b"bi")
