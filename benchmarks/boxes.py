"""The workloads and peers of roi_align and nms."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

import jax_cann
from benchmarks import case
from benchmarks.case import Contender, Workload


def _boxes(count: int, extent: Any, largest: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    sides = rng.uniform(1, largest, (count, 2))
    starts = rng.random((count, 2)) * (extent - sides)
    return np.c_[starts, starts + sides].astype(np.float32)


def roi_align(row: dict[str, Any]) -> Workload:
    x, size, ratio = case.normal(1, row["x"], "float32"), row["size"], row["sampling_ratio"]
    corners = _boxes(row["boxes"], np.array(x.shape[:1:-1]), row["largest"])
    images = np.random.default_rng(1).integers(0, len(x), len(corners))

    def peers(dy: Any, x: np.ndarray) -> dict[str, Contender]:
        if dy is not None or not case.has_onnxruntime():
            return {}
        node = case.peer("onnx").helper.make_node(
            "RoiAlign",
            ["x", "corners", "images"],
            ["y"],
            output_height=size[0],
            output_width=size[1],
            sampling_ratio=max(ratio, 0),
            coordinate_transformation_mode="output_half_pixel",
        )
        return {"onnxruntime": case.in_onnxruntime([node], x=x, corners=corners, images=images)}

    ours = functools.partial(jax_cann.roi_align, output_size=size, sampling_ratio=ratio)
    return Workload(ours, (x, np.c_[images, corners].astype(np.float32)), peers)


def nms(row: dict[str, Any]) -> Workload:
    boxes, most, threshold = _boxes(row["boxes"], 1000, 200), row["most"], row["iou_threshold"]
    scores = np.random.default_rng(1).random(len(boxes), np.float32)

    def ours(boxes: jax.Array, scores: jax.Array, lowering: str) -> jax.Array:
        return jax_cann.nms(boxes, scores, threshold, most, lowering=lowering)

    def peers(_: None) -> dict[str, Contender]:
        if not case.has_onnxruntime():
            return {}
        feeds = {
            "boxes": boxes[None],
            "scores": scores[None, None],
            "most": np.array([most], np.int64),
            "threshold": np.array([threshold], np.float32),
        }
        node = case.peer("onnx").helper.make_node("NonMaxSuppression", list(feeds), ["y"])
        theirs = case.in_onnxruntime([node], **feeds)

        def padded() -> list[np.ndarray]:
            return [np.r_[theirs.run()[0][:, 2], [-1] * most][:most]]

        return {"onnxruntime": dataclasses.replace(theirs, comparable=padded)}

    return Workload(ours, (boxes, scores), peers, moving=0)
