"""A model's GridSample nodes: in ATC's own dialect, and on a chip.

The rule leaves a `request` in each node's `meta`, for the call as it is written. It is None for a
call that was traced before the export.
"""

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from jax_cann._core.select import announce, report_fallback
from jax_cann.onnx._atc.quirks import WITHOUT_GRID_SAMPLER_2D
from jax_cann.targets._routing import FORWARD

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
        before, request = node.inputs[0].producer(), node.meta["request"]
        is_turned = before is not None and before.op_type == "Transpose"
        is_last = is_turned and list(before.attributes["perm"].value) == [0, 3, 1, 2]
        if is_last:
            node.replace_input_with(0, before.inputs[0])
        mode = request.call.scheduler_mode if is_last and request else 0
        node.attributes.add(ir.AttrInt64("channel_last", int(is_last)))
        node.attributes.add(ir.AttrInt64("scheduler_mode", mode))
    RemoveUnusedNodesPass()(model)


def announce_routes(graph: ir.Graph, dialect: str) -> None:
    """Warns, or raises under a strict target, for each that would miss the chip's AI Core."""
    for node in samplers(graph):
        if (request := node.meta["request"]) is None:
            continue
        chip = request.target.name
        if dialect == "onnx" and chip in WITHOUT_GRID_SAMPLER_2D and not _is_3d(node):
            report_fallback(
                request,
                "grid_sample is written as ONNX's GridSample, which ATC turns into GridSampler2D."
                f" By CANN's public sources, that falls onto the slow AI CPU of {chip}. The way"
                " out: dialect='atc', whose node has an AI Core kernel there for some calls.",
            )
        else:
            announce(request, FORWARD)
