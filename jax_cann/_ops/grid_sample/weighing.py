"""The arithmetic on fetched taps that both pure-JAX forms share."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

ByTap = Sequence[Sequence[jax.Array]]  # by axis, outermost first, then by tap


def blend(values: Sequence[jax.Array], weights: ByTap, counted: ByTap | None = None) -> jax.Array:
    """Weighs the taps' values, one axis at a time. Those not `counted` add nothing, even if NaN."""
    for axis in reversed(range(len(weights))):
        width = len(weights[axis])
        terms = [value * weights[axis][i % width][:, None] for i, value in enumerate(values)]
        if counted is not None:
            terms = [
                jnp.where(counted[axis][i % width][:, None], t, 0) for i, t in enumerate(terms)
            ]
        values = [
            functools.reduce(lax.add, terms[i : i + width]) for i in range(0, len(terms), width)
        ]
    return values[0]


def in_coordinates(
    in_pixels: Sequence[jax.Array], rates: Sequence[jax.Array], inside: ByTap
) -> jax.Array:
    """From each axis's gradient in pixels to that in the grid, as (points, axes) with x first."""
    reaches = [functools.reduce(jnp.logical_or, axis) for axis in inside]
    live = functools.reduce(jnp.logical_and, reaches)
    gradients = [
        jnp.where(live & (rate != 0), gradient * rate, 0)
        for gradient, rate in zip(in_pixels, rates, strict=True)
    ]
    return jnp.stack(gradients[::-1], -1)
