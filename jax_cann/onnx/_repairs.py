"""Mends what jax2onnx 0.17 gets wrong."""

from collections.abc import Sequence
from typing import Any

import jax.extend.core
import numpy as np
import onnx
import onnx_ir as ir
from jax2onnx.plugins.jax.core import jit as jit_plugin
from onnx_ir.passes.common import RemoveUnusedNodesPass


def use_public_jax_names() -> None:
    """The plugin for `jit` takes its classes from a private module, which lost them in JAX 0.12."""
    jit_plugin.jcore = jax.extend.core


def _move_axes_into_attribute(node: ir.Node) -> None:
    """Before opset 18, only ReduceSum takes its axes as an input."""
    if not node.op_type.startswith("Reduce") or node.op_type == "ReduceSum" or len(node.inputs) < 2:
        return
    axes = node.inputs[1] and ir.convenience.get_const_tensor(node.inputs[1])
    if axes is not None:
        node.attributes["axes"] = ir.AttrInt64s("axes", axes.numpy().ravel().tolist())
        node.resize_inputs(1)


def _name_inputs_and_outputs(graph: ir.Graph, results: Sequence[Any]) -> None:
    """Each output gets a value of its own, in JAX's dtype."""
    for index, value in enumerate(graph.inputs):
        value.name = f"input_{index}"
    for index, (value, aval) in enumerate(zip(list(graph.outputs), results, strict=True)):
        dtype = ir.DataType.from_numpy(np.dtype(aval.dtype))
        is_taken = value.producer() is None or value in graph.outputs[:index]
        if is_taken or value.dtype != dtype:
            cast = ir.node("Cast", [value], {"to": int(dtype)})
            graph.append(cast)
            graph.outputs[index] = value = cast.outputs[0]
        value.name, value.dtype = f"output_{index}", dtype
        value.shape = ir.Shape(
            [size if isinstance(size, int) else str(size) for size in aval.shape]
        )


def finished(model: ir.Model, results: Sequence[Any]) -> onnx.ModelProto:
    """`results` are the avals of the function's results."""
    _name_inputs_and_outputs(model.graph, results)
    for node in model.graph.all_nodes():
        if model.opset_imports[""] < 18:
            _move_axes_into_attribute(node)
        # These go stale when jax2onnx moves transposes. ONNX can infer them.
        for value in node.outputs:
            if not value.is_graph_output():
                value.type = value.shape = None
    RemoveUnusedNodesPass()(model)
    proto = ir.to_proto(model)
    # Older converters refuse a newer file format than they know.
    proto.ir_version = onnx.helper.find_min_ir_version_for(proto.opset_import, ignore_unknown=True)
    return proto
