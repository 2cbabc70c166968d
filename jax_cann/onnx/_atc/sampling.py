"""A model's GridSample nodes: in ATC's own dialect, and on a chip."""

import dataclasses
import math

import onnx_ir as ir

from jax_cann._core.select import Request, announce, report_fallback
from jax_cann.onnx._atc.quirks import WITHOUT_GRID_SAMPLER_2D
from jax_cann.targets._routing import FORWARD


def samplers(graph: ir.Graph) -> list[ir.Node]:
    return [node for node in graph.all_nodes() if node.op_type == "GridSample"]


def _image(node: ir.Node) -> ir.Value:
    assert node.inputs[0] is not None
    return node.inputs[0]


def is_3d(node: ir.Node) -> bool:
    return len(_image(node).meta["shape"]) == 5


def use_own_nodes(graph: ir.Graph) -> None:
    """No other runtime knows these, so this comes after verification."""
    for node in samplers(graph):
        node.op_type = "GridSample3D" if is_3d(node) else "GridSampleV2"
        if is_3d(node):
            continue
        before = _image(node).producer()
        is_last = (
            before is not None
            and before.op_type == "Transpose"
            and list(before.attributes["perm"].value) == [0, 3, 1, 2]
        )
        if before is not None and is_last:
            node.replace_input_with(0, before.inputs[0])
        mode = node.meta["request"].call.scheduler_mode if is_last else 0
        node.attributes.add(ir.AttrInt64("channel_last", int(is_last)))
        node.attributes.add(ir.AttrInt64("scheduler_mode", mode))


def announce_routes(graph: ir.Graph, dialect: str) -> None:
    """Warns, or raises under a strict target, for each that would miss the chip's AI Core."""
    for node in samplers(graph):
        request: Request = node.meta["request"]
        image, chip = _image(node), request.target.name
        if dialect == "onnx" and chip in WITHOUT_GRID_SAMPLER_2D and not is_3d(node):
            report_fallback(
                request,
                "grid_sample is written as ONNX's GridSample, which ATC turns into GridSampler2D."
                f" By CANN's public sources, that falls onto the slow AI CPU of {chip}. The way"
                " out: dialect='atc', whose node has an AI Core kernel there for some calls.",
            )
            continue
        _, channels, *sizes = image.meta["shape"]
        as_written = dataclasses.replace(
            request.call,
            dtype=image.dtype.numpy().name,
            channels=channels,
            pixels=math.prod(sizes),
            padding_mode=node.attributes["padding_mode"].value,
        )
        announce(dataclasses.replace(request, call=as_written), FORWARD)
