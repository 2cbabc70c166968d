import re
import subprocess
import sys

import jax
import onnx
import pytest

from examples import data_parallel, registration, set_abstraction, spatial_transformer


def test_two_processes_train_as_one_does():
    printed = subprocess.check_output(
        [sys.executable, data_parallel.__file__], text=True, timeout=120
    )
    first, last = map(float, re.search(r"on 2 processes: (\S+) -> (\S+)", printed).groups())
    alone = data_parallel.train(*data_parallel.batch())
    assert [first, last] == pytest.approx([alone[0], alone[-1]], rel=1e-3)
    assert last < first / 100


@pytest.fixture
def picture(tmp_path):
    with jax.numpy_rank_promotion("allow"):
        yield tmp_path / "picture.png"
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


def test_registration_recovers_the_disparity(picture):
    # The disparity's own median is 39 pixels.
    assert registration.main(picture, steps=150, shrinks=(32, 16, 8)) < 4


def test_the_classifier_is_as_accurate_in_onnxruntime(picture):
    in_jax, in_onnx = spatial_transformer.main(picture, steps=500)
    assert in_onnx == in_jax > 0.8
    assert [node.op_type for node in onnx.load(picture.with_suffix(".onnx")).graph.node].count(
        "GridSample"
    ) == 1


def test_set_abstraction_learns_the_parts(picture):
    assert min(set_abstraction.SIZES) < 128
    assert set_abstraction.main(picture, steps=200) > 0.85
