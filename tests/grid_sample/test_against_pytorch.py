"""Values and gradients against PyTorch in float64, on the same rounded inputs."""

import functools
import itertools

import jax
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import laid_out
from tests.support import (
    DTYPES,
    assert_close,
    assert_same_bits,
    normal,
    on_each_instruction_set,
    uniform,
    wide,
    with_gradients,
)

STENCILS = [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear"), (3, "nearest")]
PADDINGS = ["zeros", "border", "reflection"]
LAYOUTS = list(itertools.product([False, True], repeat=2))


def oracle(torch, dy, x, grid, modes):
    x, grid = (torch.tensor(wide(array), requires_grad=True) for array in (x, grid))
    y = torch.nn.functional.grid_sample(x, grid, *modes)
    gradients = torch.autograd.grad(y, (x, grid), torch.tensor(wide(dy)))
    return [tensor.detach().numpy() for tensor in (y, *gradients)]


def check(torch, lowering, x, grid, modes, layouts=LAYOUTS):
    dy = normal(2, (*x.shape[:2], *grid.shape[1:-1]), x.dtype)
    y, dx, dgrid = oracle(torch, dy, x, grid, modes)
    for x_last, y_last in layouts:

        def sample(x, grid, x_last=x_last, y_last=y_last):
            return jax_cann.grid_sample(
                x, grid, *modes, channel_last=x_last, output_channel_last=y_last, lowering=lowering
            )

        run = functools.partial(
            jax.jit(with_gradients, static_argnums=0),
            *(sample, laid_out(dy, y_last), laid_out(x, x_last), grid),
        )
        for name, results in (
            on_each_instruction_set(run) if lowering == "native" else [("", run())]
        ):
            assert [r.dtype for r in results] == [x.dtype, x.dtype, grid.dtype]
            expected = laid_out(y, y_last), laid_out(dx, x_last), dgrid
            assert_close(results, expected, f"{name} {x_last=} {y_last=}")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("axes", "interpolation"), STENCILS)
@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.sampled
def test_every_combination(
    torch, exhaustive, lowering, axes, interpolation, padding, align_corners, dtype
):
    x = normal(0, (2, 3, *(4, 6, 7)[-axes:]), dtype)
    grid = uniform(1, (2, *(2, 5, 9)[-axes:], axes), 1.6, dtype)
    grid[1] *= 3
    # Pure JAX takes seconds to compile, so by default its layouts take turns.
    turn = (2 * DTYPES.index(dtype) + align_corners) % len(LAYOUTS)
    layouts = LAYOUTS if exhaustive or lowering == "native" else [LAYOUTS[turn]]
    check(torch, lowering, x, grid, (interpolation, padding, align_corners), layouts)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [1, 2, 5, 8, 19, 32, 67])
@pytest.mark.parametrize(("axes", "interpolation"), STENCILS)
def test_channel_counts_over_several_tiles(torch, axes, interpolation, channels, dtype):
    x = normal(0, (2, channels, *(5, 9, 11)[-axes:]), dtype)
    # A lattice on which pixel coordinates are exact in float32, and which sorts into whole vectors
    # of interior points.
    grid = np.round(uniform(1, (2, *(1, 19, 29)[-axes:], axes), 1.2) * 512) / 512 + 2**-11
    grid[0] /= 4
    check(torch, "native", x, grid, (interpolation, "zeros", False))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("sizes", [(1, 1), (1, 2), (3, 1), (2, 1, 3), (1, 2, 1)], ids=str)
@pytest.mark.usefixtures("quick_compilation")
def test_axes_narrower_than_the_stencil(torch, exhaustive, lowering, sizes, padding, align_corners):
    if lowering == "jax" and sizes != (1, 2) and not exhaustive:
        pytest.skip("needs --exhaustive")
    layouts = LAYOUTS[::3] if lowering == "native" else LAYOUTS[:1]
    x, grid = normal(0, (1, 2, *sizes)), uniform(1, (1, *(2, 4, 8)[-len(sizes) :], len(sizes)), 5)
    for interpolation in [mode for axes, mode in STENCILS if axes == len(sizes)]:
        check(torch, lowering, x, grid, (interpolation, padding, align_corners), layouts)


@pytest.mark.parametrize("channels", [1, 3, 40])
@pytest.mark.parametrize("order", ["raster", "random"])
def test_images_that_the_gradient_cuts_into_bands(torch, order, channels):
    x = normal(0, (1, channels, 1024 // channels, 128)) / 64
    grid = np.round(uniform(1, (1, 200, 100, 2), 1.1) * 4096) / 4096 + 2**-14
    if order == "raster":
        grid[..., 1] = np.sort(grid[..., 1], axis=None).reshape(grid.shape[:-1])
    check(torch, "native", x, grid, ("bilinear", "zeros", False), LAYOUTS[::3])


@pytest.mark.parametrize(("axes", "interpolation"), STENCILS)
def test_float64(torch, axes, interpolation):
    x = normal(0, (2, 3, *(4, 6, 7)[-axes:]), "float64")
    grid = uniform(1, (2, *(2, 5, 9)[-axes:], axes), 3, "float64")
    with jax.enable_x64():
        check(torch, "auto", x, grid, (interpolation, "reflection", False), LAYOUTS[:1])


@pytest.mark.parametrize("interpolation", ["bilinear", "nearest", "bicubic"])
def test_reflection_stays_exact_far_from_the_image(torch, lowering, interpolation):
    x, grid = normal(0, (1, 2, 5, 7)), uniform(1, (1, 6, 9, 2), 3000)
    check(torch, lowering, x, grid, (interpolation, "reflection", False), LAYOUTS[:1])


@pytest.mark.parametrize(
    ("batch", "channels", "channel_last", "dtype"),
    [
        (24, 3, False, "float32"),
        (24, 3, True, "float32"),
        (8, 9, False, "float32"),
        (48, 3, False, "bfloat16"),
        (16, 9, True, "float16"),
    ],
)
@pytest.mark.usefixtures("each_kind_of_store")
def test_large_results_equal_small_ones(batch, channels, channel_last, dtype):
    x = laid_out(normal(0, (batch, channels, 201, 213), dtype), channel_last)
    grid = uniform(1, (len(x), 201, 213, 2))
    sample = functools.partial(jax_cann.grid_sample, channel_last=channel_last, lowering="native")
    run = jax.jit(functools.partial(with_gradients, sample))
    for _, (whole, last) in on_each_instruction_set(
        lambda: (run(x, x, grid), run(x[-2:], x[-2:], grid[-2:]))
    ):
        assert_same_bits([part[-2:] for part in whole], last)


def test_the_same_bits_while_both_kinds_of_store_are_timed():
    x, grid = normal(0, (3, 201, 213, 24)), uniform(1, (3, 201, 213, 2))
    sample = functools.partial(jax_cann.grid_sample, channel_last=True, lowering="native")
    run = jax.jit(functools.partial(with_gradients, sample))
    first = run(x, x, grid)
    for _ in range(20):
        assert_same_bits(run(x, x, grid), first)
