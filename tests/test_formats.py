"""What earlier releases stored still opens. The samples in data/ are never regenerated."""

import json
import re
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks import report
from tests.support import assert_close

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize(
    ("name", "custom_calls"),
    [("program_v1", 10), ("program_0.2.0", 5), ("program_0.2.1", 2), ("program_0.3.0", 10)],
)
def test_saved_programs_with_every_custom_call(name, custom_calls):
    """The values and gradients of each operator. The .npz holds its arguments, and the results of
    the pure-JAX lowering."""
    program = jax.export.deserialize(bytearray((DATA / f"{name}.jaxexport").read_bytes()))
    with np.load(DATA / f"{name}.npz") as stored:
        arrays = [stored[name] for name in stored.files]
    count = len(program.in_avals)
    assert_close(program.call(*arrays[:count]), arrays[count:])
    assert len(set(re.findall(r"@(jax_cann_\w+)", program.mlir_module()))) == custom_calls


def test_benchmark_results():
    results = json.loads((DATA / "benchmark_v1.json").read_text())
    text = report.to_text(results, costs=True)
    assert "| rife_warp " in text
    assert "malloc system" in text
