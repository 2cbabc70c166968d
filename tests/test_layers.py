"""The package's folders import only those below them."""

import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "jax_cann"
LAYERS = ["_base", "targets", "_core", "_ops", "_analysis", "onnx", "_cli"]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_point_down(layer):
    source = "".join(path.read_text() for path in (PACKAGE / layer).rglob("*.py"))
    imported = set(re.findall(r"^from jax_cann(?:\.| import )(\w+)", source, re.MULTILINE))
    assert source
    assert imported.isdisjoint(LAYERS[LAYERS.index(layer) + 1 :])
