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
    for shown in (str(records), records._repr_html_(), str(explain(jnp.sin, X))):
        assert "jax-cann check" in shown


def test_compare_measures_each_output():
    def function(v):
        return {"rounded": jax_cann.ger(v, jnp.ones(1)), "same": (v * np.nan, v > 0)}

    vector = np.float32([2049, 0, 1])
    report = compare(
        jax.jit(function, donate_argnums=0), vector, target="ascend950", precision_mode="force_fp16"
    )
    assert [(d.output, d.max_abs_error, d.max_rel_error, d.within_tolerance) for d in report] == [
        ("result['rounded']", 1, 1 / 2049, True),
        ("result['same'][0]", 0, 0, True),
        ("result['same'][1]", 0, 0, True),
    ]
    assert (report[0].tolerance, report[2].tolerance, report.within_tolerance) == (0.01, 0, True)
    assert "| result['rounded'] | float32 | 1 " in str(report)
    exact = compare(function, vector, target="ascend950")[0]
    assert (exact.max_abs_error, exact.tolerance) == (0, 2**-13)


def test_compare_reports_an_overflow():
    (difference,) = compare(
        jax_cann.ger, [1e3], [1e3], target="ascend950", precision_mode="force_fp16"
    )
    assert (difference.max_abs_error, difference.within_tolerance) == (np.inf, False)


HALF = {"target": "ascend910b", "precision_mode": "force_fp16"}


def test_compare_rounds_what_follows_our_operators():
    def loss(x):
        return (jax_cann.grid_sample(x, GRID / 2) ** 2).sum()

    assert compare(loss, np.ones_like(X), **HALF).within_tolerance
    assert compare(loss, np.full_like(X, 200), **HALF)[0].max_abs_error == np.inf


def test_compare_rounds_each_step_as_numpy_does():
    a, b = normal(0, 999), normal(1, 999)
    error = abs((np.float16(a) * np.float16(b) - np.float16(a)) - (a * b - a)).max()
    (difference,) = compare(lambda a, b: a * b - a, a, b, **HALF)
    assert difference.max_abs_error == pytest.approx(error)


def norm(x):
    return jnp.sqrt(x * x)


@jax.custom_vjp
def with_own_gradient(x):
    return norm(x)


with_own_gradient.defvjp(lambda x: (norm(x), None), lambda _, dy: (dy,))
MESH = jax.make_mesh((2,), ("n",), (jax.sharding.AxisType.Auto,))
NORMS = {
    "jit": jax.jit(norm),
    "scan": lambda x: lax.scan(lambda c, _: (norm(c), None), x, length=2)[0],
    "while": lambda x: lax.while_loop(lambda c: c[0] < 1, lambda c: (1, norm(c[1])), (0, x))[1],
    "cond": lambda x: lax.cond(x[0] > 0, norm, jnp.negative, x),
    "checkpoint": jax.checkpoint(norm),
    "custom_vjp": with_own_gradient,
    "grad": jax.grad(lambda x: (x * norm(x)).sum()),
    "shard_map": jax.shard_map(norm, mesh=MESH, in_specs=P("n"), out_specs=P("n")),
    "psum": jax.shard_map(
        lambda x: lax.psum(norm(x) + 1, "n"), mesh=MESH, in_specs=P("n"), out_specs=P()
    ),
    "pmap": jax.pmap(lambda x: lax.pmean(norm(x), "n"), "n"),
    "ref": lambda x: norm(jax.new_ref(x)[...]),
    "bfloat16": lambda x: norm(x.astype(jnp.bfloat16)),
}


@pytest.mark.parametrize("name", NORMS)
def test_compare_rounds_within(name):
    assert compare(NORMS[name], np.float32([3.3, 30]), **HALF).within_tolerance
    assert not compare(NORMS[name], np.float32([3.3, 300]), **HALF).within_tolerance


def test_compare_rounds_on_an_explicit_mesh():
    with jax.set_mesh(jax.make_mesh((2,), ("n",))):
        x = jax.device_put(np.float32([3.3, 300]), P("n"))
        for function in (norm, jax.sharding.auto_axes(norm, out_sharding=P("n"))):
            assert compare(function, x / 10, **HALF).within_tolerance
            assert not compare(function, x, **HALF).within_tolerance


def test_compare_needs_to_trace_only_where_it_rounds():
    def in_python(x):
        return x if x[0] > 0 else -x

    assert compare(in_python, jnp.ones(1), target="ascend910b").within_tolerance
    with pytest.raises(TypeError, match=r"only the part that jax\.jit can compile"):
        compare(in_python, jnp.ones(1), **HALF)


def test_compare_leaves_constants_and_unmarked_operators_alone():
    assert compare(
        lambda x: x + norm(jnp.full(2, 300.0)), np.float32([1, 2]), **HALF
    ).within_tolerance
    mixed, x = HALF | {"precision_mode": "allow_mix_precision"}, np.float32([[300.0]])
    assert compare(jnp.exp, x / 10, **mixed).within_tolerance
    assert not compare(jnp.exp, x / 10, **HALF).within_tolerance
    assert not compare(jnp.matmul, x, x, **mixed).within_tolerance
