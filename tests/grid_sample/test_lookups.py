"""Batches of few points in each image, which the native kernels sample in stacks."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import scattered
from tests.grid_sample.test_flows import assert_lowerings_agree, in_pixels
from tests.grid_sample.test_unmasked_reads import sample
from tests.support import (
    assert_independent_of_threads,
    assert_native_agrees,
    assert_same_bits,
    normal,
    with_gradients,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize(
    ("count", "sizes", "points", "dtype", "interpolation", "padding"),
    [
        (3, (5, 6), (1, 1), "float32", "bilinear", "zeros"),
        (513, (1, 40), (1, 9), "float32", "bilinear", "zeros"),
        (40, (1, 40), (1, 9), "float32", "bilinear", "wrap"),
        (40, (1, 40), (1, 9), "float32", "bilinear", "reflection"),
        (20, (23, 30), (9, 9), "float32", "bilinear", "reflection"),
        (9, (30, 1), (1, 127), "float16", "bilinear", "wrap"),
        (70, (9, 11), (3, 3), "bfloat16", "bilinear", "wrap"),
        (70, (9, 11), (3, 5), "float32", "nearest", "zeros"),
        (31, (19, 21), (2, 5), "float32", "bicubic", "zeros"),
        (31, (3, 4), (2, 5), "float32", "bicubic", "border"),
        (25, (4, 5, 6), (3, 3, 3), "float32", "bilinear", "zeros"),
    ],
)
def test_holes_stay_in_their_own_image(count, sizes, points, dtype, interpolation, padding):
    x, dy = normal(0, (count, 1, *sizes), dtype), normal(2, (count, 1, *points), dtype)
    pixels = scattered(count, points, sizes)
    assert_lowerings_agree(dy, x, pixels, interpolation, padding)
    x[1::7] = np.nan
    pixels[2].flat[0] = np.nan
    assert_lowerings_agree(dy, x, pixels, interpolation, padding)


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6))
def in_layout(dy, x, pixels, interpolation, x_last, y_last, lowering):
    """Takes and gives channels-first arrays."""

    def of(x, pixels):
        y = jax_cann.grid_sample(
            jnp.moveaxis(x, 1, -1) if x_last else x,
            pixels,
            interpolation,
            channel_last=x_last,
            output_channel_last=y_last,
            normalized=False,
            lowering=lowering,
        )
        return jnp.moveaxis(y, -1, 1) if y_last else y

    return with_gradients(of, dy, x, pixels)


@pytest.mark.parametrize(
    ("count", "channels", "points", "dtype", "interpolation", "x_last", "y_last"),
    [
        (600, 2, 1, "float32", "bilinear", False, False),
        (300, 67, 1, "bfloat16", "bilinear", False, False),
        (530, 19, 1, "float32", "nearest", True, False),
        (3, 19, 2, "float16", "bilinear", False, False),
        (129, 5, 4, "float32", "nearest", False, False),
        (41, 32, 12, "float32", "bilinear", False, False),
        (7, 1030, 3, "float32", "bilinear", False, False),
        (50, 67, 11, "float32", "bilinear", False, False),
        (41, 3, 9, "bfloat16", "bicubic", False, False),
        (50, 4, 63, "float32", "bilinear", False, False),
        (129, 7, 25, "float16", "nearest", False, False),
        (70, 19, 9, "float32", "bilinear", False, True),
        (70, 3, 25, "float32", "bilinear", True, False),
        (70, 3, 25, "float32", "bilinear", True, True),
        (9, 2, 127, "float16", "bilinear", True, True),
        (129, 4, 4, "float32", "nearest", True, True),
        (41, 67, 13, "float32", "nearest", True, True),
        (41, 72, 13, "float32", "bilinear", True, True),
        (41, 3, 9, "float32", "bicubic", True, True),
        (41, 5, 9, "bfloat16", "bicubic", True, True),
    ],
)
def test_several_channels(count, channels, points, dtype, interpolation, x_last, y_last):
    x = normal(0, (count, channels, 6, 7), dtype)
    dy = normal(2, (count, channels, 1, points), dtype)
    others = scattered(count, (1, points), (6, 7)), interpolation, x_last, y_last
    assert_native_agrees(in_layout, dy, x, *others)
    x[1, 0] = dy[2, -1] = np.nan
    assert_native_agrees(in_layout, dy, x, *others)


@pytest.mark.parametrize(("channels", "is_last"), [(1, False), (3, False), (3, True), (9, True)])
def test_each_image_gets_its_own_gradient(channels, is_last):
    numbers = np.arange(1030, dtype=np.float32).reshape(-1, 1, 1, 1)
    x, dy = np.zeros((1030, channels, 3, 4), np.float32), np.tile(numbers, (1, channels, 1, 7))
    pixels = np.tile(np.float32([2.5, 2]), (1030, 1, 7, 1))
    expected = x.copy()
    expected[:, :, 2:, 2:] = 3.5 * numbers
    _, dx, _ = in_layout(dy, x, pixels, "bilinear", is_last, is_last, "native")
    assert_same_bits(dx, expected)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("points", [1, 3, 7, 41, 47, 55, 61, 127])
def test_each_point_reads_its_own_image(points, interpolation):
    """For several of these counts, n * (1 / n) is below 1 in float32."""
    numbers = np.arange(1030, dtype=np.float32).reshape(-1, 1, 1, 1)
    x, pixels = np.tile(numbers, (1, 1, 3, 4)), np.ones((1030, 1, points, 2), np.float32)
    y = sample(x, pixels, interpolation, "zeros", False, "native")
    assert_same_bits(y, np.tile(numbers, points))


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_a_few_points_in_more_planes_than_the_caches_hold(interpolation):
    x, pixels = normal(0, (50, 67, 31, 33)), scattered(50, (5, 7), (31, 33))
    assert_native_agrees(sample, x, pixels, interpolation, "zeros", False)


def test_a_batch_that_shares_its_images_or_its_grid():
    x, pixels = normal(0, (3, 40, 1, 9, 11)), scattered(120, (3, 3), (9, 11))
    pixels = pixels.reshape(3, 40, 3, 3, 2)

    def native(x, pixels):
        return sample(x, pixels, "nearest", "zeros", False, "native")

    assert_same_bits(jax.vmap(native, (None, 0))(x[0], pixels)[2], native(x[0], pixels[2]))
    assert_same_bits(jax.vmap(native, (0, None))(x, pixels[0])[2], native(x[2], pixels[0]))


def test_the_same_bits_on_any_number_of_threads():
    x, pixels = normal(0, (9001, 1, 9, 11)), scattered(9001, (3, 5), (9, 11))
    dy, x[::500] = normal(2, (9001, 1, 3, 5)), np.nan
    assert_independent_of_threads(lambda: in_pixels(dy, x, pixels, "bilinear", "zeros", "native"))
