"""The native kernels read boxes and padded copies with no masks, and that must never show."""

import functools

import jax
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import flow, positions, scattered, turned, with_holes
from tests.support import (
    assert_independent_of_threads,
    assert_native_agrees,
    normal,
    on_each_instruction_set,
    uniform,
    with_gradients,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def sample(x, pixels, interpolation, padding, channel_last, lowering):
    return jax_cann.grid_sample(
        x,
        pixels,
        interpolation,
        padding,
        channel_last=channel_last,
        normalized=False,
        lowering=lowering,
    )


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def channels_last(dy, x, pixels, interpolation, padding, lowering):
    def of(x, pixels):
        return sample(x, pixels, interpolation, padding, True, lowering)

    return with_gradients(of, dy, x, pixels)


def assert_lowerings_agree(*arguments):
    """NaN must be in the same places."""
    assert_native_agrees(sample, *arguments)


@pytest.mark.parametrize(
    ("channels", "padding"),
    [(2, "border"), (3, "zeros"), (5, "wrap"), (19, "zeros"), (70, "zeros")],
)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_holes_in_a_channels_last_image(interpolation, channels, padding):
    x = with_holes(normal(0, (2, 9, 13, channels)))
    assert_lowerings_agree(x, positions((41, 37), 9, 13), interpolation, padding, True)


@pytest.mark.parametrize("channels", [2, 3, 5, 16, 19, 70])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_holes_in_the_gradients_of_a_channels_last_image(interpolation, channels):
    """A vector of channels reaches into the next point of dy, and the next pixel of x."""
    x, dy = normal(0, (2, 29, 33, channels)), normal(1, (2, 27, 38, channels))
    x[0, ::7, ::9, 0] = dy[1, ::5, ::11, 0] = np.nan
    arguments = dy, x, positions((27, 38), 29, 33), interpolation, "zeros"
    assert_native_agrees(channels_last, *arguments)
    assert_independent_of_threads(lambda: channels_last(*arguments, "native"))


@pytest.mark.parametrize(
    ("channels", "dtype", "padding"),
    [
        (2, "float32", "wrap"),
        (3, "float32", "zeros"),
        (3, "bfloat16", "border"),
        (4, "float16", "reflection"),
    ],
)
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_holes_in_a_channels_last_flow(interpolation, channels, dtype, padding):
    """It ends on the last pixel of x, past which nothing may be read."""
    sizes = (23, 61)
    x, dy = (normal(seed, (2, *sizes, channels), dtype) for seed in (0, 1))
    pixels = np.concatenate([flow(sizes, step=1 / 4)] * 2).astype(np.float32)
    pixels[1, -1, -1] = 60, 22
    dy[1, ::5, ::11, 0] = np.nan
    assert_native_agrees(channels_last, dy, with_holes(x), pixels, interpolation, padding)


@pytest.mark.parametrize(("height", "width"), [(30, 1), (1, 30), (1, 1)])
@pytest.mark.parametrize("channels", [3, 16])
def test_a_channels_last_line(channels, height, width):
    x = normal(0, (2, height, width, channels))
    assert_lowerings_agree(x, positions((9, 21), height, width), "bilinear", "zeros", True)


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 28, 28), "float32"), ((1, 1, 17), "float16"), ((3, 11, 19), "bfloat16")],
)
def test_holes_in_a_small_image(shape, dtype, padding):
    x = with_holes(normal(0, (2, *shape), dtype))
    assert_lowerings_agree(x, positions((41, 37), *shape[1:]), "bilinear", padding, False)


@pytest.mark.parametrize(
    ("shape", "dtype", "padding"),
    [
        ((2, 45, 67), "float32", "zeros"),
        ((5, 3, 16), "float32", "border"),
        ((1, 5, 16), "float32", "reflection"),
        ((3, 45, 67), "bfloat16", "reflection"),
        ((9, 45, 67), "bfloat16", "zeros"),
        ((19, 20, 31), "float16", "wrap"),
    ],
)
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_zooms_mirrors_and_slight_turns(interpolation, shape, dtype, padding):
    x = with_holes(normal(0, (2, *shape), dtype))
    for pace, degrees in [
        (0.4, 0),
        (0.9, 5),
        (1, 180),
        (1.7, 0),
        (1.9, 0),
        (2.1, 0),
        (1, 12),
        (1, 90),
    ]:
        pixels = turned((29, 83), *shape[1:], pace, degrees)
        pixels[1, 7, 20], pixels[1, 9, 40] = np.nan, np.inf
        assert_lowerings_agree(x, pixels, interpolation, padding, False)


