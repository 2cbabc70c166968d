"""NaN where a position is not finite, as in JAX. The kernels give a number there.

A `where` would cost a pass over the result, and a copy of it. So would a `cond`, under `vmap`.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def with_nan(y: jax.Array, is_spoilt: jax.Array) -> jax.Array:
    return jnp.where(is_spoilt, np.nan, y)


def _in_place(y: jax.Array, is_spoilt: jax.Array) -> jax.Array:
    """A loop of one step, or nearly always of none."""

    def step(state: Any) -> Any:
        return jnp.zeros_like(state[0]), with_nan(state[1], is_spoilt)

    # Around an axis of size 1, XLA copies y from one layout into an equal one.
    units = [axis for axis, size in enumerate(y.shape) if size == 1]
    y, is_spoilt = jnp.squeeze(y, units), jnp.squeeze(is_spoilt, units)
    _, y = lax.while_loop(lambda state: state[0], step, (is_spoilt.any(), y))
    return jnp.expand_dims(y, units)


def _batch(operands: Sequence[jax.Array], axes: Sequence[Any]) -> tuple[jax.Array, int]:
    (y, is_spoilt), (axis, own) = operands, axes
    mask = jnp.expand_dims(is_spoilt, axis) if own is None else jnp.moveaxis(is_spoilt, own, axis)
    return spoilt(y, mask), axis


_spoil_p = Primitive("spoil")
_spoil_p.def_impl(with_nan)
_spoil_p.def_abstract_eval(lambda y, _: y)
mlir.register_lowering(_spoil_p, mlir.lower_fun(with_nan, multiple_results=False))
mlir.register_lowering(_spoil_p, mlir.lower_fun(_in_place, multiple_results=False), "cpu")
ad.defjvp(_spoil_p, lambda tangent, *_: tangent, None)
ad.primitive_transposes[_spoil_p] = lambda cotangent, *_: [cotangent, None]
batching.primitive_batchers[_spoil_p] = _batch


def spoilt(y: jax.Array, is_spoilt: jax.Array) -> jax.Array:
    """`with_nan`, for a y that depends on all that `is_spoilt` does."""
    return _spoil_p.bind(y, is_spoilt)
