"""Tells the user what ATC will not take of an exported model, and what misses the AI Core."""

import onnx
import onnx_ir as ir

from jax_cann._base import messages
from jax_cann._core import context
from jax_cann._core.select import current_target, report_fallback
from jax_cann.onnx._atc import sampling
from jax_cann.onnx._atc.nodes import flattened, nodes_of
from jax_cann.onnx._atc.parsers import findings
from jax_cann.onnx._atc.placement import placement
from jax_cann.onnx._atc.quirks import LAST_OPSET, REFUSED
from jax_cann.targets._chips import HOST
from jax_cann.targets._rules import FATES
from jax_cann.targets._tables import Tables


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
    nodes = list(flattened(nodes_of(model)))
    # An unrolled loop repeats a line's nodes.
    faults = {(sites[n.name], n.op, f.reason): (n, f) for n, f in reversed(list(findings(nodes)))}
    for (site, op, reason), (node, finding) in reversed(faults.items()):
        fate = "refuse" if finding.verdict == REFUSED else "misread"
        _complain(
            site,
            f"the model is right ONNX, but ATC will {fate} its {op} node {node.name}: {reason}."
            f" The way out: {finding.way_out}.",
        )
    if (chip := current_target()) == HOST:
        return
    tables, settings = Tables(chip), context.current()
    for node in nodes:
        place = placement(node, tables, settings.precision_mode)
        if place.route in FATES and not node.is_folded:
            message = (
                f"the {node.op} node of this line {FATES[place.route]} {chip.name}: {place.reason}."
                f" The way out: {place.way_out}."
            )
            report_fallback(sites[node.name], message, settings)
