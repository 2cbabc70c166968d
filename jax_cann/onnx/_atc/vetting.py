"""Tells the user what ATC will not take of an exported model."""

import onnx
import onnx_ir as ir

from jax_cann._base import messages
from jax_cann._core import context
from jax_cann.onnx._atc import findings, sampling
from jax_cann.onnx._atc.quirks import LAST_OPSET, REFUSED


def _complain(site: messages.Site, message: str) -> None:
    if context.current().strict:
        raise messages.UnsupportedOnTargetError(f"{message} ({site.file}:{site.line})")
    messages.warn_at(site, message, UserWarning)


def vet(model: onnx.ModelProto, graph: ir.Graph, caller: messages.Site) -> None:
    """`graph` is the model's, and knows the line behind each node."""
    opset = model.opset_import[0].version
    if opset > LAST_OPSET:
        cause, way_out = "", f"opset={LAST_OPSET}"
        if sampling.has_3d(graph):
            cause = f"a 3-D grid_sample needs opset {sampling.OPSET_FOR_3D}, and "
            way_out = "dialect='atc'"
        _complain(
            caller,
            f"{cause}the model has opset {opset}. ATC will refuse it, since its parsers end at"
            f" {LAST_OPSET}. The way out: {way_out}.",
        )
        return
    sites = {node.name: node.meta.get("site") or caller for node in graph.all_nodes()}
    told = set()
    for finding in findings(model):
        # An unrolled loop repeats a line's nodes.
        if (line_and_cause := (sites[finding.node], finding.op, finding.reason)) not in told:
            told.add(line_and_cause)
            fate = "refuse" if finding.verdict == REFUSED else "misread"
            _complain(
                sites[finding.node],
                f"the model is right ONNX, but ATC will {fate} its {finding.op} node"
                f" {finding.node}: {finding.reason}. The way out: {finding.way_out}.",
            )
