"""Inputs on which other libraries have gone wrong, and those that PyTorch leaves undefined."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_cann
from tests.support import (
    DTYPES,
    assert_close,
    assert_independent_of_threads,
    normal,
    uniform,
    with_gradients,
)

ROW = np.array([10, 20, 30, 40], np.float32).reshape(1, 1, 1, 4)
CORNER = np.array([[0, 0], [0, 4]], np.float32).reshape(1, 1, 2, 2)
INTERPOLATIONS = ["bilinear", "nearest", "bicubic"]
PADDINGS = ["zeros", "border", "reflection"]


def along_x(*coordinates):
    return np.array([[x, 0] for x in coordinates], np.float32).reshape(1, 1, -1, 2)


def values_and_slopes(x, grid, *modes, lowering):
    y, pull_back = jax.vjp(lambda g: jax_cann.grid_sample(x, g, *modes, lowering=lowering), grid)
    return np.ravel(y).tolist(), np.reshape(pull_back(jnp.ones_like(y))[0], (-1, 2))


def test_half_a_pixel_outside(backend):
    assert jax_cann.grid_sample(ROW, along_x(1), lowering=backend).item() == 20


def at_point(point, lowering):
    grid = point.reshape(1, 1, 1, 2)
    return jax_cann.grid_sample(CORNER, grid, align_corners=True, lowering=lowering).sum()


def test_second_derivatives(backend):
    assert jax.hessian(at_point)(jnp.zeros(2), backend).tolist() == [[0, 1], [1, 0]]


def test_forward_mode(backend):
    function = functools.partial(at_point, lowering=backend)
    assert jax.jvp(function, [jnp.zeros(2)], [jnp.array([1.0, 0.0])])[1] == 1


def test_half_precision_in_a_wide_image(backend):
    x = (np.arange(1024) % 2).astype(jnp.bfloat16).reshape(1, 1, 1, -1)
    grid = along_x(0.75).astype(jnp.bfloat16)
    assert jax_cann.grid_sample(x, grid, lowering=backend).item() == 0.5


def test_mixed_precision(backend):
    y = jax_cann.grid_sample(ROW.astype(np.float16), along_x(0), lowering=backend)
    assert (y.dtype, y.item()) == (np.float16, 25)


def test_ties_go_to_the_even_pixel(backend):
    y = jax_cann.grid_sample(ROW, along_x(-0.5, 0, 0.5), "nearest", lowering=backend)
    assert y.ravel().tolist() == [10, 30, 30]


def test_nearest_at_the_ends_of_the_image_and_of_int32(backend):
    columns = [-0.51, -0.5, 3.49, 3.5, 2.0**31 - 128, 2.0**31, -(2.0**31), 2.0**32, np.nan]
    y = jax_cann.grid_sample(ROW, along_x(*columns), "nearest", normalized=False, lowering=backend)
    assert y.ravel().tolist() == [0, 10, 40, 0, 0, 0, 0, 0, 0]


def test_one_pixel_axis(backend):
    x, grid = np.full((1, 1, 1, 1), 7.0), np.array([5.0, -3.0]).reshape(1, 1, 1, 2)
    assert jax_cann.grid_sample(x, grid, "bilinear", "reflection", True, lowering=backend) == 7


@pytest.mark.parametrize(
    ("padding", "expected"),
    [("border", [0, 15, 0]), ("reflection", [0, 15, 0]), ("zeros", [15, 15, -60])],
)
def test_gradient_on_the_edge(backend, padding, expected):
    _, slopes = values_and_slopes(
        ROW, along_x(-1, 0, 1), "bilinear", padding, True, lowering=backend
    )
    assert slopes[:, 0].tolist() == expected


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize(
    ("padding", "expected"),
    [
        ("zeros", [0] * 5),
        ("border", [40, 10, 10, 40, 10]),
        ("reflection", [10] * 5),
        ("wrap", [10] * 5),
    ],
)
def test_non_finite_coordinates(backend, interpolation, padding, expected):
    # The last two are finite until they are scaled to pixels.
    grid = along_x(np.inf, -np.inf, np.nan, 3e38, -3e38)
    values, slopes = values_and_slopes(ROW, grid, interpolation, padding, lowering=backend)
    assert values == expected
    assert not slopes[:, 0].any()
    assert np.isfinite(slopes).all()


@pytest.mark.parametrize(
    ("padding", "slope"), [("zeros", 0), ("border", 2), ("reflection", 2), ("wrap", 2)]
)
def test_the_other_coordinate_of_a_non_finite_point(backend, padding, slope):
    x = np.array([[1, 5], [3, 9]], np.float32).reshape(1, 1, 2, 2)
    _, slopes = values_and_slopes(x, along_x(np.nan), "bilinear", padding, lowering=backend)
    assert slopes.tolist() == [[0, slope]]


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize(
    ("padding", "expected"),
    [("zeros", [0, 0, 0]), ("border", [40, 10, 40]), ("reflection", [25, 25, 25])],
)
def test_huge_coordinates(backend, interpolation, padding, expected):
    y = jax_cann.grid_sample(
        ROW, along_x(1e30, -1e30, 2**31), interpolation, padding, lowering=backend
    )
    tie = interpolation == "nearest" and padding == "reflection"
    assert y.ravel().tolist() == ([30] * 3 if tie else expected)


@pytest.mark.parametrize("channel_last", [False, True])
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_taps_outside_ignore_non_finite_neighbours(backend, interpolation, channel_last):
    x = np.full((1, 2, 6, 6), np.nan, np.float32)
    x[..., -1, -1] = 8
    distance = {"bilinear": 0.5, "nearest": 0.25, "bicubic": 1.5}[interpolation]
    grid = np.array([1 + distance * 0.4] * 2 + [9, 0], np.float32).reshape(1, 1, 2, 2)
    sample = functools.partial(
        jax_cann.grid_sample,
        interpolation_mode=interpolation,
        align_corners=True,
        channel_last=channel_last,
        output_channel_last=False,
        lowering=backend,
    )
    x = np.moveaxis(x, 1, -1) if channel_last else x
    y, dx, dgrid = with_gradients(sample, np.ones((1, 2, 1, 2), np.float32), x, grid)
    weight = {"bilinear": 0.5, "nearest": 1, "bicubic": -3 / 32}[interpolation]
    assert_close(y[0, 0, 0], np.array([8 * weight**2, 0]))
    assert np.isfinite(dx).all()
    assert np.isfinite(dgrid).all()


def test_a_flat_image_has_exactly_no_slope(backend):
    x, grid = np.full((1, 3, 40, 900), 254.3, np.float32), uniform(0, (1, 9, 9, 2), 0.9)
    assert not values_and_slopes(x, grid, lowering=backend)[1].any()


def test_a_bicubic_point_far_past_the_border_has_no_slope_even_at_a_hole(backend):
    x, grid = np.full((1, 1, 1, 4), np.nan, np.float32), along_x(-9, -2.75, 2.25, 9)
    slopes = values_and_slopes(x, grid, "bicubic", "border", lowering=backend)[1]
    assert np.asarray(slopes).reshape(4, 2)[:, 0].tolist() == [0] * 4


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_every_half_value_survives_a_copy(backend, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(jnp.dtype(dtype)).reshape(1, 1, 256, 256)
    centres = (np.arange(256, dtype=np.float32) + 0.5) / 128 - 1
    grid = np.stack(np.meshgrid(centres, centres), -1)[None]
    y = np.asarray(jax_cann.grid_sample(x, grid, "nearest", lowering=backend))
    with np.errstate(invalid="ignore"):
        x, y = x.astype(np.float32), y.astype(np.float32)
        is_denormal = abs(x) < np.finfo(np.float32).tiny
    np.testing.assert_array_equal(y[~is_denormal], x[~is_denormal])


@pytest.mark.parametrize(
    ("x_shape", "grid_shape"),
    [((0, 2, 3, 3), (0, 4, 5, 2)), ((1, 0, 3, 3), (1, 4, 5, 2)), ((1, 2, 3, 3), (1, 0, 5, 2))],
)
@pytest.mark.parametrize("channel_last", [False, True])
def test_empty_axes(lowering, x_shape, grid_shape, channel_last):
    x, grid = normal(0, x_shape), uniform(1, grid_shape)
    dy = np.ones((*x_shape[:2], *grid_shape[1:3]), np.float32)
    if channel_last:
        x, dy = np.moveaxis(x, 1, -1), np.moveaxis(dy, 1, -1)
    sample = functools.partial(jax_cann.grid_sample, channel_last=channel_last, lowering=lowering)
    assert_close(with_gradients(sample, dy, x, grid), (dy, 0 * x, 0 * grid))


@pytest.mark.parametrize("spread", [0.001, 1.1], ids=["one pixel", "everywhere"])
@pytest.mark.parametrize(
    "x_shape", [(1, 1, 300, 400), (1, 5, 200, 90), (3, 3, 90, 70), (1, 37, 60, 50)], ids=str
)
@pytest.mark.sampled
def test_the_same_bits_on_any_number_of_threads(backend, x_shape, spread):
    x, grid = normal(0, x_shape), uniform(1, (x_shape[0], 300, 301, 2), spread)
    dy = normal(2, (*x_shape[:2], 300, 301))
    sample = functools.partial(jax_cann.grid_sample, lowering=backend)
    run = jax.jit(functools.partial(with_gradients, sample))
    assert_independent_of_threads(lambda: run(dy, x, grid))
