"""Long runs of points in few channels, which the native kernels plan and sample in one loop."""

import numpy as np
import pytest

from tests.grid_sample import test_unmasked_reads as unmasked
from tests.grid_sample.inputs import flow, laid_out, positions, scattered, turned, with_holes
from tests.support import (
    assert_independent_of_threads,
    assert_native_agrees,
    assert_same_bits,
    normal,
    on_each_instruction_set,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")

SIZES = (97, 131)
MODES = pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
LAYOUTS = pytest.mark.parametrize(
    ("channels", "channel_last"),
    [(1, False), (3, False), (7, False), (2, True), (3, True), (4, True)],
)


def sample(x, pixels, interpolation, padding, channel_last, lowering):
    """x has its channels first."""
    image = laid_out(x, channel_last)
    return unmasked.sample(image, pixels, interpolation, padding, channel_last, lowering)


def partly_a_flow():
    pixels = turned(SIZES, *SIZES, 0.9, 50)
    pixels[:, 40:60] = flow(SIZES)[:, 40:60]
    return pixels


@MODES
@LAYOUTS
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection", "wrap"])
def test_turned_and_scattered_grids(padding, channels, channel_last, interpolation):
    x = normal(0, (2, channels, *SIZES))
    for pixels in (turned(SIZES, *SIZES, 1.2, 50), partly_a_flow(), positions(SIZES, *SIZES)):
        for image in (x, with_holes(x)):
            assert_native_agrees(sample, image, pixels, interpolation, padding, channel_last)


@MODES
@pytest.mark.parametrize("count", [64, 65, 128, 129, 137, 256, 257, 515, 4097, 4099 + 256])
@pytest.mark.parametrize("channel_last", [False, True])
def test_runs_that_end_anywhere(channel_last, count, interpolation):
    x, pixels = normal(0, (2, 3, *SIZES)), scattered(2, (1, count), SIZES)
    assert_native_agrees(sample, x, pixels, interpolation, "zeros", channel_last)


@MODES
@LAYOUTS
def test_the_same_bits_as_a_tile_at_a_time(channels, channel_last, interpolation):
    """A float16 grid is converted tile by tile. It holds these positions exactly."""
    x, pixels = normal(0, (2, channels, *SIZES)), turned(SIZES, *SIZES, 1.2, 50)
    x[1, 0, 70, 70] = np.nan
    modes = (interpolation, "zeros", channel_last, "native")
    for name, (piped, tiled) in on_each_instruction_set(
        lambda: [sample(x, pixels.astype(dtype), *modes) for dtype in ("float32", "float16")]
    ):
        assert_same_bits(piped, tiled, name)


@pytest.mark.parametrize("channel_last", [False, True])
def test_the_same_bits_on_any_number_of_threads(channel_last):
    x, pixels = normal(0, (2, 3, *SIZES)), np.tile(partly_a_flow(), (1, 4, 1, 1))
    x[1, 0, 70, 70] = np.nan
    assert_independent_of_threads(
        lambda: sample(x, pixels, "bilinear", "zeros", channel_last, "native")
    )
