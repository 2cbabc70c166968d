"""ONNX's own operators as references: in onnxruntime, and as the cases that onnx ships."""

import importlib

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case import node


def in_onnxruntime(op, *arrays, opset=19, **attributes):
    feeds = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
    inputs = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        for name, array in feeds.items()
    ]
    nodes = [onnx.helper.make_node(op, list(feeds), ["y"], **attributes)]
    graph = onnx.helper.make_graph(nodes, op, inputs, [onnx.ValueInfoProto(name="y")])
    opsets = [onnx.helper.make_opsetid("", opset)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


def backend_cases(op, module=None):
    """As (name, inputs, expected, attributes)."""
    # Importing the module runs its generators. `collect_testcases` would run every operator's.
    importlib.import_module(f"onnx.backend.test.case.node.{module or op.lower()}")
    return [
        (
            case.name,
            list(map(np.asarray, case.data_sets[0][0])),
            np.asarray(case.data_sets[0][1][0]),
            {a.name: onnx.helper.get_attribute_value(a) for a in first.attribute},
        )
        for case in node._NodeTestCases
        if (first := case.model.graph.node[0]).op_type == op
    ]
