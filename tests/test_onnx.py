"""Each model passes onnx.checker, runs in onnxruntime and is compared with JAX."""

import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from flax import nnx

import jax_cann
from jax_cann import extract_glimpse_v2, grid_sample, stack_group_points
from jax_cann.onnx import export
from tests.support import assert_close, assert_same_bits, normal, uniform

pytestmark = [
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.usefixtures("quick_compilation"),
]

X, GRID = normal(0, (2, 3, 5, 7)), uniform(1, (2, 4, 6, 2), 1.7)
VOLUME, POINTS = normal(0, (2, 3, 4, 5, 7)), uniform(1, (2, 2, 4, 6, 3), 1.3)
INDICES = np.random.default_rng(0).integers(-1, 6, (7, 4)).astype(np.int32)
CLOUDS = normal(0, (9, 3)), np.int32([4, -1, 8]), INDICES, np.int32([2, 1, 2])


def run(model, *arguments):
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {f"input_{i}": np.asarray(a) for i, a in enumerate(arguments)})


def check(function, *arguments, **options):
    """Returns the model. One with a dynamic batch is also run on a larger one."""
    model = export(function, *arguments, **options)
    batches = [arguments]
    if options.get("dynamic_batch"):
        batches.append(
            [np.concatenate([a, a[:1]]) if len(a) == len(arguments[0]) else a for a in arguments]
        )
    for batch in batches:
        actual, expected = run(model, *batch), jax.tree.leaves(function(*batch))
        assert [a.dtype for a in actual] == [e.dtype for e in expected]
        assert_close(actual, expected)
    assert {node.domain for node in model.graph.node} == {""}
    return model


def kinds(model):
    return [node.op_type for node in model.graph.node]


