import jax
import numpy as np
import pytest
from jax.test_util import check_grads

import jax_cann
from tests.support import assert_close, normal, uniform
from tests.transformations.table import every_row, squared


def in_float64(arguments):
    return [a.astype(np.float64) if a.dtype == np.float32 and a.ndim else a for a in arguments]


@every_row
def test_two_orders_against_finite_differences(row):
    with jax.enable_x64():
        function, moving = row.of_moving("jax", in_float64(row.arguments()))
        check_grads(jax.jit(function), moving, order=2, eps=1e-6)


@pytest.mark.parametrize("padding", ["zeros", "reflection"])
def test_second_derivatives_of_bicubic(padding):
    with jax.enable_x64():
        grid = uniform(1, (1, 2, 3, 2), 1.5, "float64")
        gradient = jax.grad(
            squared(
                lambda g: jax_cann.grid_sample(
                    normal(0, (1, 1, 4, 5), "float64"), g, "bicubic", padding
                )
            )
        )
        check_grads(jax.jit(gradient), [grid], order=1, modes=["fwd"], eps=1e-6)


def jvp(function, argnums):
    return lambda *moving: jax.jvp(function, moving, moving)


def linearized(function, argnums):
    return lambda *moving: jax.linearize(function, *moving)[1](*moving)


def reverse_over_reverse(function, argnums):
    gradient = jax.grad(squared(function), argnums)
    return jax.grad(lambda *moving: sum((g**2).sum() for g in gradient(*moving)) / 1000, argnums)


def hessian(function, argnums):
    return jax.hessian(squared(function), argnums)


@every_row
@pytest.mark.parametrize("transform", [jvp, linearized, jax.jacfwd, hessian, reverse_over_reverse])
def test_native_agrees_with_pure_jax(row, transform):
    def run(lowering):
        function, moving = row.of_moving(lowering, row.arguments())
        return jax.jit(transform(function, tuple(range(row.moving))))(*moving)

    assert_close(run("native"), run("jax"))


@every_row
def test_jacrev_equals_jacfwd(row, lowering):
    function, moving = row.of_moving(lowering, row.arguments())
    forward, reverse = (
        jax.jit(j(function, range(row.moving)))(*moving) for j in (jax.jacfwd, jax.jacrev)
    )
    assert_close(reverse, forward)


@every_row
def test_linear_transpose_twice(row, lowering):
    arguments = row.arguments()
    for index in range(row.linear):

        def linear(value, index=index):
            return row.function(lowering)(*arguments[:index], value, *arguments[index + 1 :])

        x = arguments[index]
        dy = normal(5, linear(x).shape)
        transposed = jax.linear_transpose(linear, x)
        assert_close(np.vdot(transposed(dy)[0], x), np.vdot(dy, linear(x)))
        assert_close(jax.linear_transpose(transposed, dy)((x,)), [linear(x)])


def test_a_transpose_in_the_grid_is_refused():
    x, grid = normal(0, (1, 1, 2, 2)), uniform(1, (1, 1, 1, 2))
    with pytest.raises(ValueError, match="not linear"):
        jax.linear_transpose(lambda g: jax_cann.grid_sample(x, g), grid)(x[..., :1, :1])
