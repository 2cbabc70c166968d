"""Drawing a large mask in pure JAX on a CPU.

XLA runs the Philox of portable.py once for each word, in scalar loops. Here one stage stores each
block's verdicts as the bits of a number, and a second puts those in the elements' order.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core.signature import Shape
from jax_cann._core.stages import stage
from jax_cann._ops.dropout import portable

# Below this many values, stages cost more than they save.
_FEWEST_VALUES = 2**8


def _verdicts(words: list[jax.Array], keep: jax.Array) -> jax.Array:
    first, *others = (portable.is_kept(word, keep).astype(np.uint32) for word in words)
    return sum((bit << i for i, bit in enumerate(others, 1)), first).astype(np.uint8)


def _mask_of_neighbours(
    length: int, width: int, keep: jax.Array, stream: jax.Array, row_numbers: jax.Array
) -> jax.Array:
    """A block's words go to two or four elements in a row."""
    used, size = min(width, 4), (length + 7) // 8

    def verdicts() -> jax.Array:
        # Filling the last byte here is cheap, and padding it later is not.
        draws = portable.positions(row_numbers, 8 * size // used)
        words = portable.block_of_neighbours(stream, length, draws, width // used)
        drawn = _verdicts(words[:used], keep)
        return drawn if length % 8 == 0 else jnp.where(draws < length // used, drawn, 0)

    stored = stage(verdicts)
    parts = stored.reshape(*stored.shape[:-1], size, 8 // used)
    return sum((parts[..., i] << i * used for i in range(1, 8 // used)), parts[..., 0])


def _mask_of_sweeps(length: int, keep: jax.Array, stream: jax.Array) -> jax.Array:
    """A block's words go to elements that lie a sweep of all threads apart."""
    threads = portable.threads_for(length, min)
    blocks = -(-length // (4 * threads))

    def verdicts() -> jax.Array:
        draws = lax.broadcasted_iota(np.uint32, (*[1] * keep.ndim, blocks * threads), keep.ndim)
        return _verdicts(portable.block_of(stream, *divmod(draws, threads)), keep)

    stored = stage(verdicts)
    batch = stored.shape[:-1]
    places = lax.broadcasted_iota(np.uint8, (*batch, blocks, 4, threads), len(batch) + 1)
    bits = stored.reshape(*batch, blocks, 1, threads) >> places & 1
    return portable.pack(bits.reshape(*batch, -1)[..., :length])


def suits(*_: Any, shape: Shape, **__: Any) -> bool:
    size = math.prod(shape)
    return isinstance(size, int) and size >= _FEWEST_VALUES


def draw(
    x: jax.Array,
    keep: jax.Array,
    stream: jax.Array,
    row_numbers: jax.Array,
    *,
    shape: Shape,
    **_: Any,
) -> list[jax.Array]:
    length = x.shape[-1]
    # A row that is not whole bytes of mask is the only one, so the length alone gives the width.
    width = math.gcd(length, 16 // x.dtype.itemsize)

    def packed() -> jax.Array:
        if width == 1:
            return _mask_of_sweeps(length, keep, stream)
        return _mask_of_neighbours(length, width, keep, stream, row_numbers)

    mask = stage(packed)
    mask = jnp.broadcast_to(mask, (*shape[:-1], mask.shape[-1]))
    return [*portable.apply(x, keep, mask), mask]