def attributes(node):
    return {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_is_one_node(mode, padding, align_corners):
    model = check(lambda x, grid: grid_sample(x, grid, mode, padding, align_corners), X, GRID)
    assert kinds(model) == ["GridSample"]
    assert attributes(model.graph.node[0]) == {
        "mode": mode.encode(),
        "padding_mode": padding.encode(),
        "align_corners": align_corners,
    }
    assert (model.opset_import[0].version, model.ir_version) == (18, 8)


def in_pixels(padding, align_corners):
    return lambda x, grid: grid_sample(
        x, 6 * grid, "bilinear", padding, align_corners, normalized=False
    )


def glimpse(x, offsets, *placement):
    return extract_glimpse_v2(x, (3, 2), offsets, *placement, noise="zero")


SAMPLERS = {
    "channels last": (functools.partial(grid_sample, channel_last=True), X, GRID),
    "only the result": (functools.partial(grid_sample, output_channel_last=True), X, GRID),
    "mixed": (grid_sample, X.astype(np.float16), GRID),
    "half": (grid_sample, X.astype(np.float16), GRID.astype(np.float16)),
    "pixels": (in_pixels("reflection", True), X, GRID),
    "pixels in one row": (in_pixels("zeros", True), X[:, :, :1], GRID / 4),
    "vmap": (
        lambda grids, x: jax.vmap(grid_sample, (None, 0))(x, grids),
        np.stack([GRID, -GRID, GRID / 2]),
        X,
    ),
    "affine": (
        lambda x, t: grid_sample(x, jax_cann.affine_grid(t, x.shape)),
        X,
        normal(2, (2, 2, 3)),
    ),
}
OTHERS = {
    "affine in 3-D": (
        lambda t: jax_cann.affine_grid(t, (2, 3, 4), True),
        normal(2, (2, 3, 4), "float16"),
    ),
    "glimpse": (glimpse, X, np.float32([[0.9, -0.3], [np.nan, 0]])),
    "glimpse in pixels": (
        lambda x, o: glimpse(x, o, False, False),
        X.astype(np.float16),
        np.int32([[1, -1], [0, 4]]),
    ),
    "group": (stack_group_points, *CLOUDS),
    "group with no clouds": (lambda f: stack_group_points(f, [], INDICES, []), CLOUDS[0]),
    "group under vmap": (
        jax.vmap(stack_group_points, (0, None, None, None)),
        normal(0, (2, 9, 3)),
        *CLOUDS[1:],
    ),
    "ger": (jax_cann.ger, normal(0, 3), normal(1, 4)),
    "repeated outputs": (lambda x: (x, {"a": x + 1, "b": x}), jnp.ones(3)),
}


@pytest.mark.parametrize("dynamic_batch", [False, True])
@pytest.mark.parametrize("name", SAMPLERS | OTHERS)
def test_functions(name, dynamic_batch):
    model = check(*(SAMPLERS | OTHERS)[name], dynamic_batch=dynamic_batch)
    assert kinds(model).count("GridSample") == (name in SAMPLERS)


def test_glimpses_land_on_the_same_pixels():
    offsets = np.repeat(np.arange(-150, 151, dtype=np.float32)[:, None] / np.float32(100), 2, 1)
    check(glimpse, np.tile(normal(0, (1, 10, 28, 1)), (len(offsets), 1, 1, 1)), offsets)


def test_a_volume_raises_the_opset_and_warns():
    with pytest.warns(UserWarning, match="3-D grid_sample needs opset 20") as caught:
        model = check(grid_sample, VOLUME, POINTS)
    assert caught[0].filename == __file__
    assert (model.opset_import[0].version, attributes(model.graph.node[0])["mode"]) == (
        20,
        b"linear",
    )


class Model(nnx.Module):
    def __init__(self, rngs):
        self.conv, self.norm = nnx.Conv(7, 4, (3, 3), rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
        self.locate, self.rngs, self.deterministic = nnx.Linear(4, 6, rngs=rngs), rngs, False

    def __call__(self, x):
        features = nnx.max_pool(
            nnx.relu(self.norm(self.conv(x))), window_shape=(2, 2), strides=(1, 1)
        )
        theta = self.locate(jnp.mean(features, (1, 2))).reshape(-1, 2, 3)
        y = grid_sample(
            x, jax_cann.affine_grid(theta, x.shape, channel_last=True), channel_last=True
        )
        y = jax_cann.dropout(y, 0.5, self.rngs.dropout(), deterministic=self.deterministic)
        return jax.nn.log_softmax(jnp.mean(y, 1).max(1))


@jax.numpy_rank_promotion("allow")
@pytest.mark.parametrize("opset", [16, 17, 18])
def test_a_flax_model(opset):
    model = Model(nnx.Rngs(0))
    model.eval()
    exported = check(model, X, opset=opset, dynamic_batch=True)
    assert exported.opset_import[0].version == opset
    assert exported.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


@jax.numpy_rank_promotion("allow")
def test_a_model_among_the_arguments_becomes_weights_and_is_left_alone():
    model = Model(nnx.Rngs(0))
    with pytest.raises(ValueError, match="active dropout"):
        export(model, X)
    model.eval()
    count = int(model.rngs.default.count[...])
    exported = export(
        lambda m, scale, x: m(x) * scale, model, 2, jax.ShapeDtypeStruct(X.shape, X.dtype)
    )
    with pytest.raises(ValueError, match="pass the model as fn or in args"):
        export(lambda x: model(x), X)
    assert model.rngs.default.count[...] == count
    assert_close(run(exported, X), [2 * model(X)])


def test_jitted_functions_work_before_and_after():
    def function(x, grid):
        return jnp.mean(jnp.clip(grid_sample(x, grid), -1, 1), 1)

    warm, cold = jax.jit(function), jax.jit(lambda *arrays: function(*arrays))
    before = warm(X, GRID)
    check(lambda x, grid: warm(x, grid) + cold(x, grid), X, GRID)
    assert_same_bits([warm(X, GRID), cold(X, GRID)], [before, before])
    assert_close(*(jax.grad(lambda x, f=f: f(x, GRID).sum())(X) for f in (cold, function)))


def test_x64_is_left_as_it_was():
    with jax.enable_x64():
        check(grid_sample, X, GRID)
        check(jax_cann.ger, normal(0, 3, "float64"), normal(1, 4, "float64"))
    assert jnp.ones(1).dtype == np.float32


XYZ, KEY = np.ones((4, 3), np.float32), jax.random.key(0)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (
            lambda x: jax_cann.dropout(x, 0.5, KEY),
            [X],
            r"dropout.*deterministic=True.*test_onnx.py:\d",
        ),
        (lambda x: jax_cann.drop_out_v3(x, 0.5, 1), [X], "dropout.*deterministic=True"),
        (lambda x: extract_glimpse_v2(x, (2, 2), GRID[:, 0, 0]), [X], "random fill.*noise='zero'"),
        (lambda x: grid_sample(x, GRID, padding_mode="wrap"), [X], "wrap.*opposite edges"),
        (lambda x: grid_sample(x, POINTS, "bicubic"), [VOLUME], "bicubic in 3-D.*'bilinear'"),
        (grid_sample, [X.astype(jnp.bfloat16), GRID], "bfloat16.*float32 or float16"),
        (
            lambda p: jax_cann.stack_ball_query(p, [4], p, [4], 1.0, 2),
            [XYZ],
            "ball_query.*beforehand",
        ),
        (
            jax.jit(lambda p: jax_cann.stack_furthest_point_sample(p, [4], 2)),
            [XYZ],
            "furthest.*beforehand",
        ),
        (jax.grad(lambda x: grid_sample(x, GRID).sum()), [X], "derivative.*forward pass"),
        (lambda x: None, [X], "nothing to export"),
    ],
)
def test_refusals_give_the_way_out(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        export(function, *arguments)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"opset": 15}, ValueError, "opset must be from 16"),
        ({"opset": "18"}, TypeError, "opset must be an integer"),
        ({"target": "ascend9"}, ValueError, "unknown target"),
        ({"dynamic_batch": "yes"}, TypeError, "dynamic_batch must be True or False"),
    ],
)
def test_bad_options_name_the_cause(options, error, message):
    with pytest.raises(error, match=message):
        export(grid_sample, X, GRID, **options)


