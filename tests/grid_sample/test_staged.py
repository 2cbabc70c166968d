"""Large pure-JAX calls on a CPU run in stages, and must equal those that run tap by tap."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_cann
from jax_cann._ops.grid_sample import portable, staged
from jax_cann._ops.grid_sample.spec import Spec
from tests.grid_sample.inputs import scattered, with_holes
from tests.support import assert_close, normal, uniform, with_gradients

pytestmark = pytest.mark.usefixtures("quick_compilation")


def kernels(module, spec, dy, x, grid):
    """Rounded as the primitives round them."""
    (y,) = module.forward(x, grid, spec=spec, shape=dy.shape)
    (dx,) = module.grad_x(dy, grid, spec=spec, shape=x.shape)
    (dgrid,) = module.grad_grid(dy, x, grid, spec=spec, shape=grid.shape)
    return y.astype(x.dtype), dx.astype(x.dtype), dgrid.astype(grid.dtype)


def is_staged(function, *arguments, platform="cpu"):
    lowered = jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,))
    return "stablehlo.case" in lowered.as_text()


def in_pure_jax(dy, x, grid):
    return with_gradients(lambda *a: jax_cann.grid_sample(*a, lowering="jax"), dy, x, grid)


@pytest.mark.parametrize(
    ("interpolation", "padding", "aligned", "sizes", "channels", "layouts", "dtype"),
    [
        ("bilinear", "zeros", False, (29, 33), 3, "first first", "float32"),
        ("bilinear", "zeros", False, (1, 180), 1, "first first", "float32"),
        ("bilinear", "border", False, (29, 33), 9, "first first", "bfloat16"),
        ("bilinear", "reflection", True, (40, 1), 2, "first last", "float32"),
        ("bilinear", "zeros", False, (7, 9, 11), 2, "last first", "float32"),
        ("bicubic", "zeros", False, (29, 33), 19, "last last", "float32"),
        ("bicubic", "border", False, (3, 90), 1, "first first", "float16"),
        ("bicubic", "reflection", True, (90, 2), 3, "first first", "float32"),
        ("bicubic", "reflection", False, (29, 33), 8, "first last", "float32"),
        ("bicubic", "border", False, (5, 12, 13), 2, "first first", "float32"),
        ("nearest", "zeros", False, (29, 33), 3, "first first", "float32"),
        ("nearest", "reflection", False, (7, 9, 11), 1, "last last", "float32"),
    ],
)
def test_stages_agree_with_single_taps(
    interpolation, padding, aligned, sizes, channels, layouts, dtype
):
    """On whole pixels, past each edge, and with NaN in x, dy and the grid."""
    x_last, y_last = (layout == "last" for layout in layouts.split())
    spec = Spec(
        sizes=sizes,
        interpolation_mode=interpolation,
        padding_mode=padding,
        align_corners=aligned,
        channel_last=x_last,
        output_channel_last=y_last,
        normalized=False,
    )
    points = (*[1] * (len(sizes) - 2), 2**12 // channels // 33 + 1, 67)
    grid = scattered(2, points, sizes)
    grid[1].flat[:40:5] = np.nan, np.inf, -np.inf, 1e30, -1e30, 2**31, -(2**31), 1000
    x = with_holes(normal(0, (2, *sizes, channels) if x_last else (2, channels, *sizes), dtype))
    dy = normal(1, (2, *points, channels) if y_last else (2, channels, *points), dtype)
    dy[0].flat[::997] = np.nan

    def run(module):
        return jax.jit(lambda *arrays: kernels(module, spec, *arrays))

    assert is_staged(run(staged), dy, x, grid)
    assert_close(run(staged)(dy, x, grid), run(portable)(dy, x, grid))


@pytest.mark.parametrize("axes", [(None, 0), (0, None)], ids=["one image", "one grid"])
def test_stages_share_an_argument_under_vmap(axes):
    x, grid = normal(0, (3, 2, 4, 19, 23)), uniform(1, (3, 2, 27, 31, 2), 1.2)
    arguments = [a if axis == 0 else a[0] for a, axis in zip((x, grid), axes, strict=True)]
    dy = normal(2, (3, 2, 4, 27, 31))

    def run(lowering):
        mapped = jax.vmap(lambda *a: jax_cann.grid_sample(*a, lowering=lowering), axes)
        return jax.jit(lambda *arrays: with_gradients(mapped, *arrays))

    assert is_staged(run("jax"), dy, *arguments)
    assert_close(run("jax")(dy, *arguments), run("native")(dy, *arguments))


@pytest.mark.parametrize(("channels", "channel_last"), [(1, False), (3, False), (3, True)])
def test_stages_join_short_lines(channels, channel_last):
    x = normal(0, (300, 6, 7, channels) if channel_last else (300, channels, 6, 7))
    grid = uniform(1, (300, 9, 7, 2), 1.2)

    def run(lowering):
        return jax.jit(
            lambda *a: jax_cann.grid_sample(*a, channel_last=channel_last, lowering=lowering)
        )

    assert is_staged(run("jax"), x, grid)
    assert_close(run("jax")(x, grid), run("native")(x, grid))


@pytest.mark.parametrize("points", [0, 5])
def test_a_few_points_in_a_large_image(points):
    x, dy = normal(0, (1, 19, 40, 43)), normal(1, (1, 19, 1, points))
    grid = uniform(2, (1, 1, points, 2), 1.2)
    assert is_staged(in_pure_jax, dy, x, grid) == (points > 0)
    assert_close(
        jax.jit(in_pure_jax)(dy, x, grid), with_gradients(jax_cann.grid_sample, dy, x, grid)
    )


def test_stages_keep_float64():
    with jax.enable_x64():
        x, dy = normal(0, (1, 2, 29, 33), "float64"), normal(1, (1, 2, 90, 93), "float64")
        grid = uniform(2, (1, 90, 93, 2), 1.2, "float64")
        # Each half is too small for stages.
        halves = [
            jax.jit(in_pure_jax)(dy[:, :, rows], x, grid[:, rows])
            for rows in (slice(45), slice(45, 90))
        ]
        y, dx, dgrid = zip(*halves, strict=True)
        assert is_staged(in_pure_jax, dy, x, grid)
        assert not is_staged(in_pure_jax, dy[:, :, :45], x, grid[:, :45])
        expected = jnp.concatenate(y, 2), sum(dx), jnp.concatenate(dgrid, 1)
        assert_close(jax.jit(in_pure_jax)(dy, x, grid), expected)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_other_devices_get_no_stages(platform):
    """There a branch waits for the device."""
    x, grid = normal(0, (1, 3, 90, 93)), uniform(1, (1, 90, 93, 2))
    assert is_staged(in_pure_jax, x, x, grid)
    assert not is_staged(in_pure_jax, x, x, grid, platform=platform)
