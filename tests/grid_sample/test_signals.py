"""Images of one line or one column, which is how 1-D signals are sampled."""

import numpy as np
import pytest

from tests.grid_sample.inputs import positions, with_holes
from tests.grid_sample.test_against_pytorch import PADDINGS, check
from tests.grid_sample.test_flows import assert_lowerings_agree, in_pixels
from tests.support import assert_independent_of_threads, normal, uniform

pytestmark = pytest.mark.usefixtures("quick_compilation")

SIZES = [pytest.param((1, 61), id="line"), pytest.param((61, 1), id="column")]
INTERPOLATIONS = ["bilinear", "bicubic"]


def around_signal(points, sizes, across, along):
    """On steps that float32 turns into pixels exactly, as the oracle does."""
    grid = uniform(1, (*points, 2)) * np.where(np.array(sizes[::-1]) == 1, across, along)
    return (np.round(grid * 2**11) + 0.5) / 2**11


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    ("batch", "channels", "points", "dtype"),
    [
        (2, 1, (23, 29), "float32"),
        (2, 3, (601, 1), "float32"),
        (1, 9, (1, 77), "bfloat16"),
        (40, 2, (9, 1), "float32"),
    ],
)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("sizes", SIZES)
def test_points_on_and_beside_the_signal(
    torch, sizes, interpolation, batch, channels, points, dtype, padding
):
    x = normal(0, (batch, channels, *sizes), dtype)
    grid = around_signal((batch, *points), sizes, across=5, along=1.1)
    modes = interpolation, padding, False
    check(torch, "native", x, grid.astype(dtype), modes, [(False, False), (True, True)])


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    ("batch", "channels", "points", "dtype"),
    [(2, 3, (301, 1), "float32"), (1, 5, (1, 77), "bfloat16"), (40, 1, (9, 1), "float32")],
)
@pytest.mark.parametrize("sizes", SIZES)
def test_bicubic_points_within_a_pixel_of_the_signal(
    torch, sizes, batch, channels, points, dtype, padding
):
    x = normal(0, (batch, channels, *sizes), dtype)
    grid = around_signal((batch, *points), sizes, across=1.9, along=0.97)
    modes = "bicubic", padding, False
    check(torch, "native", x, grid.astype(dtype), modes, [(False, False), (True, True)])


@pytest.mark.parametrize("padding", ["zeros", "wrap"])
def test_holes_in_a_signal_that_bicubic_points_follow(padding):
    x, dy = normal(0, (2, 3, 1, 201)), normal(1, (2, 3, 1, 201))
    pixels = 0.9 * uniform(1, (2, 1, 201, 2))
    pixels[..., 0] += np.arange(201)
    for arrays in [(with_holes(dy), x), (dy, with_holes(x))]:
        assert_lowerings_agree(*arrays, pixels, "bicubic", padding)


@pytest.mark.parametrize("sizes", SIZES)
def test_a_signal_resized_in_both_directions(torch, sizes):
    """The grid is a lattice, whose axes must not be mistaken for each other."""
    grid = np.stack(np.meshgrid(np.linspace(-0.9, 0.8, 33), np.linspace(-0.7, 0.95, 20)), -1)
    x = normal(0, (1, 2, *sizes))
    check(torch, "native", x, grid[None].astype(np.float32), ("bilinear", "zeros", False))


@pytest.mark.parametrize("padding", [*PADDINGS, "wrap"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("sizes", SIZES)
def test_holes_reach_only_the_points_that_read_them(sizes, interpolation, channels, padding):
    x, dy = normal(0, (2, channels, *sizes)), normal(1, (2, channels, 9, 21))
    pixels = positions((9, 21), *sizes)
    for arrays in [(dy, x), (with_holes(dy), x), (dy, with_holes(x))]:
        assert_lowerings_agree(*arrays, pixels, interpolation, padding)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_the_same_bits_on_any_number_of_threads(interpolation):
    x = normal(0, (1, 2, 90_000, 1))
    pixels = uniform(1, (1, 90_000, 1, 2))
    pixels[0, :, 0, 1] += np.arange(90_000)
    assert_independent_of_threads(lambda: in_pixels(x, x, pixels, interpolation, "zeros", "native"))
