"""Grids that run down a tall image, which the native kernels sample in blocks or strips."""

import functools

import jax
import numpy as np
import pytest

from tests.grid_sample.inputs import laid_out, scattered, turned, with_holes
from tests.grid_sample.test_unmasked_reads import assert_lowerings_agree, sample
from tests.support import (
    assert_independent_of_threads,
    assert_native_agrees,
    assert_same_bits,
    normal,
    with_gradients,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")

HEIGHT, WIDTH = 1003, 70


@pytest.mark.parametrize(
    ("points", "channels", "dtype", "interpolation", "padding"),
    [
        ((32, 32), 1, "float32", "bilinear", "zeros"),
        ((33, 1025), 3, "float32", "bilinear", "border"),
        ((95, 47), 7, "bfloat16", "bilinear", "wrap"),
        ((78, 130), 2, "float16", "nearest", "zeros"),
        ((64, 97), 3, "float32", "bicubic", "reflection"),
        ((129, 40), 2, "float32", "bilinear", "zeros"),
        ((331, 45), 3, "bfloat16", "nearest", "border"),
    ],
)
def test_lowerings_agree(points, channels, dtype, interpolation, padding):
    x = with_holes(normal(0, (2, channels, HEIGHT, WIDTH), dtype))
    for pace, degrees in [(1, 90), (1, 270), (0.7, 70), (2.5, 100)]:
        pixels = turned(points, HEIGHT, WIDTH, pace, degrees)
        pixels[1, 1, 20], pixels[1, -1, -1] = np.nan, np.inf
        assert_lowerings_agree(x, pixels, interpolation, padding, False)


def test_a_half_precision_grid():
    pixels = turned((45, 77), HEIGHT, WIDTH, 1, 90).astype(np.float16)
    x = normal(0, (2, 3, HEIGHT, WIDTH), "float16")
    assert_lowerings_agree(x, pixels, "bilinear", "zeros", False)


def test_each_image_of_a_batch_goes_its_own_way():
    pixels = np.stack([turned((170, 990), HEIGHT, WIDTH, 1, d)[0] for d in (90, 3, 265)])
    x = normal(0, (3, 3, HEIGHT, WIDTH))

    def native(x, pixels):
        return sample(x, pixels, "bilinear", "zeros", False, "native")

    assert_lowerings_agree(x, pixels, "bilinear", "zeros", False)
    assert_independent_of_threads(lambda: native(x, pixels))
    shared = jax.vmap(native, (None, 0))(x[:1], pixels[:, None])
    assert_same_bits(shared[2], native(x[:1], pixels[2:]))


@pytest.mark.parametrize(
    ("points", "channels", "channel_last", "degrees", "interpolation"),
    [
        ((33, 1025), 3, True, 90, "bilinear"),
        ((70, 1040), 3, False, 25, "bilinear"),
        ((32, 1040), 3, False, 25, "bicubic"),
        ((35, 1100), 5, True, 100, "nearest"),
    ],
)
def test_long_lines_across_a_wide_image(points, channels, channel_last, degrees, interpolation):
    @functools.partial(jax.jit, static_argnums=3)
    def run(dy, x, pixels, lowering):
        def of(x, pixels):
            return sample(x, pixels, interpolation, "zeros", channel_last, lowering)

        return with_gradients(of, dy, x, pixels)

    x, dy = normal(0, (1, channels, HEIGHT, 1030)), normal(1, (1, channels, *points))
    if channel_last:
        x, dy = np.moveaxis(x, 1, -1), np.moveaxis(dy, 1, -1)
    pixels = turned(points, HEIGHT, 1030, 1, degrees)[:1]
    assert_native_agrees(run, dy, x, pixels)
    assert_independent_of_threads(lambda: run(dy, x, pixels, "native"))


@pytest.mark.parametrize(
    ("sizes", "channels", "channel_last", "interpolation", "padding"),
    [
        ((1100, 256), 1, False, "bilinear", "zeros"),
        ((70, 128), 1, False, "nearest", "border"),
        ((1500, 48), 3, True, "bilinear", "wrap"),
        ((61, 64), 2, True, "bicubic", "reflection"),
        ((90, 128), 37, False, "bilinear", "zeros"),
        ((9, 11, 48), 4, False, "bilinear", "border"),
    ],
)
def test_the_gradient_of_an_image_of_a_round_width(
    sizes, channels, channel_last, interpolation, padding
):
    @functools.partial(jax.jit, static_argnums=3)
    def run(dy, x, pixels, lowering):
        def of(x):
            return sample(x, pixels, interpolation, padding, channel_last, lowering)

        return with_gradients(of, dy, x)

    points = sizes[::-1]
    is_flat = len(sizes) == 2
    pixels = turned(points, *sizes, 1.05, 90)[:1] if is_flat else scattered(1, points, sizes)
    x = laid_out(normal(0, (1, channels, *sizes)), channel_last)
    dy = laid_out(normal(1, (1, channels, *points)), channel_last)
    assert_native_agrees(run, dy, x, pixels)
    assert_independent_of_threads(lambda: run(dy, x, pixels, "native"))
