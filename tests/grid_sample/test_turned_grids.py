"""Turned grids on a few float32 planes, of which the kernels sample several lines at a time."""

import numpy as np
import pytest

from tests.grid_sample.inputs import turned, with_holes
from tests.grid_sample.test_unmasked_reads import assert_lowerings_agree, sample
from tests.support import (
    assert_independent_of_threads,
    assert_same_bits,
    normal,
    on_each_instruction_set,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")

SIZES = (611, 637)


@pytest.mark.parametrize(
    ("points", "channels", "interpolation", "padding"),
    [
        ((32, 128), 1, "bilinear", "zeros"),
        ((33, 129), 3, "bilinear", "border"),
        ((39, 143), 4, "bilinear", "reflection"),
        ((41, 2049), 2, "bilinear", "zeros"),
        ((33, 130), 1, "nearest", "wrap"),
        ((34, 4099), 3, "nearest", "reflection"),
        ((47, 700), 7, "nearest", "zeros"),
    ],
)
def test_lowerings_agree(points, channels, interpolation, padding):
    x = with_holes(normal(0, (2, channels, *SIZES)))
    for pace, degrees in [(1, 20), (0.5, 135), (1, 270), (1.4, 300)]:
        pixels = turned(points, *SIZES, pace, degrees)
        assert_lowerings_agree(x, pixels, interpolation, padding, False)
        pixels[1, 1, 20], pixels[1, -1, -1] = np.nan, np.inf
        assert_lowerings_agree(x, pixels, interpolation, padding, False)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_the_same_bits_on_any_number_of_threads(interpolation):
    x, pixels = normal(0, (2, 3, *SIZES)), turned((203, 650), *SIZES, 1, 40)
    # Flat lines, as in a patch, among the turned ones, and a hole under only some of them.
    pixels[:, :50] = turned((50, 650), *SIZES, 0.9, 0)
    x[1, 0, 280:330, 300] = np.nan
    assert_independent_of_threads(
        lambda: sample(x, pixels, interpolation, "zeros", False, "native")
    )


@pytest.mark.parametrize("degrees", [0, 50])
@pytest.mark.parametrize("width", [1024, 1021])
@pytest.mark.parametrize(
    ("channels", "interpolation"),
    [(1, "bilinear"), (3, "bilinear"), (3, "nearest"), (2, "bicubic")],
)
@pytest.mark.usefixtures("each_kind_of_store")
def test_a_large_result_with_each_kind_of_store(channels, interpolation, width, degrees):
    """Each half alone is too small to bypass the caches."""
    x = normal(0, (2, channels, *SIZES))
    x[1, 0, 300, 300] = np.nan
    pixels = turned((1504 // channels // 16 * 16 + 16, width), *SIZES, 0.6, degrees)
    # So that the grid is no lattice.
    pixels[:, :, ::2, 1] += np.arange(pixels.shape[1])[:, None] % 2 / 8
    modes = (interpolation, "zeros", False, "native")

    def whole_and_halves():
        halves = [sample(x[i : i + 1], pixels[i : i + 1], *modes) for i in range(2)]
        return sample(x, pixels, *modes), np.concatenate(halves)

    for name, (whole, halves) in on_each_instruction_set(whole_and_halves):
        assert whole.nbytes > 12e6
        assert_same_bits(whole, halves, name)
