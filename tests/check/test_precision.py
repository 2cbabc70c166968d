"""The float16 simulation, and the search for nodes to keep."""

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

from jax_cann.onnx import check
from jax_cann.onnx._check import search
from tests.check.models import CHIP, LARGE, NORM, installation, kernel, model
from tests.support import normal


def half(values):
    return values.astype(np.float16).astype(np.float32)


def test_inputs_weights_and_results_are_rounded_as_numpy_rounds_them():
    x, w = normal(0, (40, 50)), normal(1, (40, 50))
    graph = "(float[40, 50] x) => (float[40, 50] y) { a = Mul(x, w)  y = Sub(a, x) }"
    given = model(graph)
    given.graph.initializer.append(from_array(w, "w"))
    exact, rounded = x * w - x, half(half(half(x) * half(w)) - half(x))
    report = check(given, CHIP, inputs={"x": x})
    (output,) = report.precision.outputs
    assert output.error == pytest.approx(abs(rounded - exact).max() / abs(exact).max())
    assert (report.ok, report.precision.inputs, output.first_wrong) == (True, "given", None)
    assert not check(given, CHIP, inputs={"x": x}, tolerance=0.9 * output.error).ok


def test_an_overflow_is_found_and_mended_by_the_fewest_nodes(tmp_path):
    report = check(model(NORM), CHIP, inputs=[LARGE], keep_dtype=tmp_path / "keep.cfg")
    (output,) = report.precision.outputs
    assert (report.ok, output.error, output.first_wrong) == (False, np.inf, "square")
    assert (report.keep_dtype, report.precision.error_when_kept) == (["square", "root"], 0)
    assert (tmp_path / "keep.cfg").read_text() == "square\nroot\n"
    assert report.atc.endswith(f"--keep_dtype={tmp_path}/keep.cfg")
    assert check(model(NORM), CHIP, inputs=[LARGE], precision_mode="MUST_KEEP_ORIGIN_DTYPE").ok


def test_an_attention_mask_fails_on_seeded_inputs_too():
    """As in BERT: 0 times the lowest float, which is -inf in float16."""
    graph = """(int64[N, L] attention_mask, float[N, L] x) => (float[N, L] y)
    <float one = {1}, float lowest = {-3.4e38}> {
        m = Cast<to = 1>(attention_mask)
        hidden = Sub(one, m)
        [bias] bias = Mul(hidden, lowest)
        scores = Add(x, bias)
        y = Softmax(scores)
    }"""
    report = check(model(graph), CHIP)
    assert (report.precision.inputs, report.input_shapes["x"]) == ("seeded", (1, 64))
    assert (report.precision.outputs[0].first_wrong, report.keep_dtype) == ("bias", ["bias"])
    assert "on seeded inputs" in str(report)


def test_the_first_wrong_node_is_one_whose_error_reaches_that_output():
    graph = """(float[1, 3] x) => (float[1, 3] y, float[1, 3] z) {
        [harmless] a = Mul(x, x)
        b = Tanh(a)
        z = Neg(b)
        [harmful] c = Mul(x, x)
        y = Add(b, c)
    }"""
    outputs = check(model(graph), CHIP, inputs=[LARGE]).precision.outputs
    assert [(o.name, o.first_wrong) for o in outputs] == [("y", "harmful"), ("z", None)]


def test_what_the_converter_folds_is_not_rounded_on_the_way():
    graph = """(float[1, 3] x) => (float[1, 3] y) <float c = {300}> {
        a = Mul(c, c)  b = Sqrt(a)  y = Add(x, b)
    }"""
    assert check(model(graph), CHIP, inputs=[LARGE]).ok


def test_a_subgraph_is_rounded_and_cannot_be_kept():
    graph = """(bool c, float[1, 3] x) => (float[1, 3] y) {
        [choice] y = If(c) <
            then_branch = t () => (float[1, 3] a) { a = Mul(x, x) },
            else_branch = e () => (float[1, 3] b) { b = Neg(x) }
        >
    }"""
    assert check(model(graph), CHIP, inputs=[False, LARGE]).ok
    report = check(model(graph), CHIP, inputs=[True, LARGE])
    assert (report.precision.outputs[0].first_wrong, report.keep_dtype) == ("choice", [])
    assert "must_keep_origin_dtype" in str(report)


