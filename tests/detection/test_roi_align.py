"""roi_align, against onnxruntime and ONNX's cases. Its gradient is held to be the transpose."""

import functools

import jax
import numpy as np
import pytest

from jax_cann import roi_align
from tests.onnx_nodes import backend_cases, in_onnxruntime
from tests.support import (
    DTYPES,
    assert_close,
    assert_independent_of_threads,
    normal,
    uniform,
    wide,
    with_gradients,
)


def boxes_in(images, height, width, count=24):
    """Some reach over the edges, and some are smaller than a pixel."""
    rng, extent = np.random.default_rng(0), np.array([width, height])
    starts = rng.uniform(-0.3, 1.1, (count, 2)) * extent
    sides = rng.uniform(0.1, 1, (count, 2)) ** 3 * extent
    return np.c_[rng.integers(0, images, count), starts, starts + sides].astype(np.float32)


def reference(x, boxes, size, scale=1.0, ratio=0, aligned=False):
    return in_onnxruntime(
        "RoiAlign",
        x.astype(np.float32),
        boxes[:, 1:],
        boxes[:, 0].astype(np.int64),
        output_height=size[0],
        output_width=size[1],
        spatial_scale=scale,
        sampling_ratio=max(ratio, 0),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )


def reference_gradient(dy, x, *arguments):
    """From the reference's response to each pixel, with the pixels as channels."""
    images, _, height, width = x.shape
    pixels = np.eye(images * height * width).reshape(-1, images, height, width).swapaxes(0, 1)
    dx = np.einsum("kphw,kchw->pc", wide(reference(pixels, *arguments)), wide(dy))
    return np.moveaxis(dx.reshape(images, height, width, -1), -1, 1)


def everything(dy, x, boxes, *options, channel_last=False, **how):
    def pool(x):
        if not channel_last:
            return roi_align(x, boxes, *options, **how)
        y = roi_align(x.transpose(0, 2, 3, 1), boxes, *options, channel_last=True, **how)
        return y.transpose(0, 3, 1, 2)

    return jax.jit(functools.partial(with_gradients, pool))(dy, x)


@pytest.mark.parametrize("channel_last", [False, True])
@pytest.mark.parametrize(
    ("shape", "size", "scale", "ratio", "aligned", "dtype"),
    [
        ((2, 19, 11, 23), (7, 7), 0.25, 2, False, DTYPES[0]),
        ((2, 3, 11, 23), (2, 3), 0.3, -1, True, DTYPES[0]),
        ((1, 140, 9, 5), (1, 2), 1.0, 0, False, DTYPES[0]),
        ((3, 1, 1, 1), (3, 1), 2.0, 3, True, DTYPES[0]),
        ((2, 17, 8, 17), (3, 3), 0.5, 1, True, DTYPES[1]),
        ((2, 17, 8, 17), (3, 3), 0.5, 0, False, DTYPES[2]),
    ],
    ids=str,
)
@pytest.mark.sampled
def test_against_onnxruntime(backend, shape, size, scale, ratio, aligned, dtype, channel_last):
    x, boxes = normal(0, shape, dtype), boxes_in(shape[0], shape[2] / scale, shape[3] / scale)
    dy, arguments = normal(1, (len(boxes), shape[1], *size), dtype), (size, scale, ratio, aligned)
    results = everything(dy, x, boxes, *arguments, channel_last=channel_last, lowering=backend)
    assert {result.dtype for result in results} == {x.dtype}
    expected = reference(x, boxes, *arguments), reference_gradient(dy, x, boxes, *arguments)
    assert_close(results, expected)


def test_the_cases_of_onnx(backend):
    cases = [case for case in backend_cases("RoiAlign") if case[3].get("mode") != b"max"]
    assert len(cases) >= 2
    for name, (x, corners, images), expected, given in cases:
        y = roi_align(
            x,
            np.c_[images, corners],
            (given["output_height"], given["output_width"]),
            given["spatial_scale"],
            given["sampling_ratio"],
            given["coordinate_transformation_mode"] == b"half_pixel",
            lowering=backend,
        )
        assert_close(y, expected, name)


X = normal(0, (2, 3, 9, 12))


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("aligned", [False, True])
def test_whole_numbers_put_samples_on_the_edges(lowering, ratio, aligned):
    starts = np.random.default_rng(0).integers(-9, 12, (300, 2))
    sides = np.random.default_rng(1).integers(1, 8, (300, 2)) * 3
    boxes = np.c_[np.ones(300), starts, starts + sides].astype(np.float32)
    arguments = X, boxes, (3, 3), 1.0, ratio, aligned
    assert_close(roi_align(*arguments, lowering=lowering), reference(*arguments))


