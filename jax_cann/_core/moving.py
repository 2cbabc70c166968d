"""Integers and bools, through kernels that take only floats."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_cann._base import checks
from jax_cann._core.rounding import rounded_to
from jax_cann._core.select import Choice

Kernel = Callable[[jax.Array], jax.Array]


def through_float32(kernel: Kernel, values: jax.Array, dtype: Any) -> jax.Array:
    """Integers of 32 bits go as a float's bits, so the kernel must only move those."""
    if values.dtype.itemsize < 4:
        return rounded_to(kernel(values.astype(jnp.float32)), dtype)
    return lax.bitcast_convert_type(kernel(lax.bitcast_convert_type(values, jnp.float32)), dtype)


def moved(move: Kernel, values: jax.Array, choice: Choice) -> jax.Array:
    """Disguising an array as floats copies all of it, so "auto" leaves integers to pure JAX, which
    reads only what it moves."""
    if choice.lowering != "native" or not checks.is_discrete(values.dtype):
        return move(values)
    return through_float32(move, values, values.dtype)
