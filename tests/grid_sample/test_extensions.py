"""Pixel coordinates, wrap and 3-D bicubic, which PyTorch lacks, each built from what it has."""

import functools

import jax
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import laid_out
from tests.support import (
    assert_close,
    normal,
    on_each_instruction_set,
    uniform,
    wide,
    with_gradients,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")
ROW = np.array([10, 20, 30, 40, 50], np.float32).reshape(1, 1, 1, 5)


def in_pytorch(torch, x, pixels, interpolation, padding, align_corners):
    sizes = x.shape[:1:-1]
    if padding == "wrap":
        # Three periods, sampled in the middle one. An even shift keeps ties on their side.
        shifts = [(pixels[..., k].detach() / n).floor() * n - n for k, n in enumerate(sizes)]
        tiled = x.repeat(1, 1, *[3] * len(sizes))
        if min(sizes) < 2:
            tiled, shifts = (
                tiled.repeat(1, 1, *[2] * len(sizes)),
                [s - n for s, n in zip(shifts, sizes, strict=True)],
            )
        return in_pytorch(
            torch, tiled, pixels - torch.stack(shifts, -1), interpolation, "zeros", False
        )
    grid = (2 * pixels + 1 - int(align_corners)) / (torch.tensor(sizes) - int(align_corners)) - 1
    sample = functools.partial(
        torch.nn.functional.grid_sample,
        mode=interpolation,
        padding_mode=padding,
        align_corners=align_corners,
    )
    if (len(sizes), interpolation) != (3, "bicubic"):
        return sample(x, grid)
    # Bicubic is separable. Sampling the identity gives each slice's weight.
    batch, channels, depth, height, width = x.shape
    points = grid.reshape(batch, 1, -1, 3)
    slices = sample(x.reshape(batch, -1, height, width), points[..., :2]).reshape(
        batch, channels, depth, -1
    )
    identity = torch.eye(depth, dtype=x.dtype).reshape(1, depth, 1, depth).expand(batch, -1, -1, -1)
    weights = sample(identity, torch.stack([points[..., 2], 0 * points[..., 2]], -1))
    return (
        (slices * weights.reshape(batch, 1, depth, -1))
        .sum(2)
        .reshape(batch, channels, *grid.shape[1:-1])
    )


def check(torch, lowering, sizes, modes, normalized, channels=3, dtype="float32"):
    x, align_corners = normal(0, (2, channels, *sizes), dtype), modes[2]
    extent = np.array(sizes[::-1])
    grid = uniform(1, (2, *(1, 5, 9)[-len(sizes) :], len(sizes)), 1.3)
    grid *= np.float32([0.3, 3]).reshape(2, *[1] * (grid.ndim - 1))
    scale = (extent - align_corners) / 2 if normalized else np.ones(len(sizes))
    shift = (extent - 1) / 2 if normalized else np.zeros(len(sizes))
    if not normalized:
        grid = (grid * extent / 2 + (extent - 1) / 2).astype(np.float32)
    dy = normal(2, (2, channels, *grid.shape[1:-1]), dtype)

    tensors = [torch.tensor(wide(array), requires_grad=True) for array in (x, grid)]
    y = in_pytorch(
        torch, tensors[0], tensors[1] * torch.tensor(scale) + torch.tensor(shift), *modes
    )
    y, dx, dgrid = (
        t.detach().numpy() for t in (y, *torch.autograd.grad(y, tensors, torch.tensor(wide(dy))))
    )

    for last in [False, True] if lowering == "native" else [False]:

        def sample(x, grid, last=last):
            return jax_cann.grid_sample(
                x, grid, *modes, normalized=normalized, channel_last=last, lowering=lowering
            )

        run = functools.partial(
            jax.jit(with_gradients, static_argnums=0),
            sample,
            laid_out(dy, last),
            laid_out(x, last),
            grid,
        )
        for name, results in (
            on_each_instruction_set(run) if lowering == "native" else [("", run())]
        ):
            assert_close(results, (laid_out(y, last), laid_out(dx, last), dgrid), f"{name} {last=}")


@pytest.mark.parametrize(
    ("padding", "align_corners"),
    [
        ("zeros", True),
        ("border", False),
        ("reflection", False),
        ("reflection", True),
        ("wrap", False),
    ],
)
@pytest.mark.parametrize("interpolation", ["bilinear", "nearest", "bicubic"])
def test_pixel_coordinates(torch, lowering, interpolation, padding, align_corners):
    check(torch, lowering, (6, 7), (interpolation, padding, align_corners), normalized=False)


@pytest.mark.parametrize(
    ("sizes", "interpolation", "align_corners", "dtype"),
    [
        ((6, 7), "bilinear", False, "float16"),
        ((6, 7), "nearest", True, "float32"),
        ((6, 7), "bicubic", True, "float32"),
        ((1, 2), "bicubic", False, "float32"),
        ((3, 1), "bilinear", False, "float32"),
        ((4, 3, 5), "bilinear", True, "bfloat16"),
        ((4, 3, 5), "nearest", False, "float32"),
    ],
    ids=str,
)
def test_wrap(torch, lowering, sizes, interpolation, align_corners, dtype):
    check(torch, lowering, sizes, (interpolation, "wrap", align_corners), True, dtype=dtype)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection", "wrap"])
def test_bicubic_in_3d(torch, lowering, padding):
    check(
        torch, lowering, (9, 8, 10), ("bicubic", padding, padding == "border"), padding != "zeros"
    )


@pytest.mark.parametrize(("channels", "dtype"), [(1, "float32"), (9, "bfloat16"), (35, "float16")])
@pytest.mark.parametrize("sizes", [(9, 8, 10), (2, 5, 3)], ids=str)
def test_bicubic_in_3d_for_other_channels(torch, sizes, channels, dtype):
    check(torch, "native", sizes, ("bicubic", "reflection", False), True, channels, dtype)


def at_pixels(coordinates, *modes, lowering):
    grid = np.array([[x, 0] for x in coordinates], np.float32).reshape(1, 1, -1, 2)
    return (
        jax_cann.grid_sample(ROW, grid, *modes, normalized=False, lowering=lowering)
        .ravel()
        .tolist()
    )


def test_whole_pixels_are_copied_exactly(backend):
    x = normal(0, (1, 2, 37, 1001))
    grid = np.moveaxis(np.indices(x.shape[2:], np.float32)[::-1], 0, -1)[None]
    assert (jax_cann.grid_sample(x, grid, normalized=False, lowering=backend) == x).all()


def test_the_seam_and_ties_under_wrap(backend):
    assert at_pixels([4.5, -0.5, 5, -5.25], "bilinear", "wrap", lowering=backend) == [
        30,
        30,
        10,
        20,
    ]
    assert at_pixels([4.5, 5.5, -0.5, -1.5], "nearest", "wrap", lowering=backend) == [
        50,
        20,
        10,
        40,
    ]


@pytest.mark.parametrize(
    ("padding", "period"),
    [("wrap", [10, 20, 30, 40, 50]), ("reflection", [10, 20, 30, 40, 50, 50, 40, 30, 20, 10])],
)
def test_far_pixels_stay_exact(backend, padding, period):
    far = np.float32([2**24 + 2, -(2**31), 2**31 + 256, 1e30, -3e38])
    expected = [period[int(x) % len(period)] for x in far] + [10] * 3
    assert (
        at_pixels([*far, np.inf, -np.inf, np.nan], "bilinear", padding, lowering=backend)
        == expected
    )


@pytest.mark.parametrize("chip", jax_cann.targets.names())
def test_routes(chip):
    def routes(axes=2, **modes):
        x, grid = (
            np.ones((1, 32, *[4] * axes), "float16"),
            np.ones((1, *[2] * axes, axes), "float16"),
        )
        loss = jax.grad(lambda x: jax_cann.grid_sample(x, grid, **modes).sum())
        return [(r.route, r.reason) for r in jax_cann.explain(loss, x, targets=chip)]

    assert routes(normalized=False) == routes()
    for extension in (routes(padding_mode="wrap"), routes(3, interpolation_mode="bicubic")):
        assert [route for route, _ in extension] == ["none", "none"]
        assert "jax-cann's own extension" in extension[0][1]


def test_a_chip_rounds_the_rescaled_grid():
    ramp, pixel = np.arange(1000, dtype=np.float32).reshape(1, 1, 1, -1), np.float32([[[[901, 0]]]])
    with jax_cann.use_target("ascend910b", precision_mode="force_fp16"):
        in_pixels = jax_cann.grid_sample(ramp - 901, pixel, normalized=False)
        normalized = jax_cann.grid_sample(ramp - 901, (2 * pixel + 1) / np.float32([1000, 1]) - 1)
    assert in_pixels.item() == normalized.item() != 0
