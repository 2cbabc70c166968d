"""From grid coordinates to the taps along one axis, in pure JAX.

The pixel arithmetic is that of cpp/ops/grid_sample/geometry/position.h, step for step, so both
lowerings pick the same taps.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_cann._core.rounding import unfused
from jax_cann._ops.grid_sample.spec import Spec

_LARGEST_INDEX = 2147483520.0  # the largest float32 that fits an int32
_OUTSIDE = -4.0  # no tap of this position is in the image
_CUBIC_A = -0.75
_STEPS = {"nearest": [0], "bilinear": [0, 1], "bicubic": [-1, 0, 1, 2]}


class Tap(NamedTuple):
    pixel: jax.Array  # arbitrary where it is not inside
    inside: jax.Array


def _last_pixel(size: int) -> float:
    """Rounded up where float32 cannot hold it."""
    last = np.float32(size - 1)
    if float(last) < size - 1:
        last = np.nextafter(last, np.float32(np.inf))
    return min(float(last), _LARGEST_INDEX)


def _scaled(coordinate: jax.Array, size: int, spec: Spec) -> jax.Array:
    return (coordinate + 1) * ((size - spec.align_corners) / 2) if spec.normalized else coordinate


def _to_pixel(coordinate: jax.Array, size: int, spec: Spec) -> jax.Array:
    scaled = _scaled(coordinate, size, spec)
    return unfused(scaled) - (0.0 if spec.align_corners else 0.5) if spec.normalized else scaled


def _reflect(coordinate: jax.Array, size: int, spec: Spec) -> jax.Array:
    """The pixel of a finite coordinate. Both ways are exact, however far out it lies."""
    if spec.normalized:
        turn = coordinate - 4 * jnp.round(coordinate * 0.25)
        return _to_pixel(
            jnp.where(turn > 1, 2 - turn, jnp.where(turn < -1, -2 - turn, turn)), size, spec
        )
    span = float(size - spec.align_corners)
    if span == 0:
        return 0 * coordinate
    low = 0.0 if spec.align_corners else -0.5
    pixel = jnp.fmod(coordinate, 2 * span)
    pixel = jnp.where(pixel < low, 2 * low - pixel, pixel)
    return jnp.where(pixel > low + span, 2 * (low + span) - pixel, pixel)


def within_reach(pixel: jax.Array) -> jax.Array:
    """Under zeros padding. A position that no int32 holds, or NaN, goes just outside."""
    return jnp.where(abs(pixel) <= _LARGEST_INDEX, pixel, _OUTSIDE)


def position(coordinate: jax.Array, size: int, spec: Spec) -> jax.Array:
    """The pixel that a coordinate stands for. It fits an int32, with room for the taps."""
    pixel, last = _to_pixel(coordinate, size, spec), _last_pixel(size)
    if spec.padding_mode == "zeros":
        return within_reach(pixel)
    finite = jnp.isfinite(_scaled(coordinate, size, spec))
    if spec.padding_mode == "wrap":
        pixel = jnp.where(finite, pixel, 0)
        return jnp.where(abs(pixel) <= _LARGEST_INDEX, pixel, jnp.fmod(pixel, float(size)))
    if spec.padding_mode == "reflection":
        pixel = jnp.where(finite, _reflect(jnp.where(finite, coordinate, 0), size, spec), 0)

    # Bicubic taps are padded one by one, so its position may lie outside the image.
    is_cubic = spec.interpolation_mode == "bicubic"
    low, high = (_OUTSIDE, min(last + 3, _LARGEST_INDEX)) if is_cubic else (0.0, last)
    # Not a clip, whose derivative on the edge is 1/2. PyTorch's is 0.
    near = jnp.where(pixel > low, jnp.where(pixel < high, pixel, high), low)
    return jnp.where(finite, near, (pixel > 0).astype(pixel.dtype) * last) if is_cubic else near


def positions(grid: jax.Array, spec: Spec) -> list[jax.Array]:
    """Along each of the image's axes, outermost first, for the flattened points."""
    points = grid.reshape(math.prod(grid.shape[:-1]), grid.shape[-1])
    return [position(points[:, -1 - axis], size, spec) for axis, size in enumerate(spec.sizes)]


def weights(pixel: jax.Array, spec: Spec) -> list[jax.Array]:
    if spec.interpolation_mode == "nearest":
        return [jnp.ones_like(pixel)]
    t = pixel - jnp.floor(pixel)
    u = 1 - t
    if spec.interpolation_mode == "bilinear":
        return [u, t]
    near = [((_CUBIC_A + 2) * d - (_CUBIC_A + 3)) * (d * d) + 1 for d in (t, u)]
    return [_CUBIC_A * t * u * u, *near, _CUBIC_A * t * u * t]


def with_slope(function: Callable[[Any, Spec], Any], at: jax.Array, spec: Spec) -> tuple[Any, Any]:
    """`positions` or `weights`, and their derivatives."""
    return jax.jvp(lambda value: function(value, spec), [at], [jnp.ones_like(at)])


def _reflect_tap(index: jax.Array, size: int, spec: Spec) -> jax.Array:
    def off_first(i: jax.Array) -> jax.Array:
        return jnp.maximum(i, -i - int(not spec.align_corners))

    # On an axis of two pixels a tap can bounce off both ends.
    return off_first(size - 1 - off_first(size - 1 - off_first(index)))


def taps(pixel: jax.Array, size: Any, spec: Spec) -> list[Tap]:
    steps, padding = _STEPS[spec.interpolation_mode], spec.padding_mode
    whole = (jnp.round(pixel) if len(steps) == 1 else jnp.floor(pixel)).astype(np.int32)
    always = jnp.ones_like(whole, bool)

    def tap(step: int) -> Tap:
        index = whole + step
        if padding == "wrap":
            return Tap(index % size, always)
        if padding == "reflection" and len(steps) == 4:
            index = _reflect_tap(index, size, spec)
        if padding == "zeros":
            return Tap(index, index.astype(np.uint32) < size)
        if len(steps) == 4:
            return Tap(jnp.clip(index, 0, size - 1), always)
        # The position is inside, but on the last pixel its second tap is not.
        if step:
            return Tap(index, index < size)
        return Tap(index if _last_pixel(size) < size else jnp.minimum(index, size - 1), always)

    return [tap(step) for step in steps]


def as_normalized(spec: Spec) -> tuple[Spec, np.ndarray, np.ndarray]:
    """The normalized call that equals one in pixels, whose grid is `pixels * scale + shift`."""
    # Only reflection heeds align_corners, and without it an axis of one pixel has a scale.
    aligned = spec.align_corners and spec.padding_mode == "reflection"
    scale = 2 / np.maximum(np.array(spec.sizes[::-1]) - aligned, 1)
    shift = (0 if aligned else 0.5) * scale - 1
    return dataclasses.replace(spec, align_corners=aligned, normalized=True), scale, shift
