"""The gradient in x of up to four channels, which the native kernels add a whole box at a time."""

import functools

import jax
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import flow, scattered
from tests.support import assert_independent_of_threads, assert_native_agrees, normal

pytestmark = pytest.mark.usefixtures("quick_compilation")


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def gradient(dy, pixels, sizes, interpolation, padding, lowering):
    def sample(x):
        return jax_cann.grid_sample(
            x, pixels, interpolation, padding, normalized=False, lowering=lowering
        )

    return jax.vjp(sample, np.zeros((*dy.shape[:2], *sizes), dy.dtype))[1](dy)


@pytest.mark.parametrize(
    ("channels", "padding"), [(1, "reflection"), (2, "zeros"), (3, "border"), (4, "wrap")]
)
@pytest.mark.parametrize(
    ("sizes", "interpolation"),
    [
        ((131, 203), "bilinear"),
        ((131, 203), "bicubic"),
        ((21, 30, 43), "bilinear"),
        ((9, 14, 43), "bicubic"),
    ],
)
def test_bands_of_the_image_add_up_to_the_same_bits(sizes, interpolation, channels, padding):
    dy = normal(0, (1, channels, *sizes))
    dy[0, -1].flat[1000] = np.nan
    for pixels in (flow(sizes), scattered(1, sizes, sizes)):
        arguments = (dy, pixels.astype(np.float32), sizes, interpolation, padding)
        assert_native_agrees(gradient, *arguments)
        assert_independent_of_threads(functools.partial(gradient, *arguments, "native"))


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_tiles_down_a_column_add_up_with_tiles_along_a_line(interpolation):
    """At this width, the two kinds of tile take different kernels."""
    sizes = (160, 160)
    pixels = flow(sizes).astype(np.float32)
    pixels[:, 70:] = pixels[:, 70:, :, ::-1]
    arguments = (normal(0, (1, 3, *sizes)), pixels, sizes, interpolation, "zeros")
    assert_native_agrees(gradient, *arguments)
    assert_independent_of_threads(functools.partial(gradient, *arguments, "native"))


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_the_points_of_a_magnified_image_add_up(interpolation):
    points, sizes = (301, 277), (75, 69)
    pixels = flow(points).astype(np.float32) / 4
    arguments = (normal(0, (1, 1, *points)), pixels, sizes, interpolation, "zeros")
    assert_native_agrees(gradient, *arguments)
    assert_independent_of_threads(functools.partial(gradient, *arguments, "native"))


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("channels", [1, 3])
def test_an_infinite_dy_reaches_only_its_taps(backend, channels, interpolation):
    sizes = (12, 12)
    dy, pixels = np.zeros((1, channels, 1, 37), np.float32), np.zeros((1, 1, 37, 2), np.float32)
    dy[0, -1, 0, -2:] = np.inf
    corner = -1.5 if interpolation == "bicubic" else -0.25
    pixels[0, 0, -2:] = (40, 40), (corner, corner)
    expected = np.zeros((1, channels, *sizes), np.float32)
    expected[0, -1, 0, 0] = np.inf
    (dx,) = gradient(dy, pixels, sizes, interpolation, "zeros", backend)
    np.testing.assert_array_equal(dx, expected)
