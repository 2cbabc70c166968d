"""Cutting a pure-JAX lowering into loops of its own, for XLA's CPU backend."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

T = TypeVar("T")


def stage(compute: Callable[[], T]) -> T:
    """Has XLA store the result. Its CPU backend fuses across a barrier, but not across a branch."""
    traced = jax.jit(compute)
    return lax.cond(
        lax.optimization_barrier(True), traced, lambda: jax.tree.map(jnp.zeros_like, traced())
    )
