"""A model is untrusted, and so are its inputs."""

import os

import numpy as np
import onnx
import pytest

from jax_cann.onnx import check
from jax_cann.onnx._check import loading
from jax_cann.onnx._check import runner as running
from tests.check.models import CHIP, LARGE, NORM, model, saved


def with_external_data(folder, **entries):
    given = model("(float[2] x) => (float[2] y) { y = Mul(x, w) }")
    weight = given.graph.initializer.add(name="w", data_type=1, dims=[2], data_location="EXTERNAL")
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(given.SerializeToString())
    (folder / "weights").write_bytes(np.float32([1, 1, 1, 1e5]).tobytes())
    return folder / "model.onnx"


def test_external_data_is_read(tmp_path):
    assert check(with_external_data(tmp_path, location="weights", length=8), CHIP).ok
    assert not check(with_external_data(tmp_path, location="weights", offset=8), CHIP).ok


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_stays_in_the_model_s_folder(tmp_path, way):
    (outside := tmp_path / "outside").write_bytes(bytes(8))
    location = {"relative": "../outside", "absolute": outside, "link": "link"}[way]
    path = with_external_data(tmp_path / "model", location=location)
    (path.parent / "link").symlink_to(outside)
    with pytest.raises(ValueError, match="outside the model's folder"):
        check(path, CHIP)
    with pytest.raises(ValueError, match="pass the model's path"):
        check(onnx.load(path, load_external_data=False), CHIP)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "missing"}, "does not exist"),
        ({"location": "pipe"}, "is not a file"),
        ({"location": "weights", "offset": -1}, "no whole number"),
        ({"location": "weights", "offset": 17}, "past the end"),
        ({"location": "weights", "length": 2**70}, "past the end"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises((ValueError, OSError), match=message):
        check(with_external_data(tmp_path, **entries), CHIP)


def test_files_past_the_limit_are_refused_unread(tmp_path):
    path = with_external_data(tmp_path, location="weights")
    for file in (tmp_path / "weights", path):
        os.truncate(file, loading.MOST_BYTES + 1)
        with pytest.raises(ValueError, match="bytes, and the limit is"):
            check(path, CHIP)


def doubling(depth, last="Neg"):
    header = '<domain: "f", opset_import: ["": 18, "f": 1]>'
    functions = [
        f"{header} F{i} (a) => (c) {{ b = f.F{i + 1}(a)  c = f.F{i + 1}(b) }}" for i in range(depth)
    ]
    end = f"{header} F{depth} (a) => (b) {{ b = {last}(a) }}"
    return "\n".join(["(float[2] x) => (float[2] y) { y = f.F0(x) }", *functions, end])


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(float[100000, 100000] x) => (float[] y) { y = Neg(x) }", "elements, and the limit"),
        ("(float[1000, 1000000] x) => (float[] y) { y = Neg(x) }", "bytes, and the limit"),
        (
            "(float x) => (float[] y) <int64[2] s = {100000, 100000}> { a = Expand(x, s)"
            " y = ReduceSum(a) }",
            "'a' has 10,000,000,000 elements",
        ),
        (doubling(40), "nodes, and the limit"),
        (doubling(1, last="f.F0"), "call each other over 64 deep"),
    ],
    ids=["input", "seeded input", "intermediate", "calls", "recursion"],
)
def test_a_small_file_cannot_ask_for_much(graph, message):
    with pytest.raises(ValueError, match=message):
        check(model(graph, f=1), CHIP)


def test_a_run_that_does_not_end_is_cut_off(monkeypatch):
    graph = """(float x) => (float y) <int64 trips = {1000000000000}, bool go = {1}> {
        y = Loop(trips, go, x) <body = b (int64 i, bool c, float a) => (bool d, float e) {
            d = Identity(c)  e = Neg(a)
        }>
    }"""
    call = running.Runner.__call__

    def hurried(self, method, argument):
        monkeypatch.setattr(running, "LONGEST_STEP_SECONDS", 0.1 if method == "run" else 120)
        return call(self, method, argument)

    monkeypatch.setattr(running.Runner, "__call__", hurried)
    report = check(model(graph), CHIP)
    assert "took over 0.1 s" in report.precision.problem
    assert [node.parser for node in report.nodes] == ["refused", "ok", "ok"]


def test_damaged_files_give_a_report_or_a_plain_error(tmp_path, sample_seed):
    whole, rng = model(NORM).SerializeToString(), np.random.default_rng(sample_seed)
    path, outcomes = tmp_path / "damaged.onnx", set()
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256 if rng.random() < 0.5 else 20)
        path.write_bytes(damaged)
        try:
            report = check(path, CHIP)
            outcomes.add(bool(str(report) and report.to_json()))
        except ValueError as error:
            outcomes.add(type(error))
    assert outcomes == {True, ValueError}


@pytest.mark.parametrize(
    "inputs",
    [np.float64(LARGE), [np.int64(LARGE)], {"x": LARGE, "extra": 1}, "named.npz", "plain.npz"],
)
def test_inputs_as_people_have_them(tmp_path, monkeypatch, inputs):
    monkeypatch.chdir(tmp_path)
    np.savez("named.npz", x=LARGE)
    np.savez("plain.npz", LARGE)
    assert check(model(NORM), CHIP, inputs=inputs).precision.outputs[0].error == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"z": LARGE}}, r"takes the inputs \['x'\], but \['z'\]"),
        ({"inputs": [LARGE, LARGE]}, "but 2 are given"),
        ({"inputs": [[1.0, 2.0, 3.0]]}, r"must have shape \('N', 3\)"),
        ({"inputs": [[["a", "b", "c"]]]}, "must hold float32"),
        ({"inputs": "pickled.npz"}, "numpy.savez"),
        ({"inputs": "model.onnx"}, "numpy.savez"),
        ({"tolerance": -1}, "a share such as 0.01"),
        ({"tolerance": np.nan}, "a share such as 0.01"),
        ({"precision_mode": "fp16"}, "force_fp16"),
        ({"target": "host"}, "must be a chip"),
        ({"keep_dtype": "missing/keep"}, "a folder that exists"),
        ({"keep_dtype": "./model.onnx"}, "would overwrite"),
        ({"keep_dtype": "x.npz", "inputs": "x.npz"}, "would overwrite"),
    ],
)
def test_bad_arguments(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    np.savez("x.npz", x=LARGE)
    np.savez("pickled.npz", x=np.array([{}]))
    with pytest.raises(ValueError, match=message):
        check(saved(tmp_path), **{"target": CHIP} | options)


def test_integers_are_never_cut_to_fit():
    given = model("(int32[1] x) => (int32[1] y) { y = Neg(x) }")
    for value in (0.5, 2**40):
        with pytest.raises(ValueError, match="must hold int32"):
            check(given, CHIP, inputs=[[value]])
