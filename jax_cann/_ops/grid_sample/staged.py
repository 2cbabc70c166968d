"""grid_sample and its gradients in pure JAX, for large calls on a CPU.

XLA fuses portable.py into scalar loops, which locate each tap again for every channel. Here the
points are located in stages of their own, which vectorise, and are then read as boxes.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core.operation import accumulator_dtype, widen
from jax_cann._core.signature import Shape, broadcast, over_batch
from jax_cann._core.stages import stage
from jax_cann._ops.grid_sample import boxes, locate, weighing
from jax_cann._ops.grid_sample.layout import as_rows, batch_rank, from_rows
from jax_cann._ops.grid_sample.spec import Spec

# Below this many values, stages cost more than they save.
_FEWEST_VALUES = 2**14
# From this many channels on, a row of them is worth a vector.
_WIDE_ROW = 8
_LONG_LINE = 16
_PIXELS_PER_POINT = 32


def _suits(spec: Spec, *shapes: Shape) -> bool:
    """Whether any of these arrays is large, and none is empty or of a symbolic size."""
    sizes = [math.prod(shape) for shape in shapes]
    is_static = all(isinstance(size, int) and size > 0 for size in sizes)
    return is_static and max(sizes) >= _FEWEST_VALUES and boxes.exist_for(spec)


def suits_forward(x: Any, _: Any, *, spec: Spec, shape: Shape) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating) and _suits(spec, shape)


def suits_grad_x(dy: Any, grid: Any, *, spec: Spec, shape: Shape) -> bool:
    rank = batch_rank(shape, spec)
    is_summed = shape[:rank] != broadcast([dy.shape[:rank], grid.shape[:rank]])
    # A few points in a large image gain too, since portable.py would transpose all of it.
    return _suits(spec, dy.shape, shape) and not is_summed and spec.interpolation_mode != "nearest"


def suits_grad_grid(dy: Any, x: Any, _: Any, *, spec: Spec, shape: Shape) -> bool:
    return _suits(spec, dy.shape, x.shape)


def _locate(
    grid: jax.Array, dtype: Any, channels: int, spec: Spec
) -> tuple[Callable[[], list[jax.Array]], jax.Array]:
    """A function that gives the positions inside any later stage, and the corners of the boxes."""

    def compute() -> list[jax.Array]:
        return locate.positions(grid.astype(dtype), spec)

    is_worth_storing = channels > 1 and spec.interpolation_mode != "nearest"
    positions = stage(compute).copy if is_worth_storing else compute
    return positions, stage(lambda: boxes.corner(boxes.sides(positions(), spec), spec))


def forward(x: jax.Array, grid: jax.Array, *, spec: Spec, shape: Shape) -> list[jax.Array]:
    def of_image(x: jax.Array, grid: jax.Array) -> jax.Array:
        channels, points = x.shape[-1 if spec.channel_last else 0], grid.shape[:-1]
        positions, corners = _locate(grid, dtype, channels, spec)

        def sample(points: Shape) -> jax.Array:
            box, rows = boxes.sides(positions(), spec), as_rows(x.astype(dtype), spec.channel_last)
            y = boxes.blend(boxes.fetch(rows, corners, box, spec), box)
            return from_rows(y, points, spec.output_channel_last)

        if channels >= _WIDE_ROW or not 1 < points[-1] < _LONG_LINE:
            return sample(points)
        # XLA vectorises along the result's last axis, so short lines are joined into one.
        return stage(lambda: sample(corners.shape)).reshape(shape[-len(points) - 1 :])

    dtype = accumulator_dtype(x.dtype, grid.dtype)
    return [over_batch(of_image, batch_rank(shape, spec), x, grid)]


def _scatter(dy: jax.Array, grid: jax.Array, spec: Spec) -> jax.Array:
    """Adds one piece of every box at a time, because XLA stores all that a scatter adds."""
    box = boxes.sides(stage(lambda: locate.positions(grid, spec)), spec)
    axes, channels = len(box), dy.shape[-1 if spec.output_channel_last else 0]
    # A piece is a line of the box in each plane, or else one pixel's row of channels.
    # Rows must be transposed back, which a few points in a large image do not repay.
    is_sparse = _PIXELS_PER_POINT * len(box[0].start) < math.prod(spec.sizes)
    in_planes = not spec.channel_last and (channels < _WIDE_ROW or is_sparse)
    outer = box[:-1] if in_planes else box
    is_transposed = not (in_planes or spec.output_channel_last)
    upstream = stage(lambda: jnp.moveaxis(dy, 0, -1)) if is_transposed else dy

    def add_pieces(dx: jax.Array, place: jax.Array) -> tuple[jax.Array, None]:
        rows = as_rows(upstream, is_transposed or spec.output_channel_last)
        weight, is_tap = boxes.tap_at(place, outer)
        spatial = tuple(range(axes))
        if in_planes:
            weights = weight[:, None] * jnp.stack(box[-1].weights, 1)
            are_taps = is_tap[:, None] & jnp.stack(box[-1].is_tap, 1)
            pieces = jnp.where(are_taps[:, None], weights[:, None] * rows[..., None], 0)
            numbers = lax.ScatterDimensionNumbers((1, 2), spatial[1:], tuple(range(1, axes + 1)))
        else:
            pieces = jnp.where(is_tap[:, None], weight[:, None] * rows, 0)
            numbers = lax.ScatterDimensionNumbers((1,), spatial, spatial)
        starts = jnp.stack([side.start + place[axis] for axis, side in enumerate(box)], 1)
        return lax.scatter_add(dx, starts, pieces, numbers), None

    widths = [len(side.weights) for side in outer] + [1] * in_planes
    places = jnp.array(list(np.ndindex(*widths)), np.int32)
    shape = (channels, *spec.sizes) if in_planes else (*spec.sizes, channels)
    dx, _ = lax.scan(add_pieces, jnp.zeros_like(dy, shape=shape), places)
    return dx if in_planes or spec.channel_last else jnp.moveaxis(dx, -1, 0)


def grad_x(dy: jax.Array, grid: jax.Array, *, spec: Spec, shape: Shape) -> list[jax.Array]:
    rank = batch_rank(shape, spec)
    return [over_batch(functools.partial(_scatter, spec=spec), rank, *widen(dy, grid))]


def _sum_channels(terms: Sequence[jax.Array]) -> Sequence[jax.Array]:
    """One reduction of all terms, so that they share their gathers and none is stored."""
    zeros = [np.zeros((), term.dtype) for term in terms]
    return lax.reduce(terms, zeros, lambda a, b: list(map(lax.add, a, b)), [1])


def grad_grid(
    dy: jax.Array, x: jax.Array, grid: jax.Array, *, spec: Spec, shape: Shape
) -> list[jax.Array]:
    def of_image(dy: jax.Array, x: jax.Array, grid: jax.Array) -> jax.Array:
        positions, corners = _locate(grid, dtype, x.shape[-1 if spec.channel_last else 0], spec)

        def in_pixels() -> Sequence[jax.Array]:
            box, sloped = (boxes.sides(positions(), spec, slopes) for slopes in (False, True))
            values = boxes.fetch(as_rows(x.astype(dtype), spec.channel_last), corners, box, spec)
            upstream = as_rows(dy.astype(dtype), spec.output_channel_last)
            changes = (
                boxes.blend(values, [*box[:axis], side, *box[axis + 1 :]])
                for axis, side in enumerate(sloped)
            )
            return _sum_channels([change * upstream for change in changes])

        inside = [side.is_tap for side in boxes.sides(positions(), spec)]
        _, rates = locate.with_slope(locate.positions, grid.astype(dtype), spec)
        return weighing.in_coordinates(stage(in_pixels), rates, inside).reshape(grid.shape)

    dtype = accumulator_dtype(dy.dtype, x.dtype, grid.dtype)
    return [over_batch(of_image, batch_rank(shape, spec), dy, x, grid)]