@pytest.mark.parametrize(
    ("relu", "mul", "holds"),
    [("true", None, False), ("false", None, True), ("true", "false", True), (None, "true", False)],
)
def test_mixed_precision_follows_the_flags_and_else_the_producer(tmp_path, relu, mul, holds):
    home = installation(tmp_path, {"Relu": kernel(reduce=relu), "Mul": kernel(reduce=mul)})
    graph = "(float[1, 3] x) => (float[1, 3] y) { a = Relu(x)  y = Mul(a, a) }"
    mixed = {"precision_mode": "allow_mix_precision", "cann_home": home}
    assert check(model(graph), CHIP, inputs=[LARGE], **mixed).ok == holds


def test_mixed_precision_says_when_it_borrows_flags():
    def notes(chip):
        given = model("(float[2, 2] x) => (float[2, 2] y) { y = Gemm(x, x) }")
        return " ".join(check(given, chip, precision_mode="allow_mix_precision").notes)

    assert "another chip's flag" in notes("ascend310b")
    assert "another chip's flag" not in notes(CHIP)


def test_only_what_has_a_kernel_in_a_dtype_runs_in_it(tmp_path):
    def checked(dtypes):
        home = installation(tmp_path, {"Mul": kernel(dtypes), "Sqrt": kernel(dtypes)})
        return check(model(NORM), CHIP, inputs=[LARGE], cann_home=home)

    assert checked("float").ok
    report = checked("float16")
    assert (report.ok, report.keep_dtype) == (False, [])


@pytest.mark.parametrize("name", ["two\nlines", " padded", "OpType::Add"])
def test_a_name_that_atc_s_file_cannot_hold_is_never_written(tmp_path, name):
    given = model(NORM)
    given.graph.node[1].name = name
    assert check(given, CHIP, inputs=[LARGE], keep_dtype=tmp_path / "keep").keep_dtype == []
    assert (tmp_path / "keep").read_text() == ""


def test_nodes_of_one_name_are_kept_together():
    given = model(NORM)
    given.graph.node[2].name = "square"
    assert check(given, CHIP, inputs=[LARGE]).keep_dtype == ["square"]


def test_indices_and_shapes_that_change_are_errors():
    graph = """(float[2] x) => (int64[1] best, int64[1, K] places) <float limit = {2048}> {
        best = ArgMax(x)  above = Greater(x, limit)  places = NonZero(above)
    }"""
    report = check(model(graph), CHIP, inputs=[[2048.0, 2049.0]])
    assert [output.error for output in report.precision.outputs] == [1, np.inf]
    assert report.precision.error_when_kept == 0


def test_inputs_that_give_nan_in_float32_prove_nothing():
    report = check(model("(float[9] x) => (float[9] y) { y = Log(x) }"), CHIP)
    assert (report.ok, report.precision.holds) == (False, None)
    assert "NaN even in float32" in report.precision.problem


def test_seeded_integers_stay_within_their_embedding():
    given = model("(int64[1, 500] ids) => (float[1, 500, 300] y) { y = Gather(table, ids) }")
    table = np.ones((7, 300), np.float32)
    table[6] = 1e5
    given.graph.initializer.append(from_array(table, "table"))
    assert check(given, CHIP).precision.outputs[0].error == np.inf


def test_an_old_opset_and_the_runtime_s_own_nodes_are_simulated():
    assert check(model(NORM, opset=9), CHIP, inputs=[LARGE]).keep_dtype == ["square", "root"]
    graph = "(float[1, 3] x) => (float[1, 3] y) { a = ms.Gelu(x)  b = Mul(a, a)  y = Sqrt(b) }"
    given = model(graph)
    given.graph.node[0].domain = "com.microsoft"
    given.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    assert check(given, CHIP, inputs=[LARGE]).keep_dtype == ["Mul_1", "Sqrt_2"]


def test_the_search_needs_few_runs_and_stops_in_time(monkeypatch):
    names, needed, runs = list(map(str, range(1000))), {"3", "500", "501"}, []

    def holds(kept):
        runs.append(kept)
        return needed <= kept

    assert search.fewest(names, holds) == (["3", "500", "501"], True)
    assert len(runs) < 60
    monkeypatch.setattr(search, "_LONGEST_SECONDS", -1)
    assert search.fewest(names, holds) == (names, False)
