"""Deformable attention and its gradients as primitives. The spec of each is the levels."""

import functools
import itertools
from typing import Any

import jax
from jax.interpreters import ad

from jax_cann._core import derivatives
from jax_cann._core.implementations import in_one_dtype, on_cpu_and_cuda, summed_in_float32
from jax_cann._core.operation import Operation
from jax_cann._core.signature import Signature
from jax_cann._ops.attention import portable
from jax_cann._ops.attention.portable import Levels

_VALUE, _LOCATIONS, _WEIGHTS, _Y = "shd", "qhlpk", "qhlp", "qhd"


def _attributes(levels: Levels) -> dict[str, Any]:
    return {"spatial_shapes": tuple(itertools.chain(*levels))}


forward = Operation(
    "deformable_attn",
    signature=lambda _: Signature((_VALUE, _LOCATIONS, _WEIGHTS), (_Y,), splittable="qh"),
    portable=portable.forward,
    implementations=on_cpu_and_cuda("jax_cann_deformable_attn_v1", _attributes, in_one_dtype),
)
grad_value = Operation(
    "deformable_attn_grad_value",
    signature=lambda levels: Signature(
        (_Y, _LOCATIONS, _WEIGHTS),
        (_VALUE,),
        splittable="qh",
        sizes={"s": sum(height * width for height, width in levels)},
    ),
    portable=portable.grad_value,
    implementations=on_cpu_and_cuda(
        "jax_cann_deformable_attn_grad_value_v1", _attributes, summed_in_float32, uses_atomics=True
    ),
    can_sum=True,
)
# Both gradients come from one pass, and XLA merges the two calls that ask for them.
grad_points = Operation(
    "deformable_attn_grad_points",
    signature=lambda _: Signature(
        (_Y, _LOCATIONS, _WEIGHTS, _VALUE),
        (_LOCATIONS, _WEIGHTS),
        splittable="qh",
        other_dtypes=(None,),
    ),
    portable=portable.grad_points,
    implementations=on_cpu_and_cuda("jax_cann_deformable_attn_grad_points_v1", _attributes),
)


def _in_points(
    result: int, like: Any, dy: jax.Array, value: jax.Array, *points: Any, **how: Any
) -> jax.Array:
    locations, weights = points
    if ad.is_undefined_primal(weights):
        # Their own gradient does not depend on them.
        weights = locations[..., 0]
    operands = dy, locations, weights, value.astype(dy.dtype)
    return grad_points.gradient_for(like, *operands, result=result, **how)


derivatives.define(
    forward,
    gradients={
        0: derivatives.by_way_of(grad_value),
        1: functools.partial(_in_points, 0),
        2: functools.partial(_in_points, 1),
    },
    linear=[0, 2],
)
derivatives.define(grad_value, gradients={0: derivatives.by_way_of(forward)}, linear=[0])
derivatives.define(grad_points, gradients={}, linear=[])
