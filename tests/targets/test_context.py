"""Precedence, retracing, warnings and precision."""

import concurrent.futures
import inspect
import warnings

import jax
import numpy as np
import pytest

import jax_cann
from jax_cann import TargetFallbackWarning, UnsupportedOnTargetError, use_target
from tests.support import assert_same_bits, custom_calls, normal, uniform, with_gradients

X, GRID, V = normal(0, (1, 3, 8, 8)), uniform(1, (1, 4, 4, 2)), normal(2, 16)


def rounds(**options):
    return jax_cann.ger([2049.0], [1.0], **options).item() == 2048


def test_an_argument_beats_the_context_which_beats_the_environment(monkeypatch):
    monkeypatch.setenv("JAX_CANN_TARGET", " KirinX90")
    with pytest.warns(TargetFallbackWarning, match="kirinx90"):
        rounds()
    with use_target("ascend950", precision_mode="FORCE_FP16"):
        assert rounds()
        assert not rounds(target="host")
    monkeypatch.setenv("JAX_CANN_TARGET", "kirin")
    with pytest.raises(ValueError, match="JAX_CANN_TARGET: unknown target 'kirin'"):
        rounds()


def test_the_lowering_of_a_context(monkeypatch):
    monkeypatch.setenv("JAX_CANN_LOWERING", "native")
    with use_target("host", lowering="jax"):
        assert custom_calls(jax_cann.grid_sample, X, GRID) == []
        assert custom_calls(lambda v: jax_cann.ger(v, v, lowering="native"), V) == ["ger_v1"]


def test_a_named_lowering_beats_the_route_and_still_warns():
    with pytest.warns(TargetFallbackWarning):
        assert custom_calls(lambda v: jax_cann.ger(v, v, lowering="native", target="mc62"), V) == [
            "ger_v1"
        ]


def test_contexts_nest_and_are_thread_local():
    with use_target("ascend950", precision_mode="force_fp16"):
        with use_target("host"):
            assert not rounds()
            with use_target("ascend950"):
                assert rounds()
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            assert not pool.submit(rounds).result()
        assert rounds()
    assert not rounds()


def test_a_jitted_function_is_traced_once_for_each_setting():
    traces = []

    @jax.jit
    def step(x):
        traces.append(None)
        return jax_cann.grid_sample(x, GRID)

    settings = [{}, {"precision_mode": "force_fp16"}, {"strict": True}, {"lowering": "jax"}]
    for _ in range(2):
        step(X)
        for chip in ("ascend910b", "mc62"):
            for options in settings:
                with use_target(chip, **options):
                    step(X)
        assert len(traces) == 9


def test_a_fallback_warns_once_for_each_line_of_the_user():
    with warnings.catch_warnings(record=True) as caught, use_target("ascend310b"):
        warnings.simplefilter("always")
        line = inspect.currentframe().f_lineno
        for _ in range(3):
            jax_cann.grid_sample(X, GRID)
            jax.jit(jax.vmap(jax_cann.grid_sample))(X[None], GRID[None])
    assert [(w.filename, w.lineno - line) for w in caught] == [(__file__, 2), (__file__, 3)]
    assert str(caught[0].message) == (
        "grid_sample falls onto the slow AI CPU of ascend310b: the AI Core takes C = 32 in float16;"
        " this is C = 3 in float32. The way out: cast the inputs to float16 (which rounds"
        " them), and sample"
        " 32 channels a call, splitting or padding them."
    )


def test_a_gradient_is_routed_as_its_forward_call_was():
    def loss(x):
        with use_target("mc62"):
            return jax_cann.grid_sample(x, GRID).sum()

    loss(X)
    with pytest.warns(
        TargetFallbackWarning, match="the gradient of grid_sample has no kernel"
    ) as caught:
        jax.grad(loss)(X)
    assert [(w.filename, w.lineno) for w in caught] == [
        (__file__, loss.__code__.co_firstlineno + 2)
    ]


def test_strict_raises_every_time():
    with use_target("mc62", strict=True):
        for _ in range(2):
            with pytest.raises(
                UnsupportedOnTargetError,
                match=r"dropout has no kernel on mc62.*run on ascend950",
            ):
                jax_cann.dropout(X, 0.5, jax.random.key(0))
            with pytest.raises(UnsupportedOnTargetError, match="the gradient of grid_sample"):
                jax.grad(lambda x: jax_cann.grid_sample(x, GRID).sum())(X)


@pytest.mark.filterwarnings("ignore::jax_cann.TargetFallbackWarning")
@pytest.mark.parametrize(
    ("chip", "mode", "function", "arguments"),
    [
        ("ascend910b", "force_fp16", jax_cann.grid_sample, (X, GRID)),
        ("kirinx90", "allow_mix_precision", jax_cann.grid_sample, (X, GRID)),
        ("ascend950", "allow_mix_precision", jax_cann.ger, (V, V)),
        ("ascend950", "force_fp16", lambda x: jax_cann.drop_out_v3(x, 0.3, 1)[0], (X,)),
        (
            "ascend910b",
            "force_fp16",
            lambda x: jax_cann.stack_group_points(x, [3], [[1, 1]], [1]),
            (X[0, 0],),
        ),
    ],
)
def test_reduced_precision_really_rounds(lowering, chip, mode, function, arguments):
    dy = normal(3, jax.eval_shape(function, *arguments).shape)
    run = jax.jit(lambda *values: with_gradients(function, *values))
    with use_target("host", lowering=lowering):
        in_half = run(*(value.astype(np.float16) for value in (dy, *arguments)))
        with use_target(chip, precision_mode=mode):
            assert_same_bits(run(dy, *arguments), [np.float32(value) for value in in_half])


def test_bad_settings_are_refused_at_once():
    with pytest.raises(ValueError, match="did you mean 'force_fp16'"):
        use_target("mc62", precision_mode="force_f16")
    with pytest.raises(TypeError, match="strict must be True or False"):
        use_target("mc62", strict="no")


@pytest.mark.parametrize("chip", ["ascend310p", "ascend310b"])
def test_a_symbolic_channel_count_is_named(chip):
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("1, c, 4, 4"), np.float32)
    with pytest.warns(jax_cann.TargetFallbackWarning, match="channel count c is symbolic"):
        y = jax.eval_shape(lambda x: jax_cann.grid_sample(x, np.zeros((1, 5, 2)), target=chip), x)
    assert str(y.shape) == "(1, c, 5)"


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_the_way_out_of_border_padding_keeps_the_values(mode):
    x, grid = np.arange(20.0).reshape(1, 1, 4, 5), np.linspace(-2, 2, 40).reshape(1, 20, 2)
    with pytest.warns(jax_cann.TargetFallbackWarning, match="clip the grid.*the same values"):
        y = jax_cann.grid_sample(x, grid, mode, "border", target="ascend310p")
    centres = 1 - 1 / np.array([5, 4])
    np.testing.assert_allclose(
        jax_cann.grid_sample(x, grid.clip(-centres, centres), mode), y, 0, 1e-5
    )
