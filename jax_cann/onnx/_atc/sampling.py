"""A model's GridSample nodes in ATC's own dialect."""

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

OPSET_FOR_3D = 20


def samplers(graph: ir.Graph) -> list[ir.Node]:
    return [node for node in graph.all_nodes() if node.op_type == "GridSample"]


def _is_3d(node: ir.Node) -> bool:
    return len(node.outputs[0].shape) == 5


def has_3d(graph: ir.Graph) -> bool:
    return any(map(_is_3d, samplers(graph)))


def use_own_nodes(model: ir.Model) -> None:
    """No other runtime knows these, so this comes after verification."""
    for node in samplers(model.graph):
        node.op_type = "GridSample3D" if _is_3d(node) else "GridSampleV2"
        if _is_3d(node):
            continue
        before = node.inputs[0].producer()
        is_turned = before is not None and before.op_type == "Transpose"
        is_last = is_turned and list(before.attributes["perm"].value) == [0, 3, 1, 2]
        if is_last:
            node.replace_input_with(0, before.inputs[0])
        mode = node.meta["scheduler_mode"] if is_last else 0
        node.attributes.add(ir.AttrInt64("channel_last", int(is_last)))
        node.attributes.add(ir.AttrInt64("scheduler_mode", mode))
    RemoveUnusedNodesPass()(model)
