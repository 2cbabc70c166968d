"""Adds and drops a channel axis, and leaves a mapped axis where it is.

JAX's own reshapes move it to the front, after which nobody can tell that the channels were last.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def _reshaped(x: jax.Array, *, adds: bool) -> jax.Array:
    return jnp.expand_dims(x, 0) if adds else jnp.squeeze(x, 0)


def _abstract_eval(x: Any, *, adds: bool) -> Any:
    spec = tuple(x.sharding.spec)
    shape, spec = ((1, *x.shape), (None, *spec)) if adds else (x.shape[1:], spec[1:])
    return x.update(shape=shape, sharding=x.sharding.update(spec=jax.P(*spec)))


def _batch(operands: Sequence[jax.Array], axes: Sequence[int], *, adds: bool) -> tuple[Any, int]:
    (x,), (axis,) = operands, axes
    if adds:
        return jnp.expand_dims(x, 0), axis + 1
    return jnp.squeeze(x, int(axis == 0)), max(axis - 1, 0)


_plane_p = Primitive("plane")
_plane_p.def_impl(_reshaped)
_plane_p.def_abstract_eval(_abstract_eval)
mlir.register_lowering(_plane_p, mlir.lower_fun(_reshaped, multiple_results=False))
ad.deflinear2(_plane_p, lambda cotangent, _, adds: [_reshaped(cotangent, adds=not adds)])
batching.primitive_batchers[_plane_p] = _batch


def as_plane(x: jax.Array) -> jax.Array:
    return _plane_p.bind(x, adds=True)


def from_plane(x: jax.Array) -> jax.Array:
    return _plane_p.bind(x, adds=False)
