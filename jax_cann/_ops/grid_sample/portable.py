"""grid_sample and its gradients in pure JAX.

The pixel arithmetic is that of cpp/ops/grid_sample/locate.h, step for step, so both lowerings
pick the same taps.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core.derivatives import transpose_of
from jax_cann._core.operation import widen
from jax_cann._core.signature import Shape, over_batch
from jax_cann._ops.grid_sample.spec import Spec

_LARGEST_INDEX = 2147483520.0  # the largest float32 that fits an int32
_OUTSIDE = -4.0  # no tap of this position is in the image
_CUBIC_A = -0.75


class _Tap(NamedTuple):
    pixel: jax.Array  # always inside the image
    inside: jax.Array


def _last_pixel(size: int) -> float:
    """Rounded up where float32 cannot hold it."""
    last = np.float32(size - 1)
    if float(last) < size - 1:
        last = np.nextafter(last, np.float32(np.inf))
    return min(float(last), _LARGEST_INDEX)


def _position(coordinate: jax.Array, size: int, spec: Spec) -> jax.Array:
    """The pixel that a coordinate stands for. It fits an int32, with room for the taps."""
    scale, shift = (size - spec.align_corners) / 2, 0.0 if spec.align_corners else 0.5
    last = _last_pixel(size)

    def to_pixel(c: jax.Array) -> jax.Array:
        # The clip also keeps XLA from fusing the product into the subtraction in some of its
        # copies of this line and not in others.
        return jnp.clip((c + 1) * scale, -2.0 * _LARGEST_INDEX, 2.0 * _LARGEST_INDEX) - shift

    finite = jnp.isfinite((coordinate + 1) * scale)
    towards_last = (coordinate > 0) & (spec.padding_mode == "border")
    coordinate = jnp.where(finite, coordinate, 0)
    if spec.padding_mode == "reflection":
        # Reflection has period 4 in the coordinate. Folding there is exact, however far out.
        turn = coordinate - 4 * jnp.round(coordinate * 0.25)
        coordinate = jnp.where(turn > 1, 2 - turn, jnp.where(turn < -1, -2 - turn, turn))
    pixel = to_pixel(coordinate)
    if spec.padding_mode == "zeros":
        return jnp.where(finite & (abs(pixel) <= _LARGEST_INDEX), pixel, _OUTSIDE)

    # Bicubic taps are padded one by one, so its position may lie outside the image.
    is_cubic = spec.interpolation_mode == "bicubic"
    low, high = (_OUTSIDE, min(last + 3, _LARGEST_INDEX)) if is_cubic else (0.0, last)
    # Not a clip, whose derivative on the edge is 1/2. PyTorch's is 0.
    pixel = jnp.where(pixel > low, jnp.where(pixel < high, pixel, high), low)
    return jnp.where(finite, pixel, towards_last.astype(pixel.dtype) * last)


def _weights(pixel: jax.Array, spec: Spec) -> list[jax.Array]:
    """Of each tap along an axis."""
    if spec.interpolation_mode == "nearest":
        return [jnp.ones_like(pixel)]
    t = pixel - jnp.floor(pixel)
    u = 1 - t
    if spec.interpolation_mode == "bilinear":
        return [u, t]
    near = [((_CUBIC_A + 2) * d - (_CUBIC_A + 3)) * (d * d) + 1 for d in (t, u)]
    return [_CUBIC_A * t * u * u, *near, _CUBIC_A * t * u * t]


def _reflect_tap(index: jax.Array, size: int, spec: Spec) -> jax.Array:
    def off_first(i: jax.Array) -> jax.Array:
        return jnp.maximum(i, -i - int(not spec.align_corners))

    # On an axis of two pixels a tap can bounce off both ends.
    return off_first(size - 1 - off_first(size - 1 - off_first(index)))


def _axis_taps(pixel: jax.Array, size: int, spec: Spec) -> list[_Tap]:
    steps = {"nearest": [0], "bilinear": [0, 1], "bicubic": [-1, 0, 1, 2]}[spec.interpolation_mode]
    whole = (jnp.round(pixel) if len(steps) == 1 else jnp.floor(pixel)).astype(np.int32)
    if spec.padding_mode != "zeros" and len(steps) < 4:
        whole = jnp.minimum(whole, size - 1)
    taps = []
    for step in steps:
        index = whole + step
        if len(steps) == 4 and spec.padding_mode != "zeros":
            if spec.padding_mode == "reflection":
                index = _reflect_tap(index, size, spec)
            index = jnp.clip(index, 0, size - 1)
        nearest = jnp.clip(index, 0, size - 1)
        taps.append(_Tap(nearest, nearest == index))
    return taps


def _positions(grid: jax.Array, spec: Spec) -> list[jax.Array]:
    """Along each of the image's axes, outermost first, for the flattened points."""
    points = grid.reshape(math.prod(grid.shape[:-1]), grid.shape[-1])
    return [_position(points[:, -1 - axis], size, spec) for axis, size in enumerate(spec.sizes)]


