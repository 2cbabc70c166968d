"""Arguments, refusals, and what an export leaves alone."""

import concurrent.futures
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_cann
from jax_cann import extract_glimpse_v2, grid_sample
from jax_cann.onnx import export
from jax_cann.onnx._convert import RULES
from jax_cann.onnx._tidy import finish
from tests.export.support import assert_agree, check, run
from tests.support import assert_same_bits, normal, uniform

X, GRID, KEY = normal(0, (2, 3, 5, 7)), uniform(1, (2, 4, 6, 2), 1.7), jax.random.key(0)


def test_inputs_and_outputs_keep_their_names_and_order():
    def function(pair, scale, unused):
        return {"b": pair[1] * scale, "a": pair[0], "c": jnp.ones(3), "d": None}

    model = export(
        function, (X, np.float64(2)), 3, jax.ShapeDtypeStruct((2,), bool), dynamic_batch=True
    )
    assert [each.name for each in model.graph.input] == ["input_0", "input_1", "input_2"]
    assert [each.name for each in model.graph.output] == ["output_0", "output_1", "output_2"]
    assert {name for node in model.graph.node for name in node.output} >= {"output_0", "output_2"}
    assert model.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    assert_agree(
        run(model, X, np.float32(2), np.ones(2, bool)), [X, np.float32(6), np.ones(3, "f")]
    )


@pytest.mark.parametrize("opset", [16, 17, 18, 20])
@pytest.mark.filterwarnings("ignore:the model has opset 20")
def test_each_opset(opset):
    def function(x, grid):
        return jax.nn.standardize(grid_sample(x, grid, "bicubic").max(1)).mean(0)

    assert (
        check(function, X, GRID, opset=np.int64(opset), verify=True).opset_import[0].version
        == opset
    )


def test_arguments_as_people_hold_them():
    given = X.astype(">f8"), np.asfortranarray(GRID), np.zeros((0, 2), "f")
    model = export(
        lambda x, grid, empty: (grid_sample(x, grid), empty.sum(0)),
        *given,
        dialect=" ONNX",
        verify=np.True_,
    )
    assert_agree(run(model, X, GRID, given[2]), [grid_sample(X, GRID), np.zeros(2, "f")])


def test_weights_in_bfloat16_may_be_cast():
    weights = jnp.asarray(X[0, 0], jnp.bfloat16)
    check(lambda x: x @ weights.T.astype("float32") + (weights * 2).astype("float32")[:, 0], X)


def test_float64_is_verified_though_onnxruntime_lacks_its_nodes():
    with jax.enable_x64(), pytest.warns(UserWarning, match="reference evaluator.*float32"):
        model = export(lambda x, grid: lax.erfc(grid_sample(x, grid)), X.astype("d"), GRID)
    assert model.graph.output[0].type.tensor_type.elem_type == 11
    assert jnp.ones(1).dtype == np.float32


def test_jitted_functions_work_before_and_after():
    def function(x, grid):
        return jnp.cumsum(jnp.clip(grid_sample(x, grid), -1, 1), 1)

    warm, cold = jax.jit(function), jax.jit(lambda *arrays: function(*arrays))
    before = warm(X, GRID)
    check(lambda x, grid: warm(x, grid) + cold(x, grid), X, GRID)
    assert_same_bits([warm(X, GRID), cold(X, GRID)], [before, before])


def test_nothing_is_patched_and_other_threads_go_on():
    modules = jnp, lax, jax.nn, jax.image
    before = [dict(vars(module)) for module in modules]

    def meanwhile():
        assert [dict(vars(module)) for module in modules] == before
        return check(lambda x: jax.nn.softmax(jnp.cumsum(x, 1)), X)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        check(lambda x: (pool.submit(meanwhile).result(), jax.nn.softmax(x))[1], X)
    meanwhile()


def sharded(x):
    mesh = jax.sharding.Mesh(jax.devices()[:2], "d")
    return jax.shard_map(jnp.sin, mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))(x)


