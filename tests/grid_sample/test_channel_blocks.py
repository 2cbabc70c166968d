"""Images of so many channels that the native kernels may read them a block at a time."""

import pytest

from tests.grid_sample.inputs import flow, positions, scattered, with_holes
from tests.grid_sample.test_against_pytorch import check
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


@pytest.mark.parametrize(
    ("shape", "points", "dtype"),
    [
        pytest.param((64, 65, 67), (3, 25), "float32", id="gathered"),
        pytest.param((133, 65, 67), (41, 61), "bfloat16", id="repacked in blocks of 19"),
        pytest.param((67, 65, 67), (41, 61), "float32", id="no divisor"),
        pytest.param((96, 129, 127), (31, 47), "float32", id="sparse and past the caches"),
        pytest.param((64, 17, 19, 23), (3, 9, 31), "float32", id="volume"),
    ],
)
@pytest.mark.parametrize("interpolation", ["bilinear", "nearest"])
def test_scattered_points(interpolation, shape, points, dtype):
    x, dy = normal(0, (2, *shape), dtype), normal(1, (2, shape[0], *points), dtype)
    assert_lowerings_agree(dy, x, scattered(2, points, shape[1:]), interpolation, "zeros")


def test_a_small_crop_that_follows_the_rows():
    x, dy = normal(0, (1, 80, 65, 67)), normal(1, (1, 80, 11, 37))
    assert_lowerings_agree(dy, x, flow((11, 37)) + 20, "bilinear", "zeros")


@pytest.mark.parametrize(
    ("interpolation", "padding"), [("bilinear", "border"), ("bicubic", "zeros")]
)
def test_a_hole_in_one_block_reaches_only_the_points_that_read_it(interpolation, padding):
    x, dy = normal(0, (2, 64, 65, 67)), normal(1, (2, 64, 31, 37))
    x[:, 40:41] = with_holes(x[:, 40:41])
    assert_lowerings_agree(dy, x, positions((31, 37), 65, 67), interpolation, padding)


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0)])
def test_images_or_grids_that_a_batch_shares(in_axes):
    mapped = normal(0, (3, 2, 64, 65, 67)), scattered(6, (9, 23), (65, 67)).reshape(3, 2, 9, 23, 2)
    arrays = [array if axis == 0 else array[0] for array, axis in zip(mapped, in_axes, strict=True)]
    assert_native_agrees(mapped_in_pixels, normal(1, (3, 2, 64, 9, 23)), *arrays, in_axes)


def test_the_same_bits_on_any_number_of_threads():
    x, dy = normal(0, (1, 112, 65, 67)), normal(1, (1, 112, 41, 61))
    pixels = scattered(1, (41, 61), (65, 67))
    assert_independent_of_threads(lambda: in_pixels(dy, x, pixels, "bilinear", "zeros", "native"))


@pytest.mark.parametrize(
    ("channels", "dtype"), [(72, "float32"), (133, "float32"), (136, "float16")]
)
@pytest.mark.parametrize("interpolation", ["bilinear", "nearest", "bicubic"])
def test_rows_wider_than_a_stage(torch, interpolation, channels, dtype):
    grid = normalized(scattered(2, (19, 31), (4, 8)), (4, 8))
    x = normal(0, (2, channels, 4, 8), dtype)
    check(torch, "native", x, grid, (interpolation, "zeros", False), [(True, True), (True, False)])
