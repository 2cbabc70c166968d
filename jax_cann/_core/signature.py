"""An operation's axes, declared like an einsum. Shapes, batching and sharding follow from them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

Shape = tuple[Any, ...]  # sizes may be symbolic


@dataclasses.dataclass(frozen=True)
class Signature:
    """One letter for each core axis of each operand and result.

    Any axes before those are batch axes. Every operand has equally many, and is shared along
    those where its size is 1.
    """

    operands: tuple[str, ...]
    results: tuple[str, ...]
    # Axes whose parts can be computed apart. One that the results lack is summed over.
    splittable: str = ""
    # The sizes of result axes that no operand has.
    sizes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # The dtypes of the results after the first, whose dtype is a parameter of the call. None is
    # like the first.
    other_dtypes: tuple[Any, ...] = ()

    def batch(self, operands: Sequence[Any]) -> Shape:
        batch_rank = operands[0].ndim - len(self.operands[0])
        return broadcast([operand.shape[:batch_rank] for operand in operands])

    def result_shapes(self, operands: Sequence[Any], summed: Sequence[int]) -> list[Shape]:
        batch = self.batch(operands)
        sizes = dict(self.sizes)
        for letters, operand in zip(self.operands, operands, strict=True):
            sizes.update(zip(letters, operand.shape[len(batch) :], strict=True))
        kept = tuple(1 if axis in summed else size for axis, size in enumerate(batch))
        return [kept + tuple(sizes[letter] for letter in letters) for letters in self.results]


def broadcast(shapes: Sequence[Shape]) -> Shape:
    return tuple(
        next((size for size in sizes if size != 1), 1) for sizes in zip(*shapes, strict=True)
    )


def over_batch(function: Callable[..., Any], batch_rank: int, *operands: jax.Array) -> Any:
    """Maps a function of single entries over the batch axes, without copying shared operands."""
    if batch_rank == 0:
        return function(*operands)
    (size,) = broadcast([operand.shape[:1] for operand in operands])
    axes = [0 if operand.shape[0] == size else None for operand in operands]
    given = [
        jnp.squeeze(x, 0) if axis is None else x for x, axis in zip(operands, axes, strict=True)
    ]
    return jax.vmap(lambda *entry: over_batch(function, batch_rank - 1, *entry), axes)(*given)