def _taps(positions: Sequence[jax.Array], spec: Spec) -> list[_Tap]:
    """Every tap, x fastest, with indices into the flattened image."""
    taps = _axis_taps(positions[0], spec.sizes[0], spec)
    for pixel, size in zip(positions[1:], spec.sizes[1:], strict=True):
        taps = [
            _Tap(outer.pixel * size + inner.pixel, outer.inside & inner.inside)
            for outer, inner in itertools.product(taps, _axis_taps(pixel, size, spec))
        ]
    return taps


def _as_rows(image: jax.Array, channel_last: bool) -> jax.Array:
    """One row of channels for each pixel, which XLA gathers and scatters fastest."""
    if channel_last:
        return image.reshape(math.prod(image.shape[:-1]), image.shape[-1])
    return image.reshape(image.shape[0], math.prod(image.shape[1:])).T


def _from_rows(rows: jax.Array, sizes: Shape, channel_last: bool) -> jax.Array:
    channels = rows.shape[-1]
    return rows.reshape(*sizes, channels) if channel_last else rows.T.reshape(channels, *sizes)


def _fetch(rows: jax.Array, tap: _Tap) -> jax.Array:
    values = rows.at[tap.pixel].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.where(tap.inside[..., None], values, 0)


def _blend(values: Sequence[jax.Array], weights: Sequence[Sequence[jax.Array]]) -> jax.Array:
    """Weighs the taps' values, one axis at a time."""
    for along_axis in weights[::-1]:
        width = len(along_axis)
        terms = [value * along_axis[i % width][:, None] for i, value in enumerate(values)]
        values = [
            functools.reduce(lax.add, terms[i : i + width]) for i in range(0, len(terms), width)
        ]
    return values[0]


def _sum_channels(rows: jax.Array) -> jax.Array:
    # XLA's CPU reductions are several times slower than additions on so short an axis.
    if isinstance(rows.shape[1], int) and 0 < rows.shape[1] <= 4:
        return functools.reduce(lax.add, jnp.unstack(rows, axis=1))
    return rows.sum(1)


def _batch_rank(shape: Shape, spec: Spec) -> int:
    return len(shape) - len(spec.sizes) - 1


def forward(x: jax.Array, grid: jax.Array, *, spec: Spec, shape: Shape) -> list[jax.Array]:
    def of_image(x: jax.Array, grid: jax.Array) -> jax.Array:
        rows, positions = _as_rows(x, spec.channel_last), _positions(grid, spec)
        # A gather for each tap fuses into one loop, which a single stacked gather does not.
        values = [_fetch(rows, tap) for tap in _taps(positions, spec)]
        y = _blend(values, [_weights(pixel, spec) for pixel in positions])
        return _from_rows(y, grid.shape[:-1], spec.output_channel_last)

    return [over_batch(of_image, _batch_rank(shape, spec), *widen(x, grid))]


def grad_x(dy: jax.Array, grid: jax.Array, *, spec: Spec, shape: Shape) -> list[jax.Array]:
    def of_image(x: jax.Array, grid: jax.Array) -> jax.Array:
        positions = _positions(grid, spec)
        # Stacked, so that the transpose is one scatter.
        taps = _Tap(*(jnp.stack(part, 1) for part in zip(*_taps(positions, spec), strict=True)))
        factors = itertools.product(*(_weights(pixel, spec) for pixel in positions))
        weights = jnp.stack([functools.reduce(lax.mul, each) for each in factors], 1)
        y = (_fetch(_as_rows(x, spec.channel_last), taps) * weights[..., None]).sum(1)
        return _from_rows(y, grid.shape[:-1], spec.output_channel_last)

    dy, grid = widen(dy, grid)
    return [
        transpose_of(lambda x: over_batch(of_image, _batch_rank(shape, spec), x, grid), shape, dy)
    ]


def grad_grid(
    dy: jax.Array, x: jax.Array, grid: jax.Array, *, spec: Spec, shape: Shape
) -> list[jax.Array]:
    def with_slope(function: Callable[[Any, Spec], Any], at: jax.Array) -> tuple[Any, Any]:
        return jax.jvp(lambda value: function(value, spec), [at], [jnp.ones_like(at)])

    def of_image(dy: jax.Array, x: jax.Array, grid: jax.Array) -> jax.Array:
        positions, rates = with_slope(_positions, grid)
        weights, slopes = zip(*(with_slope(_weights, pixel) for pixel in positions), strict=True)
        rows, upstream = _as_rows(x, spec.channel_last), _as_rows(dy, spec.output_channel_last)
        taps = _taps(positions, spec)
        values = [_fetch(rows, tap) for tap in taps]
        live = functools.reduce(jnp.logical_or, (tap.inside for tap in taps))
        gradients = []
        for axis, rate in enumerate(rates):
            change = _blend(values, [*weights[:axis], slopes[axis], *weights[axis + 1 :]])
            gradients.append(
                jnp.where(live & (rate != 0), _sum_channels(change * upstream) * rate, 0)
            )
        return jnp.stack(gradients[::-1], -1).reshape(grid.shape)

    return [over_batch(of_image, _batch_rank(shape, spec), *widen(dy, x, grid))]