@pytest.mark.parametrize("channel_last", [False, True])
def test_lookups_in_a_large_batch(channel_last):
    x = normal(0, (400, 46, 62, 2) if channel_last else (400, 2, 46, 62))
    centres = np.round(4 * uniform(1, (400, 1, 1, 2), 40)) / 4 + [31, 23]
    pixels = (centres + np.moveaxis(np.indices((9, 9)), 0, -1) - 4).astype(np.float32)
    pixels[10, 0, 0], pixels[11], pixels[12, 8, 8], pixels[13] = np.nan, np.nan, np.inf, -1e30
    assert_lowerings_agree(x, pixels, "bilinear", "zeros", channel_last)


@pytest.mark.parametrize("channel_last", [False, True])
def test_a_tap_of_no_weight_passes_on_its_nan(backend, channel_last):
    x, pixels = np.full((1, 6, 6, 6), np.nan, np.float32), np.ones((1, 3, 16, 2), np.float32)
    pixels[0, :, :, 0] = [[-1], [-1.25], [6]]
    y = sample(x, pixels, "bilinear", "zeros", channel_last, backend)
    lines = np.moveaxis(y, 1 if channel_last else 2, 0)
    assert np.isnan(lines[0]).all()
    assert not lines[1:].any()


def test_an_infinite_pixel_reaches_only_the_bicubic_points_that_read_it(backend):
    x = np.zeros((1, 1, 9, 20), np.float32)
    x[..., 6, 0] = np.inf
    pixels = np.full((1, 3, 16, 2), 0.5, np.float32)
    pixels[0, 0, :, 1], pixels[0, 1, :, 1] = 3.5, [3.5, 4.5] * 8
    pixels[0, 2] = -3.5, 5.5
    y = np.asarray(sample(x, pixels, "bicubic", "zeros", False, backend))
    assert y[0, 0].tolist() == [[0] * 16, [0, -np.inf] * 8, [0] * 16]


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("channel_last", [False, True])
def test_a_flat_image_has_no_bicubic_slope_along_its_edges(channel_last, padding):
    x = np.full((1, 30, 30, 3) if channel_last else (1, 3, 30, 30), 254.3, np.float32)
    pixels = scattered(1, (16, 33), (30, 30))
    slopes = jax.jit(
        jax.grad(lambda at: sample(x, at, "bicubic", padding, channel_last, "native").sum())
    )
    # Zeros make a step across an edge.
    is_flat = ((pixels >= 1) & (pixels < 28)) | (padding != "zeros")
    for name, result in on_each_instruction_set(lambda: slopes(pixels)):
        assert not np.asarray(result)[is_flat].any(), name


def test_an_infinite_pixel_of_a_small_image_stays_infinite(backend):
    x = np.ones((1, 1, 16, 16), np.float32)
    x[..., 0, 0] = np.inf
    pixels = np.full((1, 16, 16, 2), 0.25, np.float32)
    pixels[0, 1], pixels[0, 2], pixels[0, 3] = -0.5, -1.5, 1
    y = sample(x, pixels, "bilinear", "zeros", False, backend)
    assert np.asarray(y)[0, 0, :4].tolist() == [[value] * 16 for value in (np.inf, np.inf, 0, 1)]


@pytest.mark.parametrize(
    ("shape", "channel_last"), [((20, 24, 3), True), ((20, 24, 19), True), ((3, 20, 24), False)]
)
def test_the_same_bits_on_any_number_of_threads(shape, channel_last):
    x, pixels = with_holes(normal(0, (2, *shape))), positions((131, 203), 20, 24)
    assert_independent_of_threads(
        lambda: [sample(x, pixels, "bilinear", "zeros", channel_last, "native")]
    )