def test_a_target_warns_and_leaves_the_model_alone():
    def warp(x, grid):
        return grid_sample(x, grid, padding_mode="border")

    with pytest.warns(jax_cann.TargetFallbackWarning, match="slow AI CPU of ascend310p") as caught:
        export(warp, X, GRID, target="Ascend310P3")
    assert [(w.filename, w.lineno) for w in caught] == [
        (__file__, warp.__code__.co_firstlineno + 1)
    ]
    with jax_cann.use_target("ascend910b", precision_mode="force_fp16", strict=True):
        assert kinds(export(warp, X, GRID)) == ["GridSample"]
        with pytest.raises(jax_cann.UnsupportedOnTargetError):
            export(warp, X, GRID, target="ascend310b")


def test_a_wrong_conversion_warns(monkeypatch):
    from jax_cann.onnx import _nodes

    right = _nodes.CONVERTERS["cann_ger"]
    monkeypatch.setitem(
        _nodes.CONVERTERS, "cann_ger", lambda graph, *rest: graph.node("Neg", right(graph, *rest))
    )
    with pytest.warns(UserWarning, match="100% of the exported model's output_0 differs"):
        export(jax_cann.ger, np.float32([1, 2]), np.float32([3, 4]))


def test_the_extra_is_optional():
    script = "import sys; sys.modules['jax2onnx'] = sys.modules['onnx'] = None\n"
    script += "import jax_cann; jax_cann.onnx.export(abs, 1.0)"
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "needs jax2onnx: in jax-cann's folder, run pip install '.[onnx]'" in stderr


def test_a_flax_that_does_not_import_names_the_fix():
    script = "import sys; sys.modules['flax'] = None\n"
    script += "import jax_cann; jax_cann.onnx.export(abs, 1.0)"
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "pip install '.[onnx]' picks versions that do" in stderr
