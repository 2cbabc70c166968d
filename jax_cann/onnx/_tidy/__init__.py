"""Turns the rules' nodes into the graph that an engineer would have written."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes
from onnxscript import optimizer, rewriter

from jax_cann.onnx._tidy import activations, layers, patterns


def _may_fold(node: ir.Node) -> bool | None:
    """An output has to come from a node, and the optimizer logs each node of several results that
    it meets. None leaves the others to it."""
    return False if len(node.outputs) > 1 or node.outputs[0].is_graph_output() else None


def tidy(model: ir.Model, opset: int) -> None:
    """ONNX Script's default rules are left out, since some are inexact: they drop `x + 1e-9`."""
    remove_unused = passes.RemoveUnusedNodesPass()
    remove_unused(model)
    with np.errstate(all="ignore"):
        optimizer.fold_constants(model, should_fold=_may_fold)
    remove_unused(model)
    # A pass meets each node after those that feed it, so a pattern may build on fused nodes.
    norms = layers.LAYER_NORMS if opset >= 17 else []
    for fusions in (activations.FUSIONS, layers.FUSIONS + norms, layers.LAST):
        rewriter.RewriteRuleSet(patterns.rules(fusions)).apply_to_model(model)
    ir.passes.Sequential(
        passes.IdentityEliminationPass(),
        remove_unused,
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.LiftSubgraphInitializersToMainGraphPass(),
        passes.DeduplicateHashedInitializersPass(),
    )(model)
