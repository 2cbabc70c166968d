"""Roundings that must not be left to XLA."""

from typing import Any

import jax
import jax.numpy as jnp


def unfused(value: jax.Array) -> jax.Array:
    """Keeps XLA from fusing or regrouping this step with the next, which it does in some programs
    and not in others. An infinity becomes the largest finite value."""
    largest = jnp.finfo(value.dtype).max
    return jnp.clip(value, -largest, largest)


def rounded_to(values: jax.Array, dtype: Any) -> jax.Array:
    """A cast that takes floats to the nearest integer in range, with ties to even."""
    if jnp.issubdtype(values.dtype, jnp.floating) and not jnp.issubdtype(dtype, jnp.inexact):
        values = jnp.round(values)
    return values.astype(dtype)
