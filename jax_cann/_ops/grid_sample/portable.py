"""grid_sample and its gradients in pure JAX, tap by tap. This serves any call on any device."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._base.checks import is_discrete
from jax_cann._core.derivatives import transpose_of
from jax_cann._core.operation import widen
from jax_cann._core.signature import Shape, over_batch
from jax_cann._ops.grid_sample import locate, weighing
from jax_cann._ops.grid_sample.layout import as_rows, batch_rank, from_rows
from jax_cann._ops.grid_sample.locate import Tap
from jax_cann._ops.grid_sample.spec import Spec
from jax_cann._ops.grid_sample.weighing import ByTap


def _axis_taps(positions: Sequence[jax.Array], spec: Spec) -> list[list[Tap]]:
    return [locate.taps(*pair, spec) for pair in zip(positions, spec.sizes, strict=True)]


def _joined(taps: Sequence[Tap], spec: Spec) -> Tap:
    """From one tap on each axis to one in the flattened image."""
    pixel, inside = taps[0]
    for tap, size in zip(taps[1:], spec.sizes[1:], strict=True):
        pixel, inside = pixel * size + tap.pixel, inside & tap.inside
    return Tap(pixel, inside)


def _spread(by_axis: Sequence[Sequence[jax.Array]]) -> list[jax.Array]:
    """Each axis's values as (points, 1, ..., taps, ..., 1), so that they broadcast together."""
    axes = range(1, len(by_axis) + 1)
    return [
        jnp.expand_dims(jnp.stack(values, 1), [other for other in axes if other != axis])
        for axis, values in zip(axes, by_axis, strict=True)
    ]


def _fetch(rows: jax.Array, tap: Tap) -> jax.Array:
    values = rows.at[tap.pixel].get(mode="clip", wrap_negative_indices=False)
    return jnp.where(tap.inside[..., None], values, np.zeros((), values.dtype))


def _stacked_blender(
    rows: jax.Array, taps: Sequence[Sequence[Tap]], spec: Spec
) -> Callable[[ByTap], jax.Array]:
    """One gather for all taps: slower, but its trace is small and its transpose is one scatter."""
    pixels, insides = (_spread([[tap[part] for tap in axis] for axis in taps]) for part in range(2))
    values = _fetch(rows, _joined(list(map(Tap, pixels, insides)), spec))

    def blend(weights: ByTap) -> jax.Array:
        products = functools.reduce(jnp.multiply, _spread(weights))
        return (values * products[..., None]).sum(range(1, products.ndim))

    return blend


def _planned_blender(
    rows: jax.Array, taps: Sequence[Sequence[Tap]], spec: Spec
) -> Callable[[ByTap], jax.Array]:
    """Stores every tap's pixel and weight. XLA would compute them again for each plane."""

    def stored(parts: Sequence[jax.Array]) -> Sequence[jax.Array]:
        return jnp.unstack(lax.optimization_barrier(jnp.stack(parts)))

    joined = [_joined(each, spec) for each in itertools.product(*taps)]
    pixels = stored([jnp.where(tap.inside, tap.pixel, -1) for tap in joined])

    def blend(weights: ByTap) -> jax.Array:
        products = stored([functools.reduce(lax.mul, each) for each in itertools.product(*weights)])
        terms = (
            _fetch(rows, Tap(p, p >= 0)) * w[:, None] for p, w in zip(pixels, products, strict=True)
        )
        return functools.reduce(lax.add, terms)

    return blend


def _blender(
    rows: jax.Array, taps: Sequence[Sequence[Tap]], spec: Spec
) -> Callable[[ByTap], jax.Array]:
    """Fetches the taps, and returns the function that weighs them."""
    if math.prod(map(len, taps)) > 16:
        return _stacked_blender(rows, taps, spec)
    # A gather for each tap fuses into one loop, which a single stacked gather does not.
    values = [_fetch(rows, _joined(each, spec)) for each in itertools.product(*taps)]
    return functools.partial(weighing.blend, values)


def _sum_channels(rows: jax.Array) -> jax.Array:
    # XLA's CPU reductions are several times slower than additions on so short an axis.
    if isinstance(rows.shape[1], int) and 0 < rows.shape[1] <= 4:
        return functools.reduce(lax.add, jnp.unstack(rows, axis=1))
    return rows.sum(1)


def _sample(blender: Callable[..., Any], spec: Spec, x: jax.Array, grid: jax.Array) -> jax.Array:
    positions = locate.positions(grid, spec)
    blend = blender(as_rows(x, spec.channel_last), _axis_taps(positions, spec), spec)
    y = blend([locate.weights(pixel, spec) for pixel in positions])
    return from_rows(y, grid.shape[:-1], spec.output_channel_last)


def _sample_integers(spec: Spec, x: jax.Array, grid: jax.Array) -> jax.Array:
    """Converts only the pixels that it reads, and nearest ones not at all."""
    positions, rows = locate.positions(grid, spec), as_rows(x, spec.channel_last)
    taps = itertools.product(*_axis_taps(positions, spec))
    y, *others = (_fetch(rows, _joined(each, spec)) for each in taps)
    if others:
        values = [each.astype(grid.dtype) for each in (y, *others)]
        y = weighing.blend(values, [locate.weights(pixel, spec) for pixel in positions])
    return from_rows(y, grid.shape[:-1], spec.output_channel_last)


def forward(x: jax.Array, grid: jax.Array, *, spec: Spec, shape: Shape) -> list[jax.Array]:
    if is_discrete(x.dtype):
        of_integers = functools.partial(_sample_integers, spec)
        return [over_batch(of_integers, batch_rank(shape, spec), x, *widen(grid))]
    channels = x.shape[-1 if spec.channel_last else -len(spec.sizes) - 1]
    has_many_planes = not spec.output_channel_last and isinstance(channels, int) and channels >= 8
    is_planned = has_many_planes and (len(spec.sizes), spec.interpolation_mode) != (3, "bicubic")
    of_image = functools.partial(_sample, _planned_blender if is_planned else _blender, spec)
    return [over_batch(of_image, batch_rank(shape, spec), *widen(x, grid))]


def grad_x(dy: jax.Array, grid: jax.Array, *, spec: Spec, shape: Shape) -> list[jax.Array]:
    of_image = functools.partial(_sample, _stacked_blender, spec)
    dy, grid = widen(dy, grid)
    return [
        transpose_of(lambda x: over_batch(of_image, batch_rank(shape, spec), x, grid), shape, dy)
    ]


def grad_grid(
    dy: jax.Array, x: jax.Array, grid: jax.Array, *, spec: Spec, shape: Shape
) -> list[jax.Array]:
    def of_image(dy: jax.Array, x: jax.Array, grid: jax.Array) -> jax.Array:
        positions, rates = locate.with_slope(locate.positions, grid, spec)
        weights, slopes = zip(
            *(locate.with_slope(locate.weights, pixel, spec) for pixel in positions), strict=True
        )
        rows, upstream = as_rows(x, spec.channel_last), as_rows(dy, spec.output_channel_last)
        taps = _axis_taps(positions, spec)
        blend = _blender(rows, taps, spec)
        in_pixels = [
            _sum_channels(blend([*weights[:axis], slope, *weights[axis + 1 :]]) * upstream)
            for axis, slope in enumerate(slopes)
        ]
        inside = [[tap.inside for tap in axis] for axis in taps]
        return weighing.in_coordinates(in_pixels, rates, inside).reshape(grid.shape)

    return [over_batch(of_image, batch_rank(shape, spec), *widen(dy, x, grid))]
