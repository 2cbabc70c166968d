"""The interpolation of points and its gradients as primitives, with their pure-JAX lowering."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jax_cann._core import clouds, derivatives, rows
from jax_cann._core.implementations import CustomCall, in_one_dtype, summed_in_float32
from jax_cann._core.operation import Operation, widen
from jax_cann._core.signature import Shape, Signature, over_batch

_INTEGERS = ("b", "ms", "b")


def _numbers(points: Any, integers: Sequence[jax.Array]) -> jax.Array:
    stacked = functools.partial(clouds.stacked_indices, points)
    return over_batch(stacked, integers[0].ndim - 1, *integers)


def _forward(*operands: jax.Array, spec: Any, shape: Shape) -> list[jax.Array]:
    numbers, (features, weights) = _numbers(spec, operands[1:4]), widen(*operands[::4])
    return [rows.blend(features, numbers, jnp.where(numbers < 0, 0, weights))]


def _grad_features(*operands: jax.Array, spec: Any, shape: Shape) -> list[jax.Array]:
    numbers, (dy, weights) = _numbers(spec, operands[1:4]), widen(*operands[::4])
    return [rows.spread(shape, numbers, jnp.where(numbers < 0, 0, weights), dy)]


def _grad_weights(*operands: jax.Array, spec: Any, shape: Shape) -> list[jax.Array]:
    dy, features = widen(*operands[::4])
    return [rows.dots(features, _numbers(spec, operands[1:4]), dy)]


def _operation(suffix: str, axes: str, portable: Any, can_sum: bool = False, **call: Any) -> Any:
    """`axes` are those of the two floating operands and the result. The spec is N."""
    name, (first, last, result) = f"stack_interpolate_points{suffix}", axes.split()
    return Operation(
        name,
        signature=lambda n: Signature((first, *_INTEGERS, last), (result,), "c", {"n": n}),
        portable=portable,
        implementations={"cpu": [CustomCall(f"jax_cann_{name}_v1", **call)]},
        can_sum=can_sum,
    )


forward = _operation("", "nc ms mc", _forward, rearranged=in_one_dtype)
grad_features = _operation(
    "_grad_features", "mc ms nc", _grad_features, can_sum=True, rearranged=summed_in_float32
)
grad_weights = _operation("_grad_weights", "mc nc ms", _grad_weights)


def _in_weights(like: Any, dy: jax.Array, features: jax.Array, *rest: Any, **how: Any) -> jax.Array:
    return grad_weights.gradient_for(like, dy, *rest[:3], features.astype(dy.dtype), **how)


def _in_upstream(like: Any, weights: jax.Array, _: Any, *rest: Any, **how: Any) -> jax.Array:
    return forward.gradient_for(like, rest[3], *rest[:3], weights, **how)


derivatives.define(
    forward, gradients={0: derivatives.by_way_of(grad_features), 4: _in_weights}, linear=[0, 4]
)
derivatives.define(grad_features, gradients={0: derivatives.by_way_of(forward)}, linear=[0])
derivatives.define(grad_weights, gradients={0: _in_upstream}, linear=[0])
