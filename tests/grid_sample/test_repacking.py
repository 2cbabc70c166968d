"""Channels-first images that the native kernels first copy with their channels last."""

import functools

import jax
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import flow, scattered, with_holes
from tests.grid_sample.test_flows import in_pixels
from tests.support import (
    assert_independent_of_threads,
    assert_native_agrees,
    normal,
    with_gradients,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")


@functools.partial(jax.jit, static_argnums=(3, 4))
def sample(dy, x, pixels, output_channel_last, lowering):
    def of_pixels(pixels):
        return jax_cann.grid_sample(
            x, pixels, output_channel_last=output_channel_last, normalized=False, lowering=lowering
        )

    return with_gradients(of_pixels, dy, pixels)


def assert_lowerings_agree(x, pixels, output_channel_last):
    dy = normal(1, (*pixels.shape[:-1], x.shape[1]), x.dtype)
    dy = dy if output_channel_last else np.moveaxis(dy, -1, 1)
    assert_native_agrees(sample, dy, x, pixels.astype(np.float32), output_channel_last)


@pytest.mark.parametrize(("channels", "output_channel_last"), [(3, False), (3, True), (5, False)])
def test_a_large_picture_read_down_its_columns(channels, output_channel_last):
    along_rows = flow((250, 900))
    pixels = along_rows[..., ::-1].copy()
    pixels[:, :3] = along_rows[:, 5:8]
    assert_lowerings_agree(normal(0, (1, channels, 897, 901)), pixels, output_channel_last)


@pytest.mark.parametrize("channels", [3, 5])
def test_points_scattered_over_a_large_picture(channels):
    pixels = np.random.default_rng(0).uniform(-3, 904, (1, 250, 900, 2))
    assert_lowerings_agree(normal(0, (1, channels, 897, 901)), pixels, False)


@pytest.mark.parametrize(("channels", "dtype"), [(9, "bfloat16"), (37, "float32")])
def test_a_flow_through_a_volume_of_many_channels(channels, dtype):
    sizes = (5, 11, 23)
    assert_lowerings_agree(normal(0, (1, channels, *sizes), dtype), flow(sizes), False)


@pytest.mark.parametrize(("count", "channels"), [(1, 9), (5, 19), (17, 9)])
def test_threads_keep_some_copies_and_share_the_rest(count, channels):
    x, pixels = normal(0, (count, channels, 21, 23)), scattered(count, (30, 37), (21, 23))
    assert_lowerings_agree(x, pixels, False)
    dy = normal(1, (count, channels, 30, 37))
    assert_independent_of_threads(lambda: sample(dy, x, pixels, False, "native"))


@pytest.mark.parametrize(
    ("count", "channels", "sizes"),
    [(1, 4, (83, 91)), (3, 7, (83, 91)), (1, 19, (83, 91)), (1, 3, (17, 19, 21))],
)
def test_threads_that_copy_the_same_image(count, channels, sizes):
    points = (*[1] * (len(sizes) - 1), 30_011)
    x, pixels = normal(0, (count, channels, *sizes)), scattered(count, points, sizes)
    assert_lowerings_agree(x, pixels, False)
    dy = normal(1, (count, channels, *points))
    assert_independent_of_threads(lambda: sample(dy, x, pixels, False, "native"))


@pytest.mark.parametrize(
    ("interpolation", "padding", "shape"),
    [
        ("bicubic", "reflection", (35, 19, 37)),
        ("bicubic", "zeros", (9, 11, 3)),
        ("bilinear", "zeros", (32, 9, 7)),
    ],
)
def test_a_flow_whose_gathers_would_cost_more(interpolation, padding, shape):
    x, dy = normal(0, (2, *shape)), normal(1, (2, *shape))
    pixels = np.tile(flow(shape[1:], step=1 / 4), (2, 1, 1, 1)).astype(np.float32)
    for image in (x, with_holes(x)):
        assert_native_agrees(in_pixels, dy, image, pixels, interpolation, padding)
