"""A point's taps as a box of neighbouring pixels inside the image, in pure JAX.

Padding gives the weight of each tap to a pixel of the box, or drops it. One index then serves all
taps, which matters because XLA's CPU backend checks indices one at a time.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._ops.grid_sample import locate, weighing
from jax_cann._ops.grid_sample.spec import Spec


class Side(NamedTuple):
    """A box along one axis. The lists have an array for each of its pixels."""

    start: jax.Array
    is_tap: list[jax.Array]
    weights: list[jax.Array]


def exist_for(spec: Spec) -> bool:
    """Wrapped taps are no neighbours, and past 2^24 a position may round out of the image."""
    return spec.padding_mode != "wrap" and 0 < min(spec.sizes) <= max(spec.sizes) <= 2**24


def _side(position: jax.Array, size: int, weights: Sequence[jax.Array], spec: Spec) -> Side:
    pixels = [tap.pixel for tap in locate.taps(position, size, spec)]
    width = min(len(pixels), size)
    lowest = functools.reduce(lax.min, pixels) if spec.padding_mode == "reflection" else pixels[0]
    start = jnp.clip(lowest, 0, size - width)
    hits = [[pixel - start == place for pixel in pixels] for place in range(width)]
    shares = [[jnp.where(*pair, 0) for pair in zip(hit, weights, strict=True)] for hit in hits]
    return Side(
        start,
        [functools.reduce(lax.bitwise_or, hit) for hit in hits],
        [functools.reduce(lax.add, share) for share in shares],
    )


def sides(positions: Sequence[jax.Array], spec: Spec, slopes: bool = False) -> list[Side]:
    """With `slopes`, each weight is replaced by its derivative."""

    def weights(at: jax.Array) -> Sequence[jax.Array]:
        return (
            locate.with_slope(locate.weights, at, spec)[1] if slopes else locate.weights(at, spec)
        )

    return [
        _side(at, size, weights(at), spec) for at, size in zip(positions, spec.sizes, strict=True)
    ]


def corner(box: Sequence[Side], spec: Spec) -> jax.Array:
    """The box's first pixel in the flattened image. Unsigned, it needs one check instead of two."""
    starts = (side.start * math.prod(spec.sizes[axis + 1 :]) for axis, side in enumerate(box))
    return functools.reduce(lax.add, starts).astype(np.uint32)


def tap_at(place: jax.Array, box: Sequence[Side]) -> tuple[jax.Array, jax.Array]:
    """The weight of the pixel at a traced place in the box, and whether it is a tap."""
    weights = (lax.select_n(place[axis], *side.weights) for axis, side in enumerate(box))
    is_tap = (lax.select_n(place[axis], *side.is_tap) for axis, side in enumerate(box))
    return functools.reduce(lax.mul, weights), functools.reduce(lax.bitwise_and, is_tap)


def fetch(rows: jax.Array, corners: jax.Array, box: Sequence[Side], spec: Spec) -> list[jax.Array]:
    places = np.ndindex(*(len(side.weights) for side in box))
    offsets = [np.uint32(np.ravel_multi_index(place, spec.sizes)) for place in places]
    # This changes nothing, but lets LLVM drop the check in each gather.
    corners = jnp.minimum(corners, np.uint32(len(rows) - 1) - offsets[-1])
    return [jnp.take(rows, corners + offset, axis=0, mode="clip") for offset in offsets]


def blend(values: Sequence[jax.Array], box: Sequence[Side]) -> jax.Array:
    return weighing.blend(values, [side.weights for side in box], [side.is_tap for side in box])
