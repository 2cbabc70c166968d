"""The gradients of images so small that the native kernels take them from a padded copy."""

import functools

import jax
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import positions, with_holes
from tests.grid_sample.test_flows import assert_lowerings_agree, in_pixels
from tests.support import (
    assert_independent_of_threads,
    assert_native_agrees,
    normal,
    uniform,
    with_gradients,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize(
    ("shape", "points", "dtype"),
    [
        ((1, 28, 28), (28, 28), "float32"),
        ((1, 21, 35), (41, 37), "bfloat16"),
        ((1, 1, 17), (6, 7), "float16"),
        ((3, 11, 19), (41, 37), "float32"),
        ((4, 9, 17), (11, 19), "float16"),
        ((1, 97, 131), (101, 133), "float32"),
    ],
)
def test_holes_reach_only_the_points_that_read_them(shape, points, dtype, padding):
    x, dy = normal(0, (2, *shape), dtype), normal(1, (2, shape[0], *points), dtype)
    pixels = positions(points, *shape[1:])
    for arrays in [(dy, x), (with_holes(dy), x), (dy, with_holes(x))]:
        assert_lowerings_agree(*arrays, pixels, "bilinear", padding)


def test_an_axis_of_one_pixel_has_no_slope():
    @functools.partial(jax.jit, static_argnums=3)
    def gradients(dy, x, grid, lowering):
        sample = functools.partial(jax_cann.grid_sample, align_corners=True, lowering=lowering)
        return with_gradients(sample, dy, x, grid)

    x, dy = normal(0, (2, 1, 1, 17)), normal(1, (2, 1, 6, 7))
    assert_native_agrees(gradients, dy, x, uniform(2, (2, 6, 7, 2)))


def test_images_that_grids_share():
    @functools.partial(jax.jit, static_argnums=3)
    def gradients(dy, x, grids, lowering):
        sample = functools.partial(jax_cann.grid_sample, lowering=lowering)
        return with_gradients(jax.vmap(sample, (None, 0)), dy, x, grids)

    x, dy = normal(0, (5, 1, 16, 32)), normal(1, (3, 5, 1, 19, 23))
    grids = np.round(uniform(2, (3, 5, 19, 23, 2), 1.2) * 512) / 512 + 2**-11
    assert_native_agrees(gradients, dy, x, grids)


def test_the_same_bits_on_any_number_of_threads():
    x, pixels = normal(0, (150, 1, 28, 28)), 14 + uniform(1, (150, 28, 28, 2), 16)
    assert_independent_of_threads(lambda: in_pixels(x, x, pixels, "bilinear", "zeros", "native"))