@pytest.mark.parametrize("ratio", [0, 2])
def test_padding_and_boxes_that_are_not_finite_give_zeros(backend, ratio):
    boxes = np.tile(np.float32([0, 1, 1, 5, 5]), (20, 1))
    boxes[:5, 0] = -1, 2, 1e30, np.nan, -np.inf
    for place in range(12):
        boxes[5 + place, 1 + place % 4] = [np.nan, np.inf, -np.inf][place // 4]
    boxes[17:, 1:] = [-3e38, 0, 3e38, 5], [50, 50, 60, 60], [-1e9, -1e9, -9, -9]
    dy = np.full((20, 3, 2, 2), np.nan, np.float32)
    y, dx = everything(dy, X * np.nan, boxes, 2, 1.0, ratio, lowering=backend)
    assert not np.any(y)
    assert not np.any(dx)


def test_boxes_inside_out(backend):
    boxes, turned = np.float32([[1, 8, 2, 3, 7]]), np.float32([[1, 3, 2, 8, 7]])
    pool = functools.partial(roi_align, X, output_size=2, lowering=backend)
    assert not np.any(pool(boxes, aligned=True))
    mirrored = pool(turned, sampling_ratio=2, aligned=True)[..., ::-1]
    assert_close(pool(boxes, sampling_ratio=2, aligned=True), mirrored)
    assert_close(pool(boxes), pool([[1, 8, 2, 9, 7]]))


def test_a_huge_box_costs_no_more_than_the_image(backend):
    pool = functools.partial(roi_align, np.ones_like(X), output_size=(1, 2), lowering=backend)
    large = np.float32([[0, -300, -200, 500, 100]])
    np.testing.assert_allclose(pool(large), reference(np.ones_like(X), large, (1, 2)), 1e-5)
    for side in (1e5, 1e9, 1e20, 1e38):
        y = pool([[0, -side, -side, side, side]])
        assert 0 <= y.min() <= y.max() <= 400 / side / side


@pytest.mark.parametrize("empty", range(6))
def test_an_empty_axis(lowering, empty):
    *shape, count, lines = (size * (axis != empty) for axis, size in enumerate((2, 3, 4, 5, 6, 2)))
    x, dy = normal(0, shape), normal(1, (count, shape[1], lines, 3))
    results = everything(dy, x, boxes_in(2, 4, 5, count), (lines, 3), lowering=lowering)
    assert_close(results, (0 * dy, 0 * x))


@pytest.mark.parametrize("channel_last", [False, True])
def test_any_number_of_threads(channel_last):
    x, boxes, dy = normal(0, (2, 150, 30, 40)), boxes_in(2, 30, 40, 99), normal(1, (99, 150, 5, 5))
    assert_independent_of_threads(lambda: everything(dy, x, boxes, 5, channel_last=channel_last))


def test_boxes_get_no_gradient_and_float64_keeps_its_bits():
    boxes = boxes_in(2, 9, 12)
    assert not np.any(jax.grad(lambda boxes: roi_align(X, boxes, 2).sum())(boxes))
    with jax.enable_x64():
        y = roi_align(1 + 1e-12 * wide(X), [[0, 2, 3, 3, 4]], 1, aligned=True)
        np.testing.assert_allclose((y - 1).ravel() * 1e12, X[0, :, 3, 2], atol=1e-3)
        assert roi_align(X, wide(boxes), np.int64(2), lowering="native").dtype == np.float32


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((X, uniform(0, (3, 4)), 2), ValueError, r"must be \(K, 5\)"),
        ((X, [np.ones((3, 4)), np.ones((2, 4))], 2), ValueError, "not one for each image"),
        ((X[0], np.ones((1, 5)), 2), ValueError, r"\(N, C, H, W\)"),
        ((X.astype(int), np.ones((1, 5)), 2), TypeError, "astype"),
        ((X, np.ones((1, 5)), (2, 2, 2)), ValueError, "output_size must be an integer or a pair"),
        ((X, np.ones((1, 5)), 2.5), TypeError, "output_size must be an integer"),
        ((X, np.ones((1, 5)), 2, 0), ValueError, "spatial_scale must be positive"),
        ((X, np.ones((1, 5)), 2, 1, 2000), ValueError, "at most 1024"),
    ],
)
def test_wrong_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        roi_align(*arguments)
