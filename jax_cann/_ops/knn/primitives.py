"""The search for the nearest points as a primitive, with its pure-JAX lowering."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import neighbours
from jax_cann._core.implementations import on_cpu_and_cuda
from jax_cann._core.operation import Operation
from jax_cann._core.signature import Shape, Signature, over_batch


def _search(k: int, *stacks: jax.Array) -> list[jax.Array]:
    def look(squared: jax.Array, first: jax.Array, so_far: Any) -> tuple[jax.Array, jax.Array]:
        nearest, indices = so_far
        # Ties go to the earlier place, so an infinite distance never displaces a -1.
        offered = jnp.concatenate([nearest, jnp.where(squared < np.inf, squared, np.inf)])
        negated, places = lax.top_k(-offered, k)
        return -negated, jnp.where(
            places < k, indices.take(places, mode="clip"), places - k + first
        )

    empty = np.full(k, np.inf, stacks[0].dtype), np.full(k, -1, np.int32)
    squared, indices = neighbours.scan(stacks, 4 * k, empty, look)
    return [jnp.sqrt(squared), indices]


def _portable(*stacks: jax.Array, spec: int, shape: Shape) -> list[jax.Array]:
    if neighbours.is_empty(stacks, shape):
        return [
            jnp.full_like(stacks[0], np.inf, shape=shape),
            jnp.full_like(stacks[1], -1, shape=shape),
        ]
    return over_batch(functools.partial(_search, spec), len(shape) - 2, *stacks)


# Its spec is k.
search = Operation(
    "stack_knn",
    signature=lambda k: Signature(
        ("nk", "b", "mk", "b"), ("ms", "ms"), sizes={"s": k}, other_dtypes=(np.dtype(np.int32),)
    ),
    portable=_portable,
    implementations=on_cpu_and_cuda("jax_cann_stack_knn_v1"),
)
