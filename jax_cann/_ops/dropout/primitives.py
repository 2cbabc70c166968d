"""Drawing a mask and applying one, as primitives on rows.

The rows are the last batch axis, so that they can be sharded. `keep` and the stream are the same
for every row, and row numbers count up by one.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad

from jax_cann._core import derivatives
from jax_cann._core.implementations import CudaCall, CustomCall, PureJax
from jax_cann._core.operation import Operation
from jax_cann._core.signature import Signature
from jax_cann._ops.dropout import portable, staged

# The spec of both is the length of a row.
draw = Operation(
    "dropout_draw",
    # x, keep, (seed high, seed low, offset high, offset low, rows in all), row numbers
    signature=lambda length: Signature(
        ("l", "", "s", ""),
        ("l", "b"),
        sizes={"b": (length + 7) // 8},
        other_dtypes=(np.dtype(np.uint8),),
    ),
    portable=portable.draw,
    implementations={
        "cpu": [CustomCall("jax_cann_dropout_draw_v1"), PureJax(staged.draw, staged.suits)],
        "cuda": [CudaCall("jax_cann_dropout_draw_v1")],
    },
)
apply = Operation(
    "dropout_apply",
    signature=lambda _: Signature(("l", "", "b"), ("l",)),  # x, keep, mask
    portable=portable.apply,
    implementations={
        "cpu": [CustomCall("jax_cann_dropout_apply_v1")],
        "cuda": [CudaCall("jax_cann_dropout_apply_v1")],
    },
)


def _draw_jvp(
    operands: Sequence[jax.Array], tangents: Sequence[Any], **params: Any
) -> tuple[Any, Any]:
    y, mask = draw(*operands, **params)
    return [y, mask], [
        *apply(tangents[0], operands[1], mask, **params),
        derivatives.zero_tangent(mask),
    ]


def _draw_transpose(
    cotangents: Sequence[Any], x: Any, keep: jax.Array, *stream: jax.Array, **params: Any
) -> list[jax.Array | None]:
    dy = ad.instantiate_zeros(cotangents[0])
    _, mask = draw(jnp.zeros_like(dy), keep, *stream, **params)
    dx = apply.gradient_for(x.aval, dy, keep, mask, spec=params["spec"], choice=params["choice"])
    return [dx, None, None, None]


ad.primitive_jvps[draw.primitive] = _draw_jvp
ad.primitive_transposes[draw.primitive] = _draw_transpose
derivatives.define_transposes(apply, apply)
