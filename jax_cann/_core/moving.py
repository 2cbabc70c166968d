"""Integers and bools, in the operators that only move values."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jax_cann._base import checks
from jax_cann._core.select import Choice


def moved(move: Callable[[jax.Array], jax.Array], values: jax.Array, choice: Choice) -> jax.Array:
    """The kernels take floats, and keep every bit. Disguising an array as such copies all of it,
    so "auto" leaves integers to pure JAX, which reads only what it moves."""
    if choice.lowering != "native" or not checks.is_discrete(values.dtype):
        return move(values)
    if values.dtype.itemsize < 4:
        return move(values.astype(jnp.float32)).astype(values.dtype)
    as_floats = lax.bitcast_convert_type(values, jnp.float32)
    return lax.bitcast_convert_type(move(as_floats), values.dtype)
