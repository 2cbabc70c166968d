"""The operators of detectors and of point-cloud segmenters."""

import functools

import jax
import numpy as np
import pytest

import jax_cann
from jax_cann.onnx import export
from tests.detection import test_attention, test_deform_conv
from tests.detection.test_nms import candidates
from tests.detection.test_roi_align import boxes_in
from tests.export.support import check, count
from tests.export.test_operators import CLOUDS
from tests.support import normal, uniform


def attend(value, *points):
    return jax_cann.multi_scale_deformable_attn(value, test_attention.LEVELS, *points)


@pytest.mark.parametrize(("dtype", "dynamic"), [("float32", True), ("float16", False)])
def test_deformable_attention(dtype, dynamic):
    _, value, locations, weights = test_attention.inputs(dtype=dtype)
    locations[0, 0, 0, :, 0, 0] = np.nan, np.inf, -3e38
    model = check(attend, value, locations, weights, dynamic_batch=dynamic, verify=True)
    assert count(model)["GridSample"] == 3


def odd_boxes():
    boxes = boxes_in(2, 18, 24)
    boxes[:3, 0], boxes[3:5, 2] = (-1, 2, np.nan), (np.nan, -np.inf)
    boxes[5:7, 1:] = [9, 9, 2, 2], [9, 2, 2, 9]
    return boxes


@pytest.mark.parametrize("ratio", [-1, 2])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("is_last", [False, True])
def test_roi_align(ratio, aligned, is_last):
    def pool(x, boxes):
        return jax_cann.roi_align(x, boxes, (2, 3), 0.5, ratio, aligned, channel_last=is_last)

    x = normal(0, (2, 9, 12, 11), "float16" if is_last else "float32")
    assert count(check(pool, x, odd_boxes(), verify=True))["RoiAlign"] == 1


@pytest.mark.parametrize("axes", [(0, 0), (None, 0), (0, None)], ids=str)
def test_roi_align_under_vmap(axes):
    stacked = (
        normal(0, (3, 2, 4, 9, 12)),
        np.stack([odd_boxes() + np.float32([0, i, 0, i, 0]) for i in range(3)]),
    )
    arguments = [a if axis == 0 else a[0] for a, axis in zip(stacked, axes, strict=True)]
    pool = jax.vmap(functools.partial(jax_cann.roi_align, output_size=2), axes)
    check(pool, *arguments, dynamic_batch=axes[0] == 0)


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize(("most", "threshold"), [(7, 0.25), (90, 0.0)])
def test_nms(has_classes, most, threshold):
    def select(boxes, scores, classes):
        classes = classes if has_classes else None
        return jax_cann.nms(boxes, scores, threshold, most, classes=classes)

    boxes, scores = map(
        np.stack, zip(*(candidates(80, seed, True) for seed in range(2)), strict=True)
    )
    scores[0, :2], boxes[0, 2, 1], boxes[0, 3:20] = (np.nan, -np.inf), np.inf, boxes[0, 3:20, ::-1]
    classes = np.resize(np.int32([7, -5, 2**31 - 1]), scores.shape)
    check(select, boxes[0], scores[0] * np.nan, classes[0])
    model = check(jax.vmap(select), boxes, scores, classes, dynamic_batch=True, verify=True)
    assert count(model)["NonMaxSuppression"] == 1


def test_what_nms_cannot_export():
    boxes, scores = candidates(5)
    with pytest.raises(ValueError, match="one call for each threshold"):
        export(jax.vmap(lambda t: jax_cann.nms(boxes, scores, t, 3)), np.float32([0.1, 0.5]))
    with jax.enable_x64(), pytest.raises(ValueError, match="nms in float64"):
        export(lambda s: jax_cann.nms(boxes, s, 0.5, 3), scores.astype(np.float64))


def test_deform_conv2d():
    arrays, static = test_deform_conv.inputs()
    model = check(test_deform_conv.convolve(static), *arrays, dynamic_batch=True, verify=True)
    assert count(model)["GridSample"] == 1


@pytest.mark.parametrize("k", [3, 12])
def test_knn(k):
    xyz, counts, _, centre_counts = CLOUDS
    xyz, centres = np.round(xyz), np.round(normal(1, (7, 3)))
    xyz[1], centres[6] = np.nan, np.inf
    check(lambda *a: jax_cann.stack_knn(*a, k), xyz, counts, centres, centre_counts, verify=True)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_interpolate_points(dtype):
    weights = np.where(CLOUDS[2] < 0, np.nan, uniform(0, (7, 4))).astype(dtype)
    check(jax_cann.stack_interpolate_points, CLOUDS[0].astype(dtype), *CLOUDS[1:], weights)
