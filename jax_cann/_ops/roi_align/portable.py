"""RoIAlign and its gradient in pure JAX.

An item is one sample of all the bins of one box, and a round takes as many items as there are
boxes. So memory follows the result, and one large box does not make the others wait.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import clouds, rows
from jax_cann._core.operation import widen
from jax_cann._core.signature import Shape
from jax_cann._ops.roi_align import bins
from jax_cann._ops.roi_align.bins import Side, Spec


class _Boxes(NamedTuple):
    image: jax.Array
    down: Side
    across: Side
    columns: jax.Array  # of items
    items: jax.Array


def _binned(spec: Spec, boxes: jax.Array) -> _Boxes:
    is_sound = bins.is_sound(boxes, spec)
    boxes = jnp.where(is_sound[:, None], boxes, 0)
    down, across = bins.side_of(boxes, spec, 0), bins.side_of(boxes, spec, 1)
    lines, columns = (side.steps.max(1).astype(np.int32) for side in (down, across))
    items = jnp.where(is_sound, lines * columns, 0)
    return _Boxes(boxes[:, 0].astype(np.int32), down, across, jnp.maximum(columns, 1), items)


def _next_items(left: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For each place in a round its box and which of that box's items, and each box's count."""
    room = left.shape[0]
    starts, places = clouds.bounds(left, room), lax.iota(np.int32, room)
    box = clouds.cloud_of_each(left, room)
    return box, places - starts[box], jnp.diff(starts)


def _plan(spec: Spec, boxes: _Boxes, done: jax.Array) -> tuple[Any, ...]:
    """One round's boxes, its taps' rows and weights as (K, h, w, 4), and the items then done."""
    if spec.sampling_ratio:
        box, item, own, done = None, done, boxes, done + 1
    else:
        box, later, taken = _next_items(boxes.items - done)
        item, own, done = done[box] + later, jax.tree.map(lambda x: x[box], boxes), done + taken
    line, column = jnp.divmod(item, own.columns)
    (height, width), is_real = spec.sizes, (item < own.items)[:, None, None]
    numbers, weights = [], []
    for (y, down), (x, across) in itertools.product(
        bins.taps(own.down, line[:, None], height), bins.taps(own.across, column[:, None], width)
    ):
        y, x = y[:, :, None], x[:, None]
        pixel = (own.image[:, None, None] * height + y) * width + x
        numbers.append(jnp.where(is_real & (y >= 0) & (x >= 0), pixel, -1))
        weights.append(down[:, :, None] * across[:, None])
    return box, jnp.stack(numbers, -1), jnp.stack(weights, -1), done


def _in_rounds(
    spec: Spec, boxes: jax.Array, sums: jax.Array, step: Callable[..., jax.Array]
) -> jax.Array:
    """Calls `step(sums, box, rows, weights)`. A `box` of None means each in its own place."""
    binned, plan = functools.partial(_binned, spec), functools.partial(_plan, spec)
    for _ in range(boxes.ndim - 2):
        binned, plan = jax.vmap(binned), jax.vmap(plan)
    all_boxes = binned(boxes)

    def advance(state: Any) -> Any:
        *taps, done = plan(all_boxes, state[1])
        return step(state[0], *taps), done

    start = sums, jnp.zeros_like(all_boxes.items)
    return lax.while_loop(lambda state: (state[1] < all_boxes.items).any(), advance, start)[0]


def _channels_last(image: jax.Array, spec: Spec) -> jax.Array:
    return image if spec.channel_last else jnp.moveaxis(image, -3, -1)


def _laid_out(table: jax.Array, shape: Shape, spec: Spec) -> jax.Array:
    if spec.channel_last:
        return table.reshape(shape)
    return jnp.moveaxis(table.reshape(*shape[:-3], *shape[-2:], shape[-3]), -1, -3)


def forward(x: jax.Array, boxes: jax.Array, *, spec: Spec, shape: Shape) -> list[jax.Array]:
    x, boxes = widen(x, boxes)
    if 0 in (*x.shape, *shape):
        return [jnp.zeros_like(x, shape=shape)]
    table = lax.collapse(_channels_last(x, spec), x.ndim - 4, x.ndim - 1)

    def step(y: jax.Array, box: jax.Array | None, *taps: jax.Array) -> jax.Array:
        terms = lax.collapse(rows.blend(table, *taps), x.ndim - 3)
        return y + terms if box is None else rows.add(y, box, terms)

    zeros = jnp.zeros_like(x, shape=(*shape[:-3], math.prod(shape[-3:])))
    return [_laid_out(_in_rounds(spec, boxes, zeros, step), shape, spec)]


def grad(dy: jax.Array, boxes: jax.Array, *, spec: Spec, shape: Shape) -> list[jax.Array]:
    dy, boxes = widen(dy, boxes)
    if 0 in (*dy.shape, *boxes.shape, *shape):
        return [jnp.zeros_like(dy, shape=shape)]
    dy = _channels_last(dy, spec)
    by_box = lax.collapse(dy, dy.ndim - 3)

    def step(dx: jax.Array, box: Any, numbers: jax.Array, weights: jax.Array) -> jax.Array:
        own = by_box if box is None else rows.take(by_box, box)
        own = own.reshape(*own.shape[:-1], *dy.shape[-3:])
        return rows.add(dx, numbers, own[..., None, :] * weights[..., None])

    pixels = spec.images * math.prod(spec.sizes)
    zeros = jnp.zeros_like(dy, shape=(*shape[:-4], pixels, dy.shape[-1]))
    return [_laid_out(_in_rounds(spec, boxes, zeros, step), shape, spec)]
