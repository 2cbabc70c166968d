"""What fills a window outside its image. Both lowerings use this code, so their noise is equal."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_cann._core.operation import Operation, widen
from jax_cann._core.rounding import unfused
from jax_cann._core.signature import Shape, Signature, over_batch
from jax_cann._ops.extract_glimpse.primitives import Spec, is_inside


def _mean(pixels: jax.Array) -> jax.Array:
    """Summed in halves, so that the order depends neither on threads nor on XLA."""
    terms = unfused(pixels * (1 / len(pixels)))
    while len(terms) > 1:
        half = len(terms) // 2
        terms = jnp.concatenate([terms[:half] + terms[half : 2 * half], terms[2 * half :]])
    return terms


def _of_image(kind: str, window: Shape, image: jax.Array, seed: jax.Array) -> jax.Array:
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    pixels = image.reshape(math.prod(image.shape[:2]), image.shape[2])
    shape = (math.prod(window), image.shape[2])
    if kind == "uniform":
        low, high = pixels.min(), pixels.max()
        share = jax.random.uniform(key, shape, image.dtype)
        values = unfused(low * (1 - share)) + unfused(high * share)
    else:
        low, high = pixels.min(0, keepdims=True), pixels.max(0, keepdims=True)
        mean = _mean(pixels)
        deviation = jnp.sqrt(_mean(unfused(jnp.square(pixels - mean))))
        values = mean + unfused(deviation * jax.random.normal(key, shape, image.dtype))
    return jnp.clip(values, low, high).reshape(*window, image.shape[2])


def _draw(
    images: jax.Array, corners: jax.Array, seeds: jax.Array, *, spec: tuple[Spec, str], shape: Shape
) -> list[jax.Array]:
    sizes, kind = spec

    def draw() -> jax.Array:
        of_image = functools.partial(_of_image, kind, sizes.window)
        values = over_batch(of_image, corners.ndim - 1, *widen(images), seeds)
        return jnp.broadcast_to(values.astype(images.dtype), shape)

    # The statistics read every image, which is a waste when every window is inside.
    return [
        lax.cond(is_inside(corners, sizes).all(), lambda: jnp.zeros_like(images, shape=shape), draw)
    ]


def _signature(spec: tuple[Spec, Any]) -> Signature:
    return Signature(
        ("HWc", "k", "s"), ("hwc",), sizes=dict(zip("hw", spec[0].window, strict=True))
    )


noise = Operation("glimpse_noise", signature=_signature, portable=_draw)
