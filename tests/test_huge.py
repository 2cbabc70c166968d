"""Arrays past 2^31 elements, at their far end: `make test ARGS="--huge -n0 tests/test_huge.py"`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_cann
from tests.support import assert_close, assert_same_bits, normal, uniform

HALF = jnp.float16


@pytest.fixture(autouse=True)
def opt_in(request):
    if not request.config.getoption("--huge"):
        pytest.skip("needs --huge")


def ending_in(tail, count):
    """Zeros, but for the last entries of a leading axis of `count`."""
    padding = [(count - len(tail), 0)] + [(0, 0)] * (tail.ndim - 1)
    array = jax.jit(lambda tail: jnp.pad(tail, padding))(tail)
    assert array.size > 2**31
    return array


def last(array, count=1):
    return np.array(np.asarray(array)[-count:])


@pytest.mark.parametrize("channel_last", [False, True])
def test_grid_sample(lowering, channel_last):
    count = 2**11 + 1
    tail = normal(0, (1, 256, 256, 16) if channel_last else (1, 16, 256, 256), HALF)
    grid = uniform(1, (count, 3, 5, 2))

    def sample(x, grid):
        return jax_cann.grid_sample(x, grid, channel_last=channel_last, lowering=lowering)

    x, dy = ending_in(tail, count), normal(2, jax.eval_shape(sample, tail, grid[-1:]).shape, HALF)
    assert_close(last(sample(x, grid)), sample(tail, grid[-1:]))
    # Pure JAX sums the gradient in a float32 copy of x, which would not fit.
    if lowering == "native":
        gradients = jax.vjp(sample, x, grid)[1](jnp.broadcast_to(dy, (count, *dy.shape[1:])))
        assert_close(list(map(last, gradients)), jax.vjp(sample, tail, grid[-1:])[1](dy))


def test_lookups_of_one_channel():
    tail, grid = normal(0, (2, 1, 2**14, 2**14), HALF), uniform(1, (9, 1, 3, 2))
    y = jax_cann.grid_sample(ending_in(tail, 9), grid, lowering="native")
    assert_close(last(y, 2), jax_cann.grid_sample(tail, grid[-2:], lowering="jax"))


def test_the_last_pixel_of_the_largest_plane():
    x = jax.jit(lambda: jnp.zeros((1, 1, 46340, 46341), HALF).at[0, 0, -1, -1].set(7))()
    y, pull_back = jax.vjp(
        lambda x: jax_cann.grid_sample(x, np.ones((1, 1, 1, 2)), align_corners=True), x
    )
    assert y.item() == 7
    assert np.asarray(pull_back(y)[0])[0, 0, -1, -2:].tolist() == [0, 7]


def test_stack_group_points():
    count, tail = 2**25 + 1, normal(0, (1, 64), HALF)
    y, pull_back = jax.vjp(
        lambda x: jax_cann.stack_group_points(x, [count - 1, 1], [[0]], [0, 1]),
        ending_in(tail, count),
    )
    assert_same_bits([y[..., 0], last(pull_back(y)[0])], [tail, tail])
    y = jax_cann.stack_group_points(tail, [1], jnp.zeros((2**20 + 1, 32), int), [0])
    assert_same_bits(last(y)[..., -1], tail)


def test_extract_glimpse():
    count, tail = 2**11 + 1, normal(0, (1, 512, 512, 4), HALF)

    def extract(x):
        return jax_cann.extract_glimpse_v2(
            x, (3, 3), np.full((count, 2), 509), False, False, noise="zero"
        )

    y, pull_back = jax.vjp(extract, ending_in(tail, count))
    assert_same_bits([last(y), last(pull_back(y)[0])[:, -3:, -3:]], [tail[:, -3:, -3:]] * 2)


def test_dropout():
    shape = (2**15 + 1, 2**16)
    y, mask = jax_cann.drop_out_v3(jnp.ones(shape, HALF), 0.5, 1)
    # One sweep of the threads further on is the same as an offset that is 8 larger.
    sweep = 8 * 256 * 624
    sweeps, rest = divmod(shape[0] * shape[1], sweep)
    expected_y, expected_mask = jax_cann.drop_out_v3(
        jnp.ones(sweep, HALF), 0.5, 1, 8 * sweeps, lowering="jax"
    )
    assert_same_bits(np.asarray(y).ravel()[-rest:], expected_y[:rest])
    assert_same_bits(last(mask, rest // 8), expected_mask[: rest // 8])


def test_ger():
    x1, x2 = normal(0, 2**15 + 1, HALF), normal(1, 2**16, HALF)
    assert_same_bits(last(jax_cann.ger(x1, x2, lowering="native")), x1[-1:, None] * x2[None])
