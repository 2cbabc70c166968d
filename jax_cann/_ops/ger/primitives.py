"""The outer product and its gradients as primitives."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_cann._core import derivatives
from jax_cann._core.implementations import CustomCall
from jax_cann._core.operation import Operation, widen
from jax_cann._core.signature import Signature, over_batch


def _outer(x1: jax.Array, x2: jax.Array, **_: Any) -> list[jax.Array]:
    x1, x2 = widen(x1, x2)
    return [x1[..., :, None] * x2[..., None, :]]


def _contract(dy: jax.Array, other: jax.Array, *, spec: str, **_: Any) -> list[jax.Array]:
    def of_entry(dy: jax.Array, other: jax.Array) -> jax.Array:
        return jnp.einsum(f"mn,{spec}", dy, other, precision="highest")

    return [over_batch(of_entry, other.ndim - 1, *widen(dy, other))]


forward = Operation(
    "ger",
    signature=lambda _: Signature(("m", "n"), ("mn",), splittable="mn"),
    portable=_outer,
    implementations={"cpu": [CustomCall("jax_cann_ger_v1")]},
)
# Its spec is the letter of the axis that is summed.
grad = Operation(
    "ger_grad",
    signature=lambda axis: Signature(("mn", axis), ("mn".replace(axis, ""),), splittable="mn"),
    portable=_contract,
    implementations={
        "cpu": [
            CustomCall("jax_cann_ger_grad_v1", lambda axis: {"axis": np.int64("mn".index(axis))})
        ]
    },
)

derivatives.define(
    forward,
    gradients={
        0: lambda like, dy, x1, x2, spec, choice: grad.gradient_for(
            like, dy, x2, spec="n", choice=choice
        ),
        1: lambda like, dy, x1, x2, spec, choice: grad.gradient_for(
            like, dy, x1, spec="m", choice=choice
        ),
    },
    linear=[0, 1],
)


def _outer_gradient(
    like: Any, dx: jax.Array, dy: Any, other: jax.Array, *, spec: str, choice: Any
) -> jax.Array:
    vectors = (dx, other) if spec == "n" else (other, dx)
    return forward.gradient_for(like, *vectors, spec=None, choice=choice)


derivatives.define(grad, gradients={0: _outer_gradient}, linear=[0])
