"""What a tap outside the image reads. The kernels read 0 there, and this adds the rest."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._base import checks
from jax_cann._core.rounding import rounded_to
from jax_cann._ops.grid_sample import locate
from jax_cann._ops.grid_sample.spec import Spec


def checked(value: Any, x: checks.Operand, spec: Spec) -> checks.Operand | None:
    """None for zeros."""
    if type(value) in (int, float) and value == 0:
        return None
    fill, channels = checks.array("fill_value", value), x.shape[-1 if spec.channel_last else 1]
    if fill.shape not in ((), (1,), (channels,)):
        raise ValueError(
            f"fill_value must be one number, or one for each of the {channels} channels, got shape"
            f" {fill.shape}"
        )
    known, dtype = checks.concrete(fill), jax.dtypes.canonicalize_dtype(x.dtype)
    if known is not None and not known.any():
        return None
    if spec.padding_mode != "zeros":
        raise ValueError(
            f"fill_value needs padding_mode='zeros': under {spec.padding_mode!r} no tap lies"
            " outside the image, so leave it out"
        )
    if fill.dtype in checks.COMPLEX and dtype not in checks.COMPLEX:
        raise TypeError(f"fill_value is complex, but x is {dtype}: make x complex too")
    if known is None:
        return fill
    if not checks.is_discrete(dtype):
        return known if known.dtype in checks.COMPLEX else known.astype(np.float64)
    with np.errstate(invalid="ignore"):
        if not np.array_equal(known.astype(dtype), known):
            raise ValueError(
                f"fill_value must be a value of {dtype}, as x is, got {known.tolist()}: choose one"
                " that is, or cast x to a dtype that holds it"
            )
    return known.astype(dtype)


def outside(grid: jax.Array, spec: Spec) -> tuple[jax.Array, jax.Array]:
    """For each point, the weight of its taps outside the image, and whether it has any."""
    share, has_any = jnp.zeros_like(grid[..., 0]), jnp.zeros_like(grid[..., 0], bool)
    for coordinate, size in zip(jnp.unstack(grid, axis=-1), spec.sizes[::-1], strict=True):
        pixel = locate.position(coordinate, size, spec)
        inside = [tap.inside for tap in locate.taps(pixel, size, spec)]
        pairs = zip(inside, locate.weights(pixel, spec), strict=True)
        own = sum(jnp.where(is_inside, 0, weight) for is_inside, weight in pairs)
        # Weights add up to 1 only within rounding.
        own = jnp.where(functools.reduce(jnp.logical_or, inside), own, 1)
        share = own + share * (1 - own)
        has_any |= ~functools.reduce(jnp.logical_and, inside)
    return share, has_any


def added(y: jax.Array, grid: jax.Array, fill: jax.Array, spec: Spec) -> jax.Array:
    """`y` was sampled with zeros, and is not yet rounded unless it is nearest."""
    channel_axis = y.ndim - 1 if spec.output_channel_last else 1
    share = jnp.expand_dims(outside(grid, spec)[0], channel_axis)
    fill = fill.reshape([fill.size if axis == channel_axis else 1 for axis in range(y.ndim)])
    if spec.interpolation_mode == "nearest":
        return jnp.where(share > 0, rounded_to(fill, y.dtype), y)
    # One that is not finite must spare the points that give it no weight, and their gradients.
    fill = fill.astype(y.dtype)
    is_finite = jnp.isfinite(fill)
    unbounded = jnp.where(is_finite | (share == 0), 0, lax.stop_gradient(share * fill))
    return y + share * jnp.where(is_finite, fill, 0) + unbounded
