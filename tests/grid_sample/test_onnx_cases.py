"""The GridSample cases that the installed onnx package defines."""

import importlib

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node

import jax_cann
from tests.support import assert_close

# Importing the module runs its generators. `collect_testcases` would run every operator's.
importlib.import_module("onnx.backend.test.case.node.gridsample")
CASES = [case for case in node._NodeTestCases if case.model.graph.node[0].op_type == "GridSample"]
MODES = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}


def test_the_cases_were_found():
    assert len(CASES) >= 18


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, backend):
    attributes = {"mode": b"linear", "padding_mode": b"zeros", "align_corners": 0}
    for attribute in case.model.graph.node[0].attribute:
        attributes[attribute.name] = onnx.helper.get_attribute_value(attribute)
    (x, grid), (expected,) = case.data_sets[0]
    y = jax_cann.grid_sample(
        x,
        grid,
        MODES[attributes["mode"].decode()],
        attributes["padding_mode"].decode(),
        attributes["align_corners"],
        lowering=backend,
    )
    assert_close(y, np.asarray(expected))
