"""Folders import and include only those below them."""

import re
from pathlib import Path

import pytest

from jax_cann._core import library

PACKAGE = Path(__file__).parents[1] / "jax_cann"
LAYERS = ["_base", "targets", "_core", "_ops", "_analysis", "onnx", "_cli"]
SAMPLING = PACKAGE.parent / "cpp/ops/grid_sample"
KERNEL_LAYERS = ["geometry", "kernels", "schedule", "dispatch"]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_point_down(layer):
    source = "".join(path.read_text() for path in (PACKAGE / layer).rglob("*.py"))
    imported = set(re.findall(r"^from jax_cann(?:\.| import )(\w+)", source, re.MULTILINE))
    assert source
    assert imported.isdisjoint(LAYERS[LAYERS.index(layer) + 1 :])


@pytest.mark.parametrize("layer", KERNEL_LAYERS[:-1])
def test_includes_point_down(layer):
    source = "".join(path.read_text() for path in (SAMPLING / layer).rglob("*.*"))
    included = set(re.findall(r'^#include "ops/grid_sample/(\w+)/', source, re.MULTILINE))
    assert layer in included
    assert included.isdisjoint(KERNEL_LAYERS[KERNEL_LAYERS.index(layer) + 1 :])


def test_the_manual_lists_the_paths_in_order():
    text = (PACKAGE.parent / "docs/architecture.md").read_text()
    table = text[text.index("| path |") : text.index("| term |")]
    assert re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE) == library.extension.path_names()