REFUSED = [
    (lambda x: jax_cann.dropout(x, 0.5, KEY), "dropout.*deterministic=True"),
    (lambda x: jax_cann.drop_out_v3(x, 0.5, 1), "dropout.*deterministic=True"),
    (lambda x: x + jax.random.normal(KEY, x.shape), "random draw.*pass them in.*random_bits"),
    (lambda x: extract_glimpse_v2(x, (2, 2), GRID[:, 0, 0]), "random fill.*noise='zero'"),
    (
        lambda x: grid_sample(x[..., None], x[..., None, :3], "bicubic"),
        "bicubic in 3-D.*'bilinear'",
    ),
    (lambda x: x.astype(jnp.bfloat16).sum().astype("f"), "bfloat16.*float32 or float16"),
    (lambda x: jax.grad(lambda x: grid_sample(x, GRID).sum())(x), "derivative.*forward pass"),
    (lambda x: jax.pure_callback(np.sin, x, x), "outside JAX.*jax.numpy.*pure_callback"),
    (lambda x: jnp.fft.fft(x), "complex input or output.*two arrays"),
    (lambda x: jnp.tan(x * 1j).real, "tan of complex.*imaginary parts"),
    (lambda x: x.at[0].apply(jnp.sin), r"apply.*set\(f"),
    (lambda x: lax.linalg.schur(x[..., :5])[0], "schur.*no rule.*outside fn"),
    (lambda x: lax.scan(lambda c, r: (c, r.view("uint8")), 0, x)[1], "bitcast between sizes"),
    (lambda x: x + jax.random.key_data(jax.random.key(x.argmax()))[0], "leave the key out"),
    (sharded, "several devices"),
]


@pytest.mark.parametrize(("function", "message"), REFUSED)
def test_a_refusal_gives_the_primitive_the_line_and_the_way_out(function, message):
    line = function.__code__.co_firstlineno + 2 * (function is sharded)
    with pytest.raises(ValueError, match=message) as caught:
        export(function, X)
    assert "(the primitive " in str(caught.value)
    assert str(caught.value).endswith(f"{__file__}:{line})")


def test_a_parameter_that_a_rule_does_not_know_is_refused(monkeypatch):
    monkeypatch.setitem(RULES, "cumsum", lambda graph, x, *, axis: x)
    with pytest.raises(ValueError, match="the option reverse=True"):
        export(lambda x: lax.cumsum(x, 0, reverse=True), X)


@pytest.mark.parametrize(
    ("function", "arguments", "options", "error", "message"),
    [
        (abs, [X], {"opset": 15}, ValueError, "opset must be from 16"),
        (abs, [X], {"opset": "18"}, TypeError, "opset must be an integer"),
        (abs, [X], {"opset": 19, "dialect": "atc"}, ValueError, "18, the last that ATC reads"),
        (abs, [X], {"dialect": "act"}, ValueError, "did you mean 'atc'"),
        (abs, [X], {"target": "ascend9"}, ValueError, "unknown target"),
        (abs, [X], {"dynamic_batch": "yes"}, TypeError, "dynamic_batch must be True or False"),
        (abs, [X], {"verify": "no"}, TypeError, "verify must be True or False"),
        (abs, [X[0, 0, 0, 0]], {"dynamic_batch": True}, ValueError, "has a batch axis"),
        (abs, [X.astype(jnp.bfloat16)], {}, ValueError, "bfloat16.*float32 or float16"),
        (lambda x, key: x, [X, KEY], {}, ValueError, "PRNG key.*leave the key out"),
        (lambda x: x & 3, [np.arange(3)], {"opset": 17}, ValueError, "pass opset=18"),
        (lambda x: x.reshape(2, 105), [X], {"dynamic_batch": True}, ValueError, "fixed batch size"),
        (
            lambda x: x * len(x),
            [X],
            {"dynamic_batch": True},
            ValueError,
            r"False \(at .*_interface",
        ),
        (lambda x: x + x.mT, [X], {"dynamic_batch": True}, TypeError, "incompatible shapes"),
        (lambda x: None, [X], {}, ValueError, "nothing to export"),
        (X, [X], {}, TypeError, "fn must be a function or a model"),
    ],
)
def test_bad_arguments_name_the_cause(function, arguments, options, error, message):
    with pytest.raises(error, match=message):
        export(function, *arguments, **options)


def test_a_model_that_protobuf_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr(finish, "_LARGEST_FILE", X.nbytes - 1)
    with pytest.raises(ValueError, match=r"weights take.*float16, or export the model in parts"):
        export(lambda x: x + X, X)


@pytest.mark.slow
def test_the_extra_is_optional_and_flax_is_not_needed():
    script = """if 1:
        import sys, numpy, jax_cann
        sys.modules["flax"] = sys.modules["onnxscript"] = None
        try:
            jax_cann.onnx.export(abs, numpy.ones(2))
        except ModuleNotFoundError as error:
            print(error)
        del sys.modules["onnxscript"]
        print(jax_cann.onnx.export(abs, numpy.ones(2)).graph.node[0].op_type)
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.endswith(
        "needs onnxscript: in jax-cann's folder, run pip install '.[onnx]'\nAbs\n"
    )
