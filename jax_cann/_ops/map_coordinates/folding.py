"""From `map_coordinates`' positions to pixels at which our kernels give JAX's values and slopes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def _into_image(index: jax.Array, size: int, mode: str) -> jax.Array:
    if mode == "constant":
        return index
    if mode == "nearest":
        return jnp.clip(index, 0, size - 1)
    if mode == "wrap":
        return index % size
    # "reflect" repeats the pixel at each edge, and "mirror" does not.
    repeats = int(mode == "reflect")
    period = max(2 * (size - 1 + repeats), 1)
    turn = index % period
    return jnp.minimum(turn, period - repeats - turn)


def nearest(position: jax.Array, size: int, mode: str) -> jax.Array:
    """Ties go away from zero, where the kernels' would go to the even pixel."""
    return _into_image(lax.round(position).astype(np.int32), size, mode).astype(position.dtype)


def linear(position: jax.Array, size: int, mode: str) -> jax.Array:
    """The kernels' own border and reflection have PyTorch's slope on an edge pixel, which is 0."""
    if mode in ("constant", "wrap"):
        return position
    first, step, fraction = _pair(position, size, mode)
    return first + step * fraction


def for_slope(position: jax.Array, size: int, mode: str) -> jax.Array:
    """On a pixel, JAX takes the slope to the next tap, which in a mirror image is the pixel before.
    The kernels take that one only from just before the pixel."""
    first, step, fraction = _pair(position, size, mode)
    pixel = first + step * fraction
    fixed = lax.stop_gradient(pixel)
    return pixel + jnp.where((step < 0) & (fixed == first), jnp.nextafter(fixed, -1) - fixed, 0)


def _pair(position: jax.Array, size: int, mode: str) -> tuple[jax.Array, jax.Array, jax.Array]:
    whole = jnp.floor(position)
    index = whole.astype(np.int32)
    first, second = (_into_image(each, size, mode) for each in (index, index + 1))
    return first.astype(whole.dtype), (second - first).astype(whole.dtype), position - whole
