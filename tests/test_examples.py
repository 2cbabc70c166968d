import re
import subprocess
import sys

import jax
import onnx
import pytest

from examples import (
    data_parallel,
    detector,
    pretrained,
    registration,
    set_abstraction,
    spatial_transformer,
)
from tests.export.flax_networks import evaluating
from tests.export.support import count


@pytest.mark.slow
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


@pytest.mark.slow
def test_registration_recovers_the_disparity(picture):
    # The disparity's own median is 39 pixels.
    assert registration.main(picture, steps=150, shrinks=(32, 16, 8)) < 4


@pytest.mark.slow
def test_the_classifier_is_as_accurate_in_onnxruntime(picture):
    in_jax, in_onnx = spatial_transformer.main(picture, steps=500)
    assert in_onnx == in_jax > 0.8
    assert [node.op_type for node in onnx.load(picture.with_suffix(".onnx")).graph.node].count(
        "GridSample"
    ) == 1


def test_set_abstraction_learns_the_parts(picture):
    assert min(set_abstraction.SIZES) < 128
    in_jax, in_onnx = set_abstraction.main(picture, steps=200)
    assert in_onnx == pytest.approx(in_jax, abs=1e-3)
    assert in_jax > 0.7


def test_the_detector_finds_the_digits_in_onnxruntime_too(picture):
    in_jax, in_onnx = detector.main(picture, steps=200)
    assert in_onnx == in_jax > 0.3
    assert count(onnx.load(picture.with_suffix(".onnx")))["NonMaxSuppression"] == 1


@pytest.fixture
def classify(tmp_path):
    """With random weights, so that it needs no network. Returns the nodes."""

    def run(build):
        labels = {str(index): f"class {index}" for index in range(pretrained.CLASSES)}
        with jax.numpy_rank_promotion("allow"):
            difference = pretrained.classify(evaluating(build), labels, tmp_path / "model.onnx")
        assert difference < pretrained.TOLERANCE
        return count(onnx.load(tmp_path / "model.onnx"))

    return run


@pytest.mark.slow
def test_resnet18_is_a_graph_as_pytorch_writes_it(classify):
    nodes = classify(pretrained.ResNet18)
    assert (nodes["Conv"], nodes["Transpose"], nodes.total()) == (20, 1, 50)


def test_the_transformer_has_whole_layer_norms_and_softmaxes(classify):
    nodes = classify(lambda rngs: pretrained.VisionTransformer(rngs, width=128, depth=1))
    assert (nodes["LayerNormalization"], nodes["Softmax"], nodes["ReduceMean"]) == (3, 1, 0)


def test_pytorch_s_weights_load_into_the_same_resnet(torch):
    from benchmarks.export import twins

    theirs, ours, x = twins(1)
    with jax.numpy_rank_promotion("allow"):
        logits = jax.jit(pretrained.ResNet18.__call__)(ours, x.permute(0, 2, 3, 1).numpy())
    assert logits == pytest.approx(theirs(x).detach().numpy(), abs=1e-3)
