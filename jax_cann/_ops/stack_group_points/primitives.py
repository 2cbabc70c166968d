"""Grouping and its gradient as primitives, with their pure-JAX lowering."""

from typing import Any

import jax
import jax.numpy as jnp

from jax_cann._core import clouds, derivatives
from jax_cann._core.implementations import CudaCall, CustomCall, in_one_dtype
from jax_cann._core.operation import Operation, widen
from jax_cann._core.signature import Shape, Signature, over_batch


def _group(
    features: jax.Array, point_counts: jax.Array, indices: jax.Array, row_counts: jax.Array
) -> jax.Array:
    (points, channels), (rows, samples) = features.shape, indices.shape
    if 0 in (points, point_counts.shape[0]):
        return jnp.broadcast_to(features[:0].sum(0)[None, :, None], (rows, channels, samples))
    stacked = clouds.stacked_indices(points, point_counts, indices, row_counts)
    taken = features.at[jnp.maximum(stacked, 0)].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )
    return jnp.where(stacked[..., None] >= 0, taken, jnp.zeros((), taken.dtype)).swapaxes(1, 2)


def _forward(features: jax.Array, *integers: jax.Array, **_: Any) -> list[jax.Array]:
    return [over_batch(_group, features.ndim - 2, features, *integers)]


def _grad(dy: jax.Array, *integers: jax.Array, shape: Shape, **_: Any) -> list[jax.Array]:
    return [derivatives.transpose_of(lambda x: _forward(x, *integers)[0], shape, *widen(dy))]


# The spec of both is the number of points.
forward = Operation(
    "stack_group_points",
    signature=lambda _: Signature(("nc", "b", "ms", "b"), ("mcs",), splittable="cs"),
    portable=_forward,
    implementations={
        "cpu": [CustomCall("jax_cann_stack_group_points_v1", rearranged=in_one_dtype)],
        "cuda": [CudaCall("jax_cann_stack_group_points_v1", rearranged=in_one_dtype)],
    },
)
grad = Operation(
    "stack_group_points_grad",
    signature=lambda n: Signature(
        ("mcs", "b", "ms", "b"), ("nc",), splittable="cs", sizes={"n": n}
    ),
    portable=_grad,
    implementations={
        "cpu": [CustomCall("jax_cann_stack_group_points_grad_v1")],
        "cuda": [CudaCall("jax_cann_stack_group_points_grad_v1", uses_atomics=True)],
    },
    can_sum=True,
)
derivatives.define_transposes(forward, grad)
