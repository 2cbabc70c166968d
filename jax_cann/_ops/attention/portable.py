"""Deformable attention and its gradients in pure JAX. A row of the value is one head of a pixel."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import rows
from jax_cann._core.operation import widen
from jax_cann._core.rounding import unfused
from jax_cann._core.signature import Shape
from jax_cann._ops.grid_sample import locate
from jax_cann._ops.grid_sample.spec import BILINEAR_IN_PIXELS

Levels = tuple[tuple[int, int], ...]  # the height and width of each


def _taps(levels: Levels, locations: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Their weights and their rows, as (..., Q, heads, taps)."""

    def by_level(values: np.ndarray, dtype: np.dtype | type) -> np.ndarray:
        return np.array(values[:, None], dtype, ndmin=weights.ndim)

    def along(axis: int, sizes: np.ndarray) -> list[tuple[locate.Tap, jax.Array]]:
        scaled = locations[..., axis] * by_level(sizes, locations.dtype)
        pixel = locate.within_reach(unfused(scaled) - 0.5)
        taps = locate.taps(pixel, by_level(sizes, np.uint32), BILINEAR_IN_PIXELS)
        return list(zip(taps, locate.weights(pixel, BILINEAR_IN_PIXELS), strict=True))

    def merged(corners: list[jax.Array]) -> jax.Array:
        stacked = jnp.stack(corners, -1)
        return lax.collapse(stacked, stacked.ndim - 3)

    heights, widths = np.array(levels, np.int64).reshape(-1, 2).T
    first = by_level(np.cumsum(heights * widths) - heights * widths, np.int32)
    heads = weights.shape[-3]
    head = lax.broadcasted_iota(np.int32, locations.shape[:-1], weights.ndim - 3)
    numbers, products = [], []
    for (y, down), (x, across) in itertools.product(along(1, heights), along(0, widths)):
        pixel = first + y.pixel * by_level(widths, np.int32) + x.pixel
        numbers.append(jnp.where(y.inside & x.inside, pixel * heads + head, -1))
        products.append(weights * down * across)
    return merged(products), merged(numbers)


def _as_table(value: jax.Array) -> jax.Array:
    return lax.collapse(value, value.ndim - 3, value.ndim - 1)


def forward(*operands: jax.Array, spec: Levels, shape: Shape) -> list[jax.Array]:
    value, locations, weights = widen(*operands)
    products, numbers = _taps(spec, locations, weights)
    return [rows.blend(_as_table(value), numbers, products)]


def grad_value(*operands: jax.Array, spec: Levels, shape: Shape) -> list[jax.Array]:
    dy, locations, weights = widen(*operands)
    products, numbers = _taps(spec, locations, weights)
    *batch, pixels, heads, depth = shape
    return [rows.spread((*batch, pixels * heads, depth), numbers, products, dy).reshape(shape)]


def grad_points(*operands: jax.Array, spec: Levels, shape: Shape) -> list[jax.Array]:
    dy, locations, weights, value = widen(*operands)
    points = (jnp.broadcast_to(locations, shape), jnp.broadcast_to(weights, shape[:-1]))
    _, pull_back, numbers = jax.vjp(lambda *at: _taps(spec, *at), *points, has_aux=True)
    dots = rows.dots(_as_table(value), numbers, dy)
    return list(pull_back(dots))
