"""Calls, branches, loops, and sizes that depend on a dynamic batch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_cann
from jax_cann.onnx import export
from jax_cann.onnx._rules import control
from tests.export.support import assert_agree, check, count, kinds, run
from tests.support import normal

X = normal(0, (3, 4))


@jax.custom_vjp
def clipped_gradient(x):
    return 2 * x


clipped_gradient.defvjp(lambda x: (2 * x, None), lambda _, dy: (dy.clip(-1, 1),))


def scan(x, reverse):
    def step(carry, row):
        return (jnp.tanh(carry[0] + row[0]), carry[1] + 1), (carry[0] * row[1], row[0], x[:, :0])

    return lax.scan(step, (x[:, 0], 0), (x.T, jnp.arange(4.0)), reverse=reverse)


def counted(x):
    return lax.while_loop(lambda c: c[0] < 20, lambda c: (2 * c[0], jnp.sin(c[1]) + x), (1, x))


def doubled(x):
    return lax.while_loop(lambda c: abs(c).sum() < 100, lambda c: 2 * c + 1, abs(x))


UNROLLED = {
    "calls": lambda x: jax.checkpoint(jax.jit(clipped_gradient))(jax.nn.relu(x)),
    "scan": lambda x: scan(x, False),
    "scan in reverse": lambda x: scan(x, True),
    "scan of no steps": lambda x: lax.scan(lambda c, r: (c + 1, c), x, None, 0),
    "nested": lambda x: lax.fori_loop(
        0, 3, lambda i, c: c + scan(c, True)[0][0][:, None] * x[:, i, None], x
    ),
    "writing rows": lambda x: lax.fori_loop(
        0, 4, lambda i, c: c.at[:, i].set(x[:, 3 - i] * i), jnp.zeros_like(x)
    ),
    "a counted while": counted,
    "a known branch": lambda x: lax.switch(jnp.arange(3).sum(), [jnp.sin, jnp.cos], x),
    "a branch under vmap": jax.vmap(lambda row: lax.cond(row[0] > 0, jnp.sin, jnp.cos, row)),
    "a named vmap": jax.vmap(
        lambda row: row - lax.psum(row, "i") + lax.pmax(row, "i"), axis_name="i"
    ),
    "a reducer of two": lambda x: lax.reduce(
        (x, -x), (-np.inf, 0.0), lambda a, b: (lax.max(a[0], b[0]), a[1] + b[1]), [1]
    ),
    "printing": lambda x: (jax.debug.callback(lambda _: None, x), x + 1)[1],
}


@pytest.mark.parametrize("dynamic_batch", [False, True])
@pytest.mark.parametrize("name", UNROLLED)
def test_what_is_known_beforehand_needs_no_subgraph(name, dynamic_batch):
    assert not {"Loop", "If"} & set(kinds(check(UNROLLED[name], X, dynamic_batch=dynamic_batch)))


def test_each_branch_of_a_switch():
    def function(x, index):
        return lax.switch(
            index, [lambda x: (x, x), lambda x: (x.T.T + 1, X), lambda x: (-x, x * x)], x
        )

    model = export(function, X, np.int32(0))
    assert count(model)["If"] == 1
    for index in np.int32([-1, 0, 1, 2, 5]):
        assert_agree(run(model, X, index), function(X, index))


LOOPS = {
    "on data": doubled,
    "under vmap": jax.vmap(doubled),
    "over the batch": lambda x: lax.map(lambda row: row * x[0], x),
    "a running product": lambda x: lax.cumprod(x, 0, reverse=True),
    "of many steps": lambda x: lax.fori_loop(0, 30_000, lambda _, c: jnp.minimum(c + 1, x), x - 5),
}


@pytest.mark.parametrize("name", LOOPS)
def test_other_loops_are_right_and_warn(name):
    with pytest.warns(UserWarning, match="ATC will refuse its Loop.*fixed length") as caught:
        model = check(LOOPS[name], X, dynamic_batch=True, verify=True)
    assert count(model)["Loop"] == 1
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("name", ["scan", "scan in reverse", "nested", "a counted while"])
def test_past_the_limit_a_loop_stays_one(name, monkeypatch):
    monkeypatch.setattr(control, "MOST_UNROLLED_NODES", 4)
    with pytest.warns(UserWarning, match="Loop"):
        assert count(check(UNROLLED[name], X))["Loop"] == 1


def test_a_loop_is_an_error_under_a_strict_target():
    with jax_cann.use_target("ascend910b", strict=True):
        export(counted, X)
        with pytest.raises(jax_cann.UnsupportedOnTargetError, match=r"Loop.*test_control.py:\d"):
            export(doubled, X)


def test_an_unrolled_loop_stores_its_weights_once():
    matrix, heads = normal(1, (40, 40)), normal(2, (4, 40, 10))

    def step(_, h):
        return (
            jnp.tanh(h @ matrix.T + 0.5) + jnp.einsum("bi,hid->bhd", h, heads).reshape(h.shape) / 9
        )

    model = check(lambda x: lax.fori_loop(0, 5, step, x), normal(3, (2, 40)) / 9)
    assert sum(np.prod(tensor.dims) > 1000 for tensor in model.graph.initializer) == 2


@pytest.mark.slow
def test_sizes_that_follow_the_batch():
    def function(x):
        size = x.shape[0]
        return (
            (x[1:], x[::2], x[-1], x[:2], x.ravel(), x @ x.T, jnp.concatenate([x, x]).var(0)),
            (jnp.arange(size) * size, jnp.eye(size), jnp.ones((size % 2 + 1, (size + 3) // 2))),
            (
                jnp.pad(x, ((size, 1), (0, 0))),
                jnp.tile(x[0], size),
                x.at[0].set(1),
                x[:, :0].sum(1),
            ),
            (x.argmax(0), jnp.argsort(x, 0), jnp.outer(x[:, 0], x[:, 1]).ravel(), x[x.argmax(1)]),
            jax.ops.segment_sum(x, x.argmax(1), 3),
        )

    model = export(function, X, dynamic_batch=True)
    for size in (1, 2, 6):
        assert_agree(
            run(model, normal(size, (size, 4))), function(jnp.asarray(normal(size, (size, 4))))
        )


def test_maxima_of_segments_over_a_dynamic_batch_warn():
    with pytest.warns(UserWarning, match="ScatterElements.*fixed batch"):
        check(lambda x: jax.ops.segment_max(x, x.argmax(1), 3), X, dynamic_batch=True)


def test_a_shard_map_over_one_device():
    mesh = jax.sharding.Mesh(jax.devices()[:1], "d")
    check(
        jax.shard_map(lambda x: x * 2 + 1, mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d")),
        X,
        verify=True,
    )
