"""Grids that are aligned with the image, which the native kernel plans one axis at a time."""

import jax
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import with_holes
from tests.grid_sample.test_against_pytorch import PADDINGS, check
from tests.grid_sample.test_flows import normalized
from tests.grid_sample.test_unmasked_reads import sample
from tests.support import (
    DTYPES,
    assert_independent_of_threads,
    assert_native_agrees,
    assert_same_bits,
    normal,
    on_each_instruction_set,
    uniform,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")


def lattices(count, points, sizes, pace, transposed=False):
    """Each is centred anywhere in the image, or a little outside. Positions are on eighths."""
    steps = np.moveaxis(np.indices(points), 0, -1) - np.array(points) / 2
    centres = (uniform(1, (count, 1, 1, 2), 1.2) + 1) * sizes[::-1] / 2
    pixels = centres + pace * (steps if transposed else steps[..., ::-1])
    return np.round(8 * pixels).astype(np.float32) / 8


def assert_agrees(x, pixels, padding):
    assert_native_agrees(sample, x, pixels, "bilinear", padding, False)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("channels", "points"), [(1, (9, 9)), (3, (37, 131))])
def test_against_pytorch(torch, channels, points, padding, dtype):
    sizes = (32, 64)  # so that float32 holds the normalized positions exactly
    grid = normalized(lattices(5, points, sizes, 0.7), sizes)
    x = normal(0, (5, channels, *sizes), dtype)
    check(torch, "native", x, grid, ("bilinear", padding, False), [(False, False)])


@pytest.mark.parametrize("padding", [*PADDINGS, "wrap"])
@pytest.mark.parametrize(
    ("channels", "sizes", "points", "dtype"),
    [
        (1, (23, 30), (7, 7), "float32"),
        (1, (1, 17), (9, 9), "bfloat16"),
        (2, (40, 18), (67, 32), "float16"),
        (3, (40, 150), (33, 131), "float32"),
    ],
)
def test_any_pace_and_bearing_with_holes(channels, sizes, points, dtype, padding):
    x = with_holes(normal(0, (19, channels, *sizes), dtype))
    x[1, :, 0, 0] = np.inf
    for pace in (0, 0.3, 1, 1.125, -1, 2.5):
        for transposed in (False, True):
            assert_agrees(x, lattices(19, points, sizes, pace, transposed), padding)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_stray_point_anywhere_is_noticed(axis, transposed):
    """Each entry moves another point. The entries that the kernel judges by are left whole."""
    pixels = lattices(400, (9, 11), (20, 30), 1, transposed)
    entries, points = np.arange(1, 100), np.arange(99)
    pixels.reshape(400, 99, 2)[entries, points, axis] += 2.5
    assert_agrees(normal(0, (400, 1, 20, 30)), pixels, "wrap" if axis else "reflection")


@pytest.mark.parametrize("padding", [*PADDINGS, "wrap"])
def test_lines_and_columns_that_are_not_finite(padding):
    pixels = lattices(19, (9, 20), (20, 30), 1)
    for entry, value in enumerate((np.nan, np.inf, -np.inf, 1e30), 1):
        pixels[entry, :, entry, 0] = pixels[entry + 10, entry, :, 1] = value
    assert_agrees(normal(0, (19, 2, 20, 30)), pixels, padding)


def test_whole_pixels_are_copied_and_the_padding_is_plus_zero():
    x = normal(0, (1, 2, 50, 70))
    pixels = np.moveaxis(np.indices((56, 76))[::-1], 0, -1)[None].astype(np.float32) - 3
    expected = np.pad(x, [(0, 0), (0, 0), (3, 3), (3, 3)])
    for name, y in on_each_instruction_set(
        lambda: sample(x, pixels, "bilinear", "zeros", False, "native")
    ):
        assert_same_bits(y, expected, name)


@pytest.mark.parametrize("axes", [(None, 0), (0, None)])
def test_a_batch_that_shares_its_images_or_its_grid(axes):
    x, pixels = normal(0, (3, 7, 2, 20, 30)), lattices(21, (9, 20), (20, 30), 0.8)
    arguments = [
        array if axis == 0 else array[0]
        for array, axis in zip((x, pixels.reshape(3, 7, 9, 20, 2)), axes, strict=True)
    ]

    def mapped(x, pixels, lowering):
        return jax.vmap(lambda *own: sample(*own, "bilinear", "zeros", False, lowering), axes)(
            x, pixels
        )

    assert_native_agrees(mapped, *arguments)


def test_an_affine_zoom_in_half_precision():
    theta = np.array([[[0.5, 0, 0.25], [0, -0.75, 0]]], np.float16)
    grid = jax_cann.affine_grid(theta, (1, 3, 70, 90))
    assert_native_agrees(
        lambda x, grid, lowering: jax_cann.grid_sample(x, grid, lowering=lowering),
        normal(0, (1, 3, 40, 50), "float16"),
        grid,
    )


@pytest.mark.parametrize(("count", "points"), [(3001, (9, 9)), (2, (500, 700))])
def test_the_same_bits_on_any_number_of_threads(count, points):
    x, pixels = with_holes(normal(0, (count, 1, 30, 40))), lattices(count, points, (30, 40), 0.1)
    pixels[1, 3, 3] += 1
    assert_independent_of_threads(lambda: sample(x, pixels, "bilinear", "zeros", False, "native"))
