"""The Ascend 950's dropout in pure JAX, on 32-bit integers only."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core.operation import widen
from jax_cann._core.signature import Shape
from jax_cann._ops.dropout.arguments import Long, add

_MULTIPLIERS = np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)


def _high_product(a: jax.Array, b: np.uint32) -> jax.Array:
    """In 16-bit halves, since XLA cannot yet shard `lax.mulhi`."""
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    first = a_high * b_low + (a_low * b_low >> 16)
    second = a_low * b_high + (first & 0xFFFF)
    return a_high * b_high + (first >> 16) + (second >> 16)


def philox(key: tuple[jax.Array, jax.Array], counter: list[jax.Array]) -> list[jax.Array]:
    """Philox4x32-10."""
    c = jnp.broadcast_arrays(*counter, *key)[:4]
    for _ in range(10):
        high0, high2 = map(_high_product, c[::2], _MULTIPLIERS)
        c = [
            high2 ^ c[1] ^ key[0],
            c[2] * _MULTIPLIERS[1],
            high0 ^ c[3] ^ key[1],
            c[0] * _MULTIPLIERS[0],
        ]
        key = key[0] + _KEY_STEPS[0], key[1] + _KEY_STEPS[1]
    return c


def threads_for(count: Any, minimum: Callable[[Any, int], Any] = jnp.minimum) -> Any:
    return 256 * minimum((count - 1) // 256 + 1, 624)


def block_of(stream: jax.Array, block: jax.Array, thread: jax.Array) -> list[jax.Array]:
    """Its four random words."""
    seed_high, seed_low, offset_high, offset_low = (stream[..., i, None] for i in range(4))
    quarter_offset = Long(offset_high >> 2, offset_high << 30 | offset_low >> 2)
    counter = add(quarter_offset, Long(jnp.zeros_like(block), block))
    return philox(
        (seed_low, seed_high), [counter.low, counter.high, thread, jnp.zeros_like(thread)]
    )


def _element_count(stream: jax.Array, length: Any) -> jax.Array:
    return stream[..., 4, None] * jnp.asarray(length, np.uint32)


def positions(row_numbers: jax.Array, per_row: Any) -> jax.Array:
    steps = lax.broadcasted_iota(np.uint32, (*[1] * row_numbers.ndim, per_row), row_numbers.ndim)
    return row_numbers[..., None] * jnp.asarray(per_row, np.uint32) + steps


def block_of_neighbours(
    stream: jax.Array, length: Any, draws: jax.Array, blocks: int
) -> list[jax.Array]:
    """Where each thread takes `blocks` in a row, and their words go to neighbouring elements."""
    threads = threads_for(_element_count(stream, length))
    group, step = divmod(draws, blocks)
    return block_of(stream, group // threads * blocks + step, group % threads)


def is_kept(word: jax.Array, keep: jax.Array) -> jax.Array:
    # The product is exact, so it does not matter whether XLA fuses it into the sum.
    return word.astype(np.float32) * 2.0**-32 + 2.0**-33 < keep[..., None]


def _words(length: Any, itemsize: int, stream: jax.Array, row_numbers: jax.Array) -> jax.Array:
    """The random word of each element of the rows."""
    widest = 16 // itemsize
    if widest >= 4 and length % widest == 0:
        # The usual case, in which a block's four words go to four neighbours.
        quads = positions(row_numbers, length // 4)
        words = jnp.stack(block_of_neighbours(stream, length, quads, widest // 4), -1)
        return words.reshape(*words.shape[:-2], length)

    count = _element_count(stream, length)
    threads, width = threads_for(count), jnp.minimum(count & -count, widest)
    element = positions(row_numbers, length)
    group, lane = element // width, element % width
    sweep = group // threads
    block = jnp.where(width == 1, sweep // 4, sweep * jnp.maximum(width // 4, 1) + lane // 4)
    choices = block_of(stream, block, group % threads)
    word = jnp.where(width == 1, sweep, lane) % 4
    return lax.select_n(jnp.broadcast_to(word.astype(np.int32), choices[0].shape), *choices)


def pack(kept: jax.Array) -> jax.Array:
    """Bit i % 8 of byte i // 8, along the last axis."""
    length = kept.shape[-1]
    size = (length + 7) // 8
    padded = jnp.pad(kept, [(0, 0)] * (kept.ndim - 1) + [(0, 8 * size - length)])
    bits = padded.reshape(*kept.shape[:-1], size, 8).astype(np.uint8)
    return sum((bits[..., i] << i for i in range(1, 8)), bits[..., 0])


def unpack(mask: jax.Array, length: Any) -> jax.Array:
    places = lax.broadcasted_iota(np.uint8, (*[1] * mask.ndim, 8), mask.ndim)
    bits = (mask[..., None] >> places & 1).reshape(*mask.shape[:-1], 8 * mask.shape[-1])
    return bits[..., :length] == 1


def _scale(x: jax.Array, keep: jax.Array, kept: jax.Array) -> jax.Array:
    (x,) = widen(x)
    keep = keep[..., None].astype(x.dtype)
    # A product, because a dropped infinity is NaN on the chip. A quotient would round differently.
    factor = jnp.where(kept, 1 / jnp.clip(keep, 2.0**-100, 1), jnp.where(jnp.isnan(keep), keep, 0))
    return jnp.where(keep == 0, 0, x * factor)


def apply(x: jax.Array, keep: jax.Array, mask: jax.Array, **_: Any) -> list[jax.Array]:
    return [_scale(x, keep, unpack(mask, x.shape[-1]))]


def draw(
    x: jax.Array,
    keep: jax.Array,
    stream: jax.Array,
    row_numbers: jax.Array,
    *,
    shape: Shape,
    **_: Any,
) -> list[jax.Array]:
    words = _words(x.shape[-1], x.dtype.itemsize, stream, row_numbers)
    mask = pack(jnp.broadcast_to(is_kept(words, keep), shape))
    # From the packed bits, or XLA would run Philox once more for y.
    return [*apply(x, keep, mask), mask]
