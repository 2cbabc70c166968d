"""Arithmetic that XLA must round step by step."""

import jax
import jax.numpy as jnp


def unfused(value: jax.Array) -> jax.Array:
    """Keeps XLA from fusing or regrouping this step with the next, which it does in some programs
    and not in others. An infinity becomes the largest finite value."""
    largest = jnp.finfo(value.dtype).max
    return jnp.clip(value, -largest, largest)
