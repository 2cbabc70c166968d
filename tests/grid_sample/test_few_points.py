"""A few points in large images, whose gradient in x the native kernels add to in place."""

import numpy as np
import pytest

from tests.grid_sample.inputs import positions, scattered, with_holes
from tests.grid_sample.test_against_pytorch import STENCILS, check
from tests.grid_sample.test_flows import (
    assert_lowerings_agree,
    in_pixels,
    mapped_in_pixels,
    normalized,
)
from tests.support import (
    assert_independent_of_threads,
    assert_native_agrees,
    normal,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize("channels", [1, 3, 43])
@pytest.mark.parametrize(("axes", "interpolation"), STENCILS)
def test_points_that_share_their_pixels(torch, axes, interpolation, channels):
    sizes = (128, 256) if axes == 2 else (16, 32, 64)
    pixels = scattered(2, (1, 1, 19)[-axes:], sizes)
    grid = normalized(np.concatenate([pixels, pixels + 0.25], -2), sizes)
    check(torch, "native", normal(0, (2, channels, *sizes)), grid, (interpolation, "zeros", False))


@pytest.mark.parametrize("padding", ["zeros", "reflection", "wrap"])
def test_holes_reach_only_the_pixels_that_were_read(padding):
    x, dy = normal(0, (2, 5, 301, 303)), with_holes(normal(1, (2, 5, 7, 83)))
    assert_lowerings_agree(dy, x, positions((7, 83), 301, 303), "bilinear", padding)


def test_an_image_that_grids_share():
    pixels = scattered(6, (3, 11), (127, 131)).reshape(3, 2, 3, 11, 2)
    x, dy = normal(0, (2, 2, 127, 131)), normal(1, (3, 2, 2, 3, 11))
    assert_native_agrees(mapped_in_pixels, dy, x, pixels, (None, 0))


def test_the_same_bits_on_any_number_of_threads():
    x, dy = normal(0, (2, 19, 301, 303)), normal(1, (2, 19, 1, 600))
    pixels = scattered(2, (1, 600), (9, 9))
    assert_independent_of_threads(lambda: in_pixels(dy, x, pixels, "bilinear", "zeros", "native"))
