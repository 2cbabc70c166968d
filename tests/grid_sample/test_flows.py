"""Grids that follow the rows of the image, which the native kernels read by shorter ways."""

import functools

import jax
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import flow, turned
from tests.grid_sample.test_against_pytorch import LAYOUTS, PADDINGS, STENCILS, check
from tests.support import (
    assert_independent_of_threads,
    assert_native_agrees,
    normal,
    with_gradients,
)


def normalized(pixels, sizes):
    """Off the whole and half pixels, where float64 might pick other taps."""
    return ((2 * (pixels + 2**-8) + 1) / sizes[::-1] - 1).astype(np.float32)


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def in_pixels(dy, x, pixels, interpolation, padding, lowering):
    def sample(x, pixels):
        return jax_cann.grid_sample(
            x, pixels, interpolation, padding, normalized=False, lowering=lowering
        )

    return with_gradients(sample, dy, x, pixels)


@functools.partial(jax.jit, static_argnums=(3, 4))
def mapped_in_pixels(dy, x, pixels, in_axes, lowering):
    sample = functools.partial(jax_cann.grid_sample, normalized=False, lowering=lowering)
    return with_gradients(jax.vmap(sample, in_axes), dy, x, pixels)


def assert_lowerings_agree(dy, x, pixels, interpolation, padding):
    """NaN must be in the same places."""
    assert_native_agrees(in_pixels, dy, x, pixels.astype(np.float32), interpolation, padding)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    ("channels", "dtype"),
    [(1, "float32"), (2, "bfloat16"), (3, "float32"), (4, "float32"), (9, "float16")],
)
@pytest.mark.parametrize(("axes", "interpolation"), STENCILS)
def test_a_flow_that_leaves_the_image(torch, axes, interpolation, channels, dtype, padding):
    sizes = (64, 128) if axes == 2 else (4, 8, 64)
    # Rows and tiles end at odd places.
    grid = normalized(flow(sizes), sizes)[..., :-3, :-5, :]
    x = normal(0, (1, channels, *sizes), dtype)
    check(torch, "native", x, grid, (interpolation, padding, False), LAYOUTS[:2] + LAYOUTS[3:])


@pytest.mark.parametrize("padding", [*PADDINGS, "wrap"])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.usefixtures("quick_compilation")
def test_holes_reach_only_the_points_that_read_them(interpolation, padding):
    sizes = (23, 61)
    shape = (1, 5 if padding == "border" else 1, *sizes)
    x, dy, pixels = normal(0, shape), normal(1, shape), flow(sizes, step=1 / 4)
    assert_lowerings_agree(dy, x, pixels, interpolation, padding)

    holes = np.random.default_rng(2).random((2, *shape)) < 0.02
    x[holes[0]] = x[..., 1, ::7] = x[..., ::5, -2] = dy[holes[1]] = np.nan
    assert_lowerings_agree(dy, x, pixels, interpolation, padding)


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.usefixtures("quick_compilation")
def test_a_hole_inside_one_plane_and_holes_beside_the_edges_of_a_later_one(padding):
    sizes, points = (23, 61), (9, 83)
    x, dy = normal(0, (2, 7, *sizes)), normal(1, (2, 7, *points))
    x[0, 1, 11, 30] = x[:, 6, [1, -2]] = x[:, 6, :, [1, -2]] = np.nan
    pixels = turned(points, *sizes, pace=1.5, degrees=20)
    assert_lowerings_agree(dy, x, pixels, "bilinear", padding)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.usefixtures("quick_compilation")
def test_one_point_that_strays_from_its_row(interpolation):
    sizes = (40, 64)
    pixels = flow(sizes, step=1 / 4)
    strays = [1, -1, 1.25, -1.25, 3, 1e30, np.nan, np.inf]
    for row, stray in enumerate(strays * 4):
        pixels[0, 4 + row, 17 + row % 6, row // len(strays) % 2] += stray
    x, dy = normal(0, (1, 2, *sizes)), normal(1, (1, 2, *sizes))
    assert_lowerings_agree(dy, x, pixels, interpolation, "zeros")


@pytest.mark.parametrize(("channels", "dtype"), [(1, "float32"), (6, "float16")])
@pytest.mark.usefixtures("quick_compilation")
def test_a_bicubic_flow_whose_lines_are_whole_vectors(channels, dtype):
    sizes = (131, 112)
    x, dy = (normal(seed, (1, channels, *sizes), dtype) for seed in (0, 1))
    pixels = flow(sizes).astype(np.float32)
    assert_lowerings_agree(dy, x, pixels, "bicubic", "reflection")
    assert_independent_of_threads(lambda: in_pixels(dy, x, pixels, "bicubic", "zeros", "native"))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", PADDINGS)
def test_a_bicubic_zoom_that_reaches_past_every_edge(torch, padding, align_corners):
    lines, columns = np.meshgrid(np.arange(-47, 48) / 32, np.arange(-97, 98) / 64, indexing="ij")
    grid = (np.stack([columns, lines + columns / 16], -1)[None] + 2**-10).astype(np.float32)
    modes = ("bicubic", padding, align_corners)
    check(torch, "native", normal(0, (1, 3, 13, 37)), grid, modes, LAYOUTS[:1])


@pytest.mark.parametrize("sizes", [(4, 4), (8, 16)])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_points_outside_give_positive_zero(backend, interpolation, sizes):
    grid = np.full((1, 3, 11, 2), 5, np.float32)
    y = jax_cann.grid_sample(
        -np.ones((1, 2, *sizes), np.float32), grid, interpolation, lowering=backend
    )
    assert not np.asarray(y).view(np.uint32).any()


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("channels", [1, 9])
def test_the_same_bits_on_any_number_of_threads(interpolation, channels):
    sizes = (131, 203)
    x, pixels = normal(0, (1, channels, *sizes)), flow(sizes).astype(np.float32)
    assert_independent_of_threads(lambda: in_pixels(x, x, pixels, interpolation, "zeros", "native"))
