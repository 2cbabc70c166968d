"""The GridSample cases that the installed onnx package defines."""

import pytest

import jax_cann
from tests.onnx_nodes import backend_cases
from tests.support import assert_close

CASES = backend_cases("GridSample")
MODES = {b"linear": "bilinear", b"cubic": "bicubic", b"nearest": "nearest"}


def test_the_cases_were_found():
    assert len(CASES) >= 18


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_case(case, backend):
    _, inputs, expected, attributes = case
    y = jax_cann.grid_sample(
        *inputs,
        MODES[attributes.get("mode", b"linear")],
        attributes.get("padding_mode", b"zeros").decode(),
        attributes.get("align_corners", 0),
        lowering=backend,
    )
    assert_close(y, expected)
