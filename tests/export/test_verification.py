"""Verification catches a wrong rule, and passes a right model that rounding sets apart."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_cann
from jax_cann.onnx import export
from jax_cann.onnx._convert import RULES
from jax_cann.onnx._tidy import activations
from jax_cann.onnx._verify import Verifier
from jax_cann.onnx._verify.samples import Sampler
from tests.support import normal

SHAPE, WEIGHTS = jax.ShapeDtypeStruct((4, 8), "float32"), normal(0, (8, 8))


def network(x):
    hidden = jnp.tanh(x @ WEIGHTS)
    return jax.nn.softmax(hidden @ WEIGHTS)


@pytest.fixture
def spoil(monkeypatch):
    """Changes the result of a primitive's rule."""

    def change(primitive, how):
        right = RULES[primitive]
        monkeypatch.setitem(RULES, primitive, lambda graph, x: how(graph, right(graph, x)))

    return change


@pytest.mark.parametrize("given", [SHAPE, np.zeros((4, 8), "f"), normal(1, (4, 8))])
def test_a_rule_that_is_slightly_wrong_raises_and_is_named(spoil, given):
    spoil("tanh", lambda graph, y: graph.map("Mul", y, 1.0005))
    line = network.__code__.co_firstlineno + 1
    with pytest.raises(
        ValueError, match=rf"first node that differs is \S+_{line}/Mul .*tanh, at .*:{line}\)"
    ):
        export(network, given)
    export(network, given, verify=False)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_tolerance_follows_the_scale(spoil, scale):
    spoil("abs", lambda graph, y: graph.map("Mul", y, 1.001))
    with pytest.raises(ValueError, match="differs from JAX"):
        export(lambda x: abs(x * scale), SHAPE)


def test_one_wrong_element_is_enough(spoil):
    spoil("abs", lambda graph, y: graph.pad(graph.part(y, 0, 1, 9999), 0, [(1, 0, 0)]))
    with pytest.raises(ValueError, match="1 of its 10000 elements"):
        export(abs, jax.ShapeDtypeStruct((10_000,), "float16"))


def test_a_wrong_integer_is_caught(monkeypatch):
    monkeypatch.setitem(RULES, "argmax", RULES["argmin"])
    with pytest.raises(ValueError, match="primitive argmax"):
        export(lambda x: network(x).argmax(1), SHAPE)


def test_a_rule_that_holds_only_for_the_example_s_batch_is_caught(monkeypatch):
    monkeypatch.setitem(RULES, "dim_as_value", lambda graph, **_: graph.full(4, np.int32))
    with pytest.raises(ValueError, match=r"shapes \(5, 8\)"):
        export(lambda x: x.mean(0), SHAPE, dynamic_batch=True)


def test_a_wrong_loop_is_caught(monkeypatch):
    right = RULES["scan"]
    monkeypatch.setitem(
        RULES, "scan", lambda *given, **params: right(*given, **params | {"reverse": False})
    )
    with pytest.raises(ValueError, match="differs from JAX"):
        export(lambda x: lax.scan(lambda c, r: (2 * c + r, c), x[0], x, reverse=True), SHAPE)


def test_a_wrong_fusion_is_caught(monkeypatch):
    wrong = activations.FUSIONS[0]._replace(replacement=lambda op, x, zero: op.Abs(x))
    monkeypatch.setattr(activations, "FUSIONS", [wrong])
    with pytest.raises(ValueError, match=r"/Abs \(the primitive max"):
        export(lambda x: jax.nn.relu(x) + 1, np.ones(9, "f"))


def test_a_wrong_rule_behind_a_narrow_domain_is_caught(spoil):
    spoil("abs", lambda graph, y: graph.map("Neg", y))
    with pytest.raises(ValueError, match="primitive abs"):
        export(lambda x: abs(jnp.log(x).sum()), SHAPE)


@pytest.mark.parametrize("dynamic_batch", [False, True])
def test_a_function_that_is_not_its_trace_raises(dynamic_batch):
    calls = itertools.count()

    def function(x):
        return x + (x.shape[0] == 4 if dynamic_batch else next(calls))

    with pytest.raises(ValueError, match="another function each time it is traced"):
        export(function, SHAPE, dynamic_batch=dynamic_batch)


def near_ties(x):
    """Its sums are equal but for rounding."""
    sums = jnp.stack([jnp.exp(x).sum(1), jnp.exp(x / 2).__pow__(2)[:, ::-1].sum(1)], 1)
    return sums.argmax(1), lax.top_k(sums, 1)[1], x[sums.argmin(1)], sums[:, 0] > sums[:, 1]


def on_the_edges(x):
    """Every point lies between two pixels."""
    theta = jnp.eye(2, 3)[None] * jnp.exp(x[0, 0]) * jnp.exp(-x[0, 0])
    grid = jax_cann.affine_grid(theta, (30, 7)) * 3
    return jax_cann.grid_sample(x.reshape(1, 1, 60, 14), grid, "nearest", "reflection")


RIGHT = {
    "ties": near_ties,
    "nearest sampling": on_the_edges,
    "cancellation": lambda x: (x - x.mean(1, keepdims=True)).sum(1),
    "chaos": lambda x: lax.fori_loop(0, 40, lambda _, c: jnp.sin(3 * c), x),
    "a far tail": lambda x: (jax.nn.sigmoid(x - 14), jax.nn.gelu(x - 9, approximate=False)),
    "NaN": lambda x: (jnp.log(x + 2).max(1), jnp.log(x + 2).argmax(1)),
    "float16 inside": lambda x: (x.astype("float16") @ x.T.astype("float16") / 3).astype("float32"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_rounding_does_not_fail_a_right_model(name, monkeypatch):
    explained, explain = [], Verifier._explain
    monkeypatch.setattr(Verifier, "_explain", lambda *given: explained.append(explain(*given)))
    export(RIGHT[name], jax.ShapeDtypeStruct((60, 14), "float32"))
    assert explained, "the results agreed outright, so this case shows nothing"


def test_random_integers_fit_what_they_index_and_count(monkeypatch):
    drawn, draw = [], Sampler.draw
    monkeypatch.setattr(Sampler, "draw", lambda *given: drawn.append(draw(*given)) or drawn[-1])
    table, cloud = normal(0, (1000, 3)), normal(1, (600, 3))

    def function(tokens, counts):
        return jnp.take(table, tokens, 0), jax_cann.stack_furthest_point_sample(cloud, counts, 2)

    export(function, np.zeros(200, "int32"), jax.ShapeDtypeStruct((6,), "int32"))
    ((tokens, counts),) = drawn
    assert 0 <= tokens.min() < 900 < tokens.max() < 1000
    assert 0 <= counts.min() <= 100 < counts.sum() <= 600


@pytest.mark.filterwarnings("ignore:.*Loop")
def test_a_loop_that_random_inputs_would_never_end(monkeypatch):
    monkeypatch.setattr("jax_cann.onnx._verify._MOST_ITERATIONS", 50)

    def count_down(x):
        return lax.while_loop(lambda c: c != 0, lambda c: c - 1, x)

    export(count_down, np.float32(3))
    with pytest.raises(ValueError, match="give real arrays"):
        export(count_down, jax.ShapeDtypeStruct((), "float32"))
