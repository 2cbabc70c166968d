"""What ATC's parsers take, its own dialect, and what a target is told."""

import functools

import jax
import numpy as np
import onnx
import pytest

import jax_cann
from jax_cann import grid_sample
from jax_cann.onnx import export
from jax_cann.onnx._atc.nodes import flattened, nodes_of
from jax_cann.onnx._atc.parsers import findings
from jax_cann.onnx._convert import RULES
from tests.export.support import attributes, kinds
from tests.support import normal, uniform

X, GRID = normal(0, (2, 3, 5, 7)), uniform(1, (2, 4, 6, 2), 1.7)


def verdicts(op, inputs=1, outputs=1, opset=18, **given):
    node = onnx.helper.make_node(op, ["x"] * inputs, ["y"] * outputs, **given)
    branch = onnx.helper.make_graph([node], "branch", [], [])
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("If", [], [], then_branch=branch)], "g", [], []
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
    return [found.verdict for own, found in findings(flattened(nodes_of(model))) if own.op == op]


@pytest.mark.parametrize(
    ("op", "good", "change", "verdict"),
    [
        ("Relu", {}, {"opset": 19}, "refused"),
        ("ReduceL2", {"opset": 17}, {"opset": 18}, "refused"),
        ("ArgMax", {}, {"select_last_index": 1}, "refused"),
        ("AveragePool", {"kernel_shape": [2]}, {"auto_pad": "SAME_LOWER"}, "misread"),
        (
            "AveragePool",
            {"kernel_shape": [2], "auto_pad": "SAME_UPPER"},
            {"kernel_shape": [2] * 3},
            "misread",
        ),
        ("Conv", {"pads": [0, 0]}, {"pads": None}, "refused"),
        ("Conv", {"strides": [1] * 3}, {"auto_pad": "SAME_UPPER"}, "refused"),
        ("ConvTranspose", {"kernel_shape": [2]}, {"kernel_shape": None}, "refused"),
        ("ConvTranspose", {"kernel_shape": [2]}, {"output_shape": [4]}, "misread"),
        ("GatherND", {"batch_dims": 0}, {"batch_dims": 1}, "refused"),
        ("GridSample", {"mode": "nearest", "padding_mode": "zeros"}, {"mode": None}, "misread"),
        ("GridSampleV2", {"channel_last": 1, "scheduler_mode": 1}, {"channel_last": 0}, "refused"),
        ("MaxPool", {"kernel_shape": [2]}, {"outputs": 2}, "refused"),
        ("MaxPool", {"kernel_shape": [2], "dilations": [1]}, {"dilations": [2]}, "misread"),
        ("MaxPool", {"kernel_shape": [2]}, {"auto_pad": "SAME_LOWER"}, "misread"),
        ("MaxPool", {"kernel_shape": [16, 16]}, {"pads": [1] * 4}, "misread"),
        ("Mod", {"fmod": 1}, {"fmod": None}, "misread"),
        ("Pad", {"inputs": 3}, {"inputs": 4}, "refused"),
        ("ReduceSumSquare", {}, {"inputs": 2}, "refused"),
        (
            "Resize",
            {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
            {"nearest_mode": None},
            "misread",
        ),
        ("Resize", {"mode": "cubic"}, {"cubic_coeff_a": -0.5}, "misread"),
        ("Resize", {"mode": "linear"}, {"antialias": 1}, "misread"),
        ("RoiAlign", {}, {"mode": "max"}, "misread"),
        ("ScatterElements", {"reduction": "add"}, {"reduction": "max"}, "refused"),
        ("ScatterND", {}, {"reduction": "add"}, "misread"),
        ("Shape", {}, {"end": 1}, "misread"),
    ],
)
def test_the_table(op, good, change, verdict):
    assert (verdicts(op, **good), verdicts(op, **good | change)) == ([], [verdict])


def test_a_node_that_atc_would_misread_warns_at_its_line(monkeypatch):
    monkeypatch.setitem(RULES, "rem", lambda graph, x, y: graph.map("Mod", x, y))
    with pytest.warns(UserWarning, match="ATC will misread its Mod node.*fmod=1") as caught:
        export(lambda x: jax.lax.rem(x, 3), np.arange(9))
    assert caught[0].filename == __file__


def test_the_dialect_writes_atc_s_own_nodes():
    def warp(x, grid):
        first = grid_sample(x, grid, "nearest", "border", True)
        last = functools.partial(grid_sample, channel_last=True, output_channel_last=False)
        return first, last(x, grid), last(x, -grid, scheduler_mode=0)

    model = export(warp, X, GRID, dialect="atc", opset=16)
    assert (model.opset_import[0].version, set(kinds(model))) == (16, {"GridSampleV2", "Neg"})
    first, *others = (attributes(node) for node in model.graph.node if node.op_type != "Neg")
    assert first == {
        "mode": b"nearest",
        "padding_mode": b"border",
        "align_corners": 1,
        "channel_last": 0,
        "scheduler_mode": 0,
    }
    assert [(each["channel_last"], each["scheduler_mode"]) for each in others] == [(1, 1), (1, 0)]


def test_a_volume_needs_no_higher_opset_in_the_dialect():
    model = export(grid_sample, X[:, None], uniform(2, (2, 2, 3, 4, 3)), dialect="atc")
    assert (model.opset_import[0].version, kinds(model)) == (18, ["GridSample3D"])
    assert attributes(model.graph.node[0])["mode"] == b"bilinear"


def test_the_dialect_is_verified_through_its_standard_twin(monkeypatch):
    right = RULES["cann_grid_sample"]
    monkeypatch.setitem(
        RULES, "cann_grid_sample", lambda g, x, grid, **p: right(g, x, g.map("Neg", grid), **p)
    )
    with pytest.raises(ValueError, match="differs from JAX"):
        export(grid_sample, X, GRID, dialect="atc")


def test_a_target_hears_of_the_nodes_in_the_file():
    def warp(x, grid):
        return grid_sample(x, grid, padding_mode="border")

    for dialect, cause in (
        ("onnx", "GridSampler2D.*dialect='atc'"),
        ("atc", "only bilinear with zeros"),
    ):
        with pytest.warns(jax_cann.TargetFallbackWarning, match=cause) as caught:
            export(warp, X, GRID, target="Ascend310P3", dialect=dialect)
        assert "slow AI CPU of ascend310p" in str(caught[0].message)
        assert [(w.filename, w.lineno) for w in caught] == [
            (__file__, warp.__code__.co_firstlineno + 1)
        ]
    with jax_cann.use_target("ascend910b", precision_mode="force_fp16", strict=True):
        assert kinds(export(warp, X, GRID)) == ["GridSample"]
        with pytest.raises(jax_cann.UnsupportedOnTargetError):
            export(warp, X, GRID, target="ascend310b")


def test_a_target_hears_of_standard_nodes_too():
    def square(x):
        return jax.numpy.floor(x) * x

    with jax.enable_x64(), pytest.warns(jax_cann.TargetFallbackWarning, match="not float64"):
        export(square, np.ones(3), target="ascend910b")
    assert kinds(export(square, X, target="ascend910b")) == ["Floor", "Mul"]


def test_operators_that_become_standard_nodes_need_no_kernel():
    def function(x, grid):
        glimpse = jax_cann.extract_glimpse_v2(x, (2, 2), grid[:, 0, 0], noise="zero")
        return jax_cann.ger(x[0, 0, 0], glimpse.ravel()), grid_sample(x, grid, padding_mode="wrap")

    with jax_cann.use_target("ascend310p", strict=True):
        assert "GridSampleV2" in kinds(export(function, X, GRID, dialect="atc"))


@pytest.mark.parametrize("dialect", ["onnx", "atc"])
def test_sampling_after_a_fused_node_or_from_an_earlier_trace(dialect):
    earlier = jax.make_jaxpr(functools.partial(grid_sample, channel_last=True))(X, GRID)

    def function(x, grid):
        return grid_sample(jax.nn.relu(x), grid), jax.core.eval_jaxpr(earlier.jaxpr, [], x, grid)

    model = export(function, X, GRID, dialect=dialect, target="ascend910b")
    assert sum(kind.startswith("GridSample") for kind in kinds(model)) == 2
