"""The axes of an image or a result, for the pure-JAX lowerings."""

import math

import jax

from jax_cann._core.signature import Shape
from jax_cann._ops.grid_sample.spec import Spec


def as_rows(image: jax.Array, channel_last: bool) -> jax.Array:
    """One row of channels for each pixel, which XLA gathers and scatters fastest."""
    if channel_last:
        return image.reshape(math.prod(image.shape[:-1]), image.shape[-1])
    return image.reshape(image.shape[0], math.prod(image.shape[1:])).T


def from_rows(rows: jax.Array, sizes: Shape, channel_last: bool) -> jax.Array:
    channels = rows.shape[-1]
    return rows.reshape(*sizes, channels) if channel_last else rows.T.reshape(channels, *sizes)


def batch_rank(shape: Shape, spec: Spec) -> int:
    return len(shape) - len(spec.sizes) - 1
