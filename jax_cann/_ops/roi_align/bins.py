"""Where a box's bins have their samples. The arithmetic is that of cpp/ops/roi_align/bins.h, step
for step, since a sample just outside the image counts as 0."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core.rounding import unfused


@dataclasses.dataclass(frozen=True)
class Spec:
    images: Any
    sizes: tuple[int, ...]  # (H, W)
    bins: tuple[int, int]
    spatial_scale: float
    sampling_ratio: int  # or 0
    aligned: bool
    channel_last: bool


class Side(NamedTuple):
    """The bins along one side of each box, as (K, bins) or (K, 1)."""

    start: jax.Array
    bin: jax.Array
    samples: jax.Array  # in each bin. It may be far more than an integer holds.
    # The samples that may lie in the image.
    first: jax.Array
    steps: jax.Array


def _hidden(value: float, like: jax.Array) -> jax.Array:
    """XLA would multiply by a constant's reciprocal, which rounds otherwise than dividing."""
    return lax.optimization_barrier(jnp.full_like(like, value))


def ends(boxes: jax.Array, spec: Spec, axis: int) -> tuple[jax.Array, jax.Array]:
    """The scaled corners, down the image or across it."""
    return boxes[..., 2 - axis] * spec.spatial_scale, boxes[..., 4 - axis] * spec.spatial_scale


def is_sound(boxes: jax.Array, spec: Spec) -> jax.Array:
    """Whether each box is finite, and of an image of x."""
    (top, bottom), (left, right) = ends(boxes, spec, 0), ends(boxes, spec, 1)
    sides = jnp.stack([top, bottom, left, right, bottom - top, right - left])
    return jnp.isfinite(sides).all(0) & (boxes[..., 0] >= 0) & (boxes[..., 0] < spec.images)


def side_of(boxes: jax.Array, spec: Spec, axis: int) -> Side:
    bins, size = spec.bins[axis], spec.sizes[axis]
    low, high = (
        unfused(unfused(end[:, None]) - spec.aligned / 2) for end in ends(boxes, spec, axis)
    )
    length = high - low if spec.aligned else jnp.maximum(high - low, 1)
    width = unfused(length / _hidden(bins, length))
    start = unfused(low + unfused(lax.iota(boxes.dtype, bins)[None] * width))
    if spec.sampling_ratio:
        samples = _hidden(spec.sampling_ratio, width)
        return Side(start, width, samples, jnp.zeros_like(samples), samples)
    samples = jnp.ceil(width)
    # A GPU's division may land just above a whole number.
    samples = jnp.where(((samples - 1) * bins >= length) & (samples < 2**22), samples - 1, samples)
    # A huge box has few samples in the image. They are over half a pixel apart.
    rate, is_long = samples / width, samples > 2
    first = jnp.minimum(jnp.maximum(jnp.floor((-1 - start) * rate) - 2, 0), samples)
    last = jnp.minimum(jnp.ceil((size - start) * rate) + 2, samples)
    count = jnp.where(is_long, jnp.minimum(last - first, 2.0 * size + 8), samples)
    return Side(start, width, samples, jnp.where(is_long, first, 0), jnp.maximum(count, 0))


def taps(side: Side, step: jax.Array, size: int) -> list[tuple[jax.Array, jax.Array]]:
    """The pixels and weights of each bin's sample number `step`. A pixel of -1 does not count."""
    step = step.astype(side.start.dtype)
    number = unfused(side.first + step) + 0.5
    position = side.start + unfused((number * side.bin) / side.samples)
    counts = (step < side.steps) & (position >= -1) & (position <= size)
    inside = jnp.clip(jnp.where(counts, position, 0), 0, size - 1)
    pixel = inside.astype(np.int32)
    past = inside - jnp.floor(inside)
    return [
        (jnp.where(is_read, at, -1), jnp.where(is_read, share / side.samples, 0))
        for is_read, at, share in (
            (counts, pixel, 1 - past),
            (counts & (pixel + 1 < size), pixel + 1, past),
        )
    ]
