"""Whether each node parses, and where it runs."""

import numpy as np
import onnx
import pytest

import jax_cann
from jax_cann.onnx import check, export
from tests.check.models import CHIP, NORM, by_name, installation, kernel, model
from tests.support import normal, uniform

AS_IT_IS = {"precision_mode": "must_keep_origin_dtype"}


def test_each_node_has_a_verdict_with_its_reason_source_and_way_out():
    graph = """(int32[4] x) => (int64[1] y) {
        [fine] a = Neg(x)
        [rest] b = Mod(a, x)
        [best] y = ArgMax<select_last_index = 1>(b)
    }"""
    report = check(model(graph), CHIP, **AS_IT_IS)
    assert [node.parser for node in report.nodes] == ["ok", "misread", "refused"]
    rest = by_name(report)["rest"]
    assert "fmod=0" in rest.reason
    assert "fmod=1" in rest.way_out
    assert rest.source == "ops-math/math/mod/framework/mod_onnx_plugin.cpp:26"
    assert not report.ok
    assert "1 node refused, 1 node misread" in str(report).splitlines()[0]


def test_a_new_opset_is_one_problem_and_the_rest_is_still_said():
    report = check(model(NORM, opset=20), CHIP, inputs=[[[1.0, 2.0, 300.0]]])
    assert {(n.parser, n.way_out) for n in report.nodes} == {("refused", "export at opset 18")}
    assert str(report).count("export at opset 18") == 1
    assert by_name(report)["square"].operators == ("Mul",)
    assert report.keep_dtype == ["square", "root"]


BRANCHES = """(bool c, float[2] x) => (float[2] y) {
    y = If(c) <
        then_branch = t () => (float[2] a) { b = Mul(x, x)  a = Mod<fmod = 1>(b, b) },
        else_branch = e () => (float[2] d) { s = Shape<start = 1>(x)  d = Neg(x) }
    >
}"""


def test_subgraphs_count_and_nameless_nodes_get_atc_s_names():
    report = check(model(BRANCHES), CHIP, **AS_IT_IS)
    assert [(n.name, n.parser) for n in report.nodes] == [
        ("If_0", "ok"),
        ("Mul_1", "ok"),
        ("Mod_2", "ok"),
        ("Shape_3", "misread"),
        ("Neg_4", "ok"),
    ]


def test_a_local_function_is_refused_and_its_nodes_are_checked():
    graph = """(int32[2] x) => (int32[2] y) { [call] y = mine.Rest(x) }
    <domain: "mine", opset_import: ["": 18]> Rest (a) => (b) { b = Mod(a, a) }"""
    report = check(model(graph, mine=1), CHIP, **AS_IT_IS)
    assert [(n.op, n.parser) for n in report.nodes] == [("Rest", "refused"), ("Mod", "misread")]
    assert "inline_local_functions" in report.nodes[0].way_out


def test_a_model_that_cannot_run_still_gets_parsers_routes_and_a_command():
    graph = "(float[2] x) => (float[2] y) { [own] a = mine.Odd(x)  [last] y = Neg(a) }"
    report = check(model(graph, mine=1), CHIP)
    assert [(n.parser, n.route) for n in report.nodes] == [
        ("refused", "unknown"),
        ("ok", "ai_core"),
    ]
    assert (report.ok, report.precision.holds) == (False, None)
    assert "Odd" in report.precision.problem
    assert "--input_shape=x:2" in report.atc


def test_the_public_sources_never_show_that_a_kernel_is_absent():
    graph = "(double[2] x) => (double[2] y) { a = Erf(x)  b = Round(a)  y = Mul(b, b) }"
    for chip in jax_cann.targets.names():
        assert "none" not in {node.route for node in check(model(graph), chip, **AS_IT_IS).nodes}
    report = check(model(NORM), "ascend310b", **AS_IT_IS)
    assert {node.route for node in report.nodes} == {"unknown"}
    assert "--cann-home" in str(report)
    assert report.ok


def test_a_large_pool_falls_onto_the_ai_cpu_but_for_the_newest_chips():
    graph = """(float[1, 1, 32, 32] x) => (float[1, 1, 17, 17] y) {
        y = MaxPool<kernel_shape = [16, 16]>(x)
    }"""
    routes = [check(model(graph), c, **AS_IT_IS).nodes[0].route for c in (CHIP, "ascend950")]
    assert routes == ["ai_cpu", "ai_core"]


@pytest.mark.parametrize("by", ["argument", "environment"])
def test_installed_tables_settle_the_routes(tmp_path, monkeypatch, by):
    ai_core = {"Relu": kernel(), "Mul": kernel("int32")}
    home = installation(tmp_path / "[cann]", ai_core, ai_cpu=["Mul", "Sqrt"], chip="ascend310b")
    if by == "environment":
        monkeypatch.setenv("ASCEND_HOME_PATH", str(home))
    given = {"cann_home": home} if by == "argument" else {}
    report = check(model(NORM), "Ascend310B4", **given, **AS_IT_IS)
    assert [node.route for node in report.nodes] == ["ai_core", "ai_cpu", "ai_cpu", "none"]
    assert "takes int32, and not float32" in by_name(report)["square"].route_reason
    assert report.tables == str(home)


def test_a_newer_table_beats_the_legacy_one(tmp_path):
    installation(tmp_path, {"Relu": kernel("int8"), "Neg": kernel()}, part="legacy")
    installation(tmp_path, {"Relu": kernel()}, part="cv")
    nodes = by_name(check(model(NORM), CHIP, cann_home=tmp_path, **AS_IT_IS))
    assert (nodes["shift"].route, nodes["last"].route) == ("ai_core", "ai_core")


def test_an_installation_without_the_chip(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="has no tables for ascend910b"):
        check(model(NORM), CHIP, cann_home=tmp_path)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    report = check(model(NORM), CHIP, **AS_IT_IS)
    assert (report.tables, "ASCEND_HOME_PATH" in report.notes[0]) == ("public", True)


@pytest.mark.parametrize("table", [[1], {"Relu": 3}, {"Relu": {"input0": {"dtype": 1}}}])
def test_a_damaged_table_is_named(tmp_path, table):
    with pytest.raises(ValueError, match=r"ops-info-math\.json"):
        check(model(NORM), CHIP, cann_home=installation(tmp_path, table), **AS_IT_IS)


@pytest.mark.parametrize("sizes", [(5, 7), (3, 5, 7)], ids=["2d", "3d"])
def test_atc_s_own_nodes_are_routed_and_simulated(sizes):
    is_last = len(sizes) == 2
    x = normal(0, (1, *sizes, 2) if is_last else (1, 2, *sizes))
    grid = uniform(1, (1, *sizes, len(sizes)))
    sample = lambda x, grid: jax_cann.grid_sample(x, grid, channel_last=is_last)  # noqa: E731
    exported = export(sample, x, grid, dialect="atc")
    report = check(exported, CHIP, inputs=(x, grid))
    assert report.ok
    assert {n.route for n in report.nodes if n.op.startswith("GridSample")} == {"ai_core"}
    # The 910b has GridSampler3D in float32 only.
    assert (report.precision.outputs[0].error > 0) == is_last


def test_the_model_that_is_passed_stays_as_it_was():
    given = model(BRANCHES)
    given.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2000), "weights"))
    before = given.SerializeToString()
    check(given, CHIP)
    assert given.SerializeToString() == before
