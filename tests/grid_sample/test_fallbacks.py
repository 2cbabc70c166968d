"""Paths read boxes and padded copies with no masks, and guess at a grid's order. On every way that
a call can run, neither may show."""

import numpy as np
import pytest

from benchmarks.paths import verbose
from jax_cann._core import library
from tests.grid_sample import calls, reference
from tests.grid_sample.inputs import flow, lattices, scattered, turned
from tests.support import assert_close, assert_same_bits, normal, on_each_instruction_set

LAYOUTS = pytest.mark.parametrize("layouts", [(False, False), (True, True)], ids=["planes", "rows"])


def every_result(x, pixels, interpolation="bilinear", padding="zeros", *, dy=None, **options):
    """Yields y and both gradients. With `through`, some way must have taken that path."""
    path, ran = options.pop("through", "general"), set()
    dy = np.ones((*x.shape[:2], *pixels.shape[1:-1]), x.dtype) if dy is None else dy
    run = calls.native(dy, x, pixels.astype(np.float32), interpolation, padding, **options)
    for _, results, taken in calls.every_way(run):
        ran.update(*taken.values())
        yield results
    assert path in ran


def assert_is_the_reference(x, pixels, interpolation="bilinear", padding="zeros", **options):
    dy = normal(1, (*x.shape[:2], *pixels.shape[1:-1]))
    expected = reference.sample(dy, x, pixels.astype(np.float32), interpolation, padding)
    for results in every_result(x, pixels, interpolation, padding, dy=dy, **options):
        assert_close(results, expected)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_one_point_that_strays_from_a_flow(interpolation):
    pixels, strays = flow((40, 64), step=1 / 4), [1, -1, 1.25, -1.25, 3, 1e30, np.nan, np.inf]
    for row, stray in enumerate(strays * 4):
        pixels[0, 4 + row, 17 + row % 6, row // len(strays) % 2] += stray
    assert_is_the_reference(normal(0, (1, 2, 40, 64)), pixels, interpolation, through="windows")


@pytest.mark.parametrize("axis", [0, 1])
def test_a_stray_point_anywhere_in_a_lattice(axis):
    pixels = lattices(120, (9, 11), (20, 30), 1)
    pixels.reshape(120, 99, 2)[np.arange(1, 100), np.arange(99), axis] += 2.5
    assert_is_the_reference(normal(0, (120, 1, 20, 30)), pixels, through="lattice")


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection", "wrap"])
def test_lines_and_columns_of_a_lattice_that_are_not_finite(padding):
    pixels = lattices(19, (9, 20), (20, 30), 1)
    for entry, value in enumerate((np.nan, np.inf, -np.inf, 1e30), 1):
        pixels[entry, :, entry, 0] = pixels[entry + 10, entry, :, 1] = value
    x = normal(0, (19, 2, 20, 30))
    assert_is_the_reference(x, pixels, "bilinear", padding, through="lattice")


@pytest.mark.parametrize("padding", ["zeros", "border"])
def test_a_hole_inside_one_plane_and_holes_beside_the_edges_of_a_later_one(padding):
    x = normal(0, (2, 7, 23, 61))
    x[0, 1, 11, 30] = x[:, 6, [1, -2]] = x[:, 6, :, [1, -2]] = np.nan
    pixels = turned((9, 83), 23, 61, pace=1.5, degrees=20)
    assert_is_the_reference(x, pixels, "bilinear", padding, through="boxes")


@LAYOUTS
def test_a_grid_that_is_a_flow_only_in_part(layouts):
    pixels = turned((97, 131), 97, 131, 0.9, 50)
    pixels[:, 40:60] = flow((97, 131))[:, 40:60]
    assert_is_the_reference(normal(0, (2, 3, 97, 131)), pixels, layouts=layouts, through="pipeline")


def test_a_batch_of_which_only_some_grids_are_steep():
    pixels = np.stack([turned((70, 90), 103, 70, 1, degrees)[0] for degrees in (90, 3, 265)])
    assert_is_the_reference(normal(0, (3, 3, 103, 70)), pixels, through="transposed")


@LAYOUTS
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("count", [129, 257, 515, 4097])
def test_a_pipeline_gives_the_bits_of_tiles_wherever_it_ends(count, interpolation, layouts):
    x, pixels = normal(0, (2, 3, 97, 131)), scattered(2, (1, count + 512), (97, 131))
    x[1, 0, 70, 70] = np.nan
    run = calls.native(
        normal(1, (2, 3, 1, count + 512)), x, pixels, interpolation, "zeros", layouts
    )
    others = ["patches", "packed"]

    def both_ways():
        with calls.overriding(others):
            piped, taken = calls.traced(run)
        assert "pipeline" in taken["forward"]
        with calls.overriding([*others, "pipeline"]):
            return piped[0], run()[0]

    for name, (piped, tiled) in on_each_instruction_set(both_ways):
        assert_same_bits(piped, tiled, name)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("points", [1, 3, 7, 41, 47, 55, 61, 127])
def test_each_point_of_a_stack_has_its_own_image(points, interpolation):
    """For several of these counts, n * (1 / n) is below 1 in float32."""
    numbers = np.arange(1030, dtype=np.float32).reshape(-1, 1, 1, 1)
    x, pixels = np.tile(numbers, (1, 1, 3, 4)), np.ones((1030, 1, points, 2))
    dy, sums = np.tile(numbers, points), np.zeros_like(x)
    sums[:, :, 1:2, 1:2] = points * numbers
    for y, dx, _ in every_result(x, pixels, interpolation, dy=dy, through="stacks"):
        assert_same_bits([y, dx], [dy, sums])


def test_whole_pixels_are_copied_and_the_padding_is_plus_zero():
    x, pixels = normal(0, (1, 2, 50, 70)), np.moveaxis(np.indices((56, 76))[::-1], 0, -1)[None] - 3
    for y, *_ in every_result(x, pixels, through="lattice"):
        assert_same_bits(y, np.pad(x, [(0, 0), (0, 0), (3, 3), (3, 3)]))


@pytest.mark.parametrize("sizes", [(4, 4), (8, 16)])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_points_outside_give_plus_zero(interpolation, sizes):
    x = -np.ones((1, 2, *sizes), np.float32)
    for y, *_ in every_result(x, np.full((1, 3, 11, 2), 50), interpolation):
        assert not y.view(np.uint32).any()


@LAYOUTS
def test_a_tap_of_no_weight_passes_on_its_nan(layouts):
    x, pixels = np.full((1, 6, 6, 6), np.nan, np.float32), np.ones((1, 3, 16, 2))
    pixels[0, :, :, 0] = [[-1], [-1.25], [6]]
    for y, *_ in every_result(x, pixels, layouts=layouts):
        assert np.isnan(y[:, :, 0]).all()
        assert not y[:, :, 1:].any()


def test_an_infinite_pixel_reaches_only_the_bicubic_points_that_read_it():
    x, pixels = np.zeros((1, 1, 9, 20), np.float32), np.full((1, 3, 16, 2), 0.5)
    x[..., 6, 0] = np.inf
    pixels[0, 0, :, 1], pixels[0, 1, :, 1] = 3.5, [3.5, 4.5] * 8
    pixels[0, 2] = -3.5, 5.5
    for y, *_ in every_result(x, pixels, "bicubic"):
        assert y[0, 0].tolist() == [[0] * 16, [0, -np.inf] * 8, [0] * 16]


def test_an_infinite_pixel_of_a_small_image_stays_infinite():
    x, pixels = np.ones((1, 1, 16, 16), np.float32), np.full((1, 16, 16, 2), 0.25)
    x[..., 0, 0] = np.inf
    pixels[0, 1], pixels[0, 2], pixels[0, 3] = -0.5, -1.5, 1
    for y, *_ in every_result(x, pixels, through="cells"):
        assert y[0, 0, :4].tolist() == [[value] * 16 for value in (np.inf, np.inf, 0, 1)]


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("channels", [1, 3])
def test_an_infinite_dy_reaches_only_its_taps(channels, interpolation):
    dy, pixels = np.zeros((1, channels, 1, 37), np.float32), np.zeros((1, 1, 37, 2))
    dy[0, -1, 0, -2:] = np.inf
    corner = -1.5 if interpolation == "bicubic" else -0.25
    pixels[0, 0, -2:] = (40, 40), (corner, corner)
    expected = np.zeros((1, channels, 12, 12), np.float32)
    expected[0, -1, 0, 0] = np.inf
    for _, dx, _ in every_result(np.ones_like(expected), pixels, interpolation, dy=dy):
        np.testing.assert_array_equal(dx, expected)


@LAYOUTS
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_flat_image_has_no_bicubic_slope_along_its_edges(layouts, padding):
    x, pixels = np.full((1, 3, 30, 30), 254.3, np.float32), scattered(1, (16, 33), (30, 30))
    # Zeros make a step across an edge.
    is_flat = ((pixels >= 1) & (pixels < 28)) | (padding != "zeros")
    for *_, slopes in every_result(x, pixels, "bicubic", padding, layouts=layouts):
        assert not slopes[is_flat].any()


@pytest.mark.parametrize("width", [1024, 1021])
@pytest.mark.parametrize(
    ("channels", "interpolation", "degrees"),
    [(1, "bilinear", 50), (3, "bilinear", 2), (3, "nearest", 50), (2, "bicubic", 2)],
)
def test_both_kinds_of_store_give_the_same_bits(channels, interpolation, width, degrees):
    x, points = normal(0, (2, channels, 611, 637)), (1504 // channels // 16 * 16 + 16, width)
    x[1, 0, 300, 300] = np.nan
    dy, pixels = np.ones((2, channels, *points), np.float32), turned(points, 611, 637, 0.6, degrees)
    run = calls.native(dy, x, pixels, interpolation, "zeros")

    def stored(streams):
        library.extension.force_streaming(streams)
        results, lines = verbose(run)
        assert any("stores=streamed" in line for line in lines) == streams
        return results[0]

    for name, pair in on_each_instruction_set(lambda: (stored(True), stored(False))):
        assert_same_bits(*pair, name)
