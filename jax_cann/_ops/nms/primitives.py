"""Non-maximum suppression as a primitive, with its pure-JAX lowering.

Boxes come a tile at a time. Each tile meets those that were kept before it, and then itself.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import rows
from jax_cann._core.implementations import CustomCall
from jax_cann._core.operation import Operation
from jax_cann._core.rounding import unfused
from jax_cann._core.signature import Shape, Signature, over_batch

_TILE = 128


def is_candidate(boxes: jax.Array, scores: jax.Array) -> jax.Array:
    return (scores > -np.inf) & jnp.isfinite(boxes).all(-1)


def can_overlap(boxes: jax.Array) -> jax.Array:
    width, height = boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1]
    return (width > 0) & (width * height > 0) & (width * height < np.inf)


def _iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """Rounded as in cpp/ops/nms/kernel.cc. It is 0 or NaN for a box of zeros."""

    def area(low: jax.Array, high: jax.Array) -> jax.Array:
        sides = jnp.maximum(high - low, 0)
        return unfused(sides[0] * sides[1])

    shared = area(jnp.maximum(a[:2], b[:2]), jnp.minimum(a[2:], b[2:]))
    return shared / (unfused(area(a[:2], a[2:]) + area(b[:2], b[2:])) - shared)


def _select(
    most: int, boxes: jax.Array, scores: jax.Array, classes: jax.Array, threshold: jax.Array
) -> jax.Array:
    count, is_valid = len(scores), is_candidate(boxes, scores)
    tile, room = min(_TILE, count), min(most, count)
    order = jnp.argsort(jnp.where(is_valid, -scores, np.inf)).astype(np.int32)
    order = jnp.pad(jnp.where(is_valid[order], order, -1), (0, tile), constant_values=-1)
    boxes = jnp.where(can_overlap(boxes)[:, None], boxes, 0)

    def overlaps(earlier: jax.Array, later: jax.Array) -> jax.Array:
        a, b = (rows.take(boxes, indices).T for indices in (earlier, later))
        is_near = _iou(a[:, :, None], b[:, None]) > jnp.maximum(threshold, 0)
        return is_near & (classes[earlier][:, None] == classes[later][None])

    def take_tile(state: Any) -> Any:
        first, kept, size = state
        own = lax.dynamic_slice_in_dim(order, first, tile)

        def meet(number: jax.Array, is_left: jax.Array) -> jax.Array:
            earlier = lax.dynamic_slice_in_dim(kept, number * tile, tile)
            return is_left & ~overlaps(earlier, own).any(0)

        is_left = lax.fori_loop(0, -(-size // tile), meet, own >= 0)
        suppresses = jnp.triu(overlaps(own, own), 1)
        # Each round settles at least the next box.
        _, stays = lax.while_loop(
            lambda pair: (pair[0] != pair[1]).any(),
            lambda pair: (pair[1], is_left & ~(suppresses & pair[1][:, None]).any(0)),
            (~is_left, is_left),
        )
        places = jnp.where(stays, size + jnp.cumsum(stays, dtype=np.int32) - 1, len(kept))
        return first + tile, kept.at[places].set(own, mode="drop"), size + stays.sum(dtype=np.int32)

    def is_wanted(state: Any) -> jax.Array:
        return (order[state[0]] >= 0) & (state[2] < room)

    zero, none = jnp.zeros_like(order[0]), jnp.full_like(order, -1, shape=room + -room % tile)
    _, kept, _ = lax.while_loop(is_wanted, take_tile, (zero, none, zero))
    return jnp.pad(kept[:room], (0, most - room), constant_values=-1)


def _portable(*operands: jax.Array, spec: int, shape: Shape) -> list[jax.Array]:
    if 0 in (*shape, operands[1].shape[-1]):
        return [jnp.full_like(operands[2], -1, shape=shape)]
    return [over_batch(functools.partial(_select, spec), len(shape) - 1, *operands)]


# Its spec is max_output_size.
select = Operation(
    "nms",
    signature=lambda most: Signature(("kc", "k", "k", ""), ("m",), sizes={"m": most}),
    portable=_portable,
    implementations={"cpu": [CustomCall("jax_cann_nms_v1")]},
)
