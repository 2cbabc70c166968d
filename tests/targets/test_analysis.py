"""explain and compare."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

import jax_cann
from jax_cann import compare, explain
from tests.support import normal, uniform
from tests.targets.calls import CHIPS

X, GRID = normal(0, (2, 3, 4, 4)), uniform(1, (2, 4, 4, 2))


def warp(x):
    return jax_cann.grid_sample(x, x[:, :2].transpose(0, 2, 3, 1))


def sharded(x):
    mesh = jax.make_mesh((2,), ("n",), (jax.sharding.AxisType.Auto,))
    return jax.shard_map(warp, mesh=mesh, in_specs=P("n"), out_specs=P("n"))(x)


WRAPPERS = {
    "plain": warp,
    "jit": jax.jit(jax.jit(warp)),
    "vmap": lambda x: jax.vmap(warp)(x[None]),
    "scan": lambda x: lax.scan(lambda c, _: (warp(c), None), x, length=3)[0],
    "while": lambda x: lax.while_loop(lambda c: c.sum() > 0, warp, x),
    "cond": lambda x: lax.cond(x.sum() > 0, warp, jnp.negative, x),
    "checkpoint": jax.checkpoint(warp),
    "shard_map": sharded,
    "jvp": lambda x: jax.jvp(warp, [x], [x]),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_explain_sees_through(name):
    records = explain(WRAPPERS[name], jax.ShapeDtypeStruct(X.shape, X.dtype))
    source = f"{__file__}:{warp.__code__.co_firstlineno + 1}"
    assert [(r.op, r.direction, r.source, r.target) for r in records] == [
        ("grid_sample", "forward", source, chip) for chip in CHIPS
    ]


@pytest.mark.parametrize(
    "name", ["plain", "jit", "vmap", "scan", "cond", "checkpoint", "shard_map"]
)
def test_explain_sees_one_gradient(name):
    records = explain(jax.grad(lambda x: WRAPPERS[name](x).sum()), X, targets="host")
    assert sorted((r.direction, r.route, r.lowering) for r in records) == [
        ("backward", "host", "native"),
        ("forward", "host", "native"),
    ]


def test_explain_counts_each_call_and_runs_nothing():
    def twice(x, flag, name):
        jax.debug.callback(pytest.fail)
        assert (flag, name) == (True, "static")
        return [warp(x) for _ in range(2)], name

    with jax_cann.use_target("ascend310b", strict=True):
        assert len(explain(twice, X, True, "static", targets=["mc62", "Mc62"])) == 2


def test_explain_leaves_a_jitted_function_as_it_was():
    step = jax.jit(warp)
    explain(step, X)
    assert "jax_cann_grid_sample_v1" in step.lower(X).as_text()


def test_an_explanation_prints_as_a_table_and_escapes_html():
    odd = jax_cann.targets.Target("<b>mine|")
    records = explain(warp, X, targets=["ascend310b", odd])
    assert "| ascend310b | ai_cpu | float32 | jax " in str(records)
    assert "2. The way out: cast the inputs to float16" in str(records)
    assert "&lt;b&gt;mine" in records._repr_html_()
    assert "no jax-cann operator" in str(explain(jnp.sin, X))


def test_compare_measures_each_output():
    def function(v):
        return {"rounded": jax_cann.ger(v, jnp.ones(1)), "same": (v * np.nan, v > 0)}

    vector = np.float32([2049, 0, 1])
    report = compare(
        jax.jit(function, donate_argnums=0), vector, target="ascend950", precision_mode="force_fp16"
    )
    assert [(d.output, d.max_abs_error, d.max_rel_error, d.within_tolerance) for d in report] == [
        ("result['rounded']", 1, 1 / 2049, False),
        ("result['same'][0]", 0, 0, True),
        ("result['same'][1]", 0, 0, True),
    ]
    assert not report.within_tolerance
    assert "| result['rounded'] | float32 | 1 " in str(report)
    assert compare(function, vector, target="ascend950").within_tolerance


def test_compare_reports_an_overflow():
    (difference,) = compare(
        jax_cann.ger, [1e3], [1e3], target="ascend950", precision_mode="force_fp16"
    )
    assert (difference.max_abs_error, difference.within_tolerance) == (np.inf, False)
