"""What fills a window outside its image. Both lowerings use this code, so their noise is equal."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._base.checks import is_discrete
from jax_cann._core.operation import Operation, widen
from jax_cann._core.rounding import rounded_to, unfused
from jax_cann._core.signature import Shape, Signature, over_batch
from jax_cann._ops.extract_glimpse.primitives import Spec, is_inside


@dataclasses.dataclass(frozen=True)
class Noise:
    sizes: Spec
    kind: str
    # With no key from the user, the seeds are the same in every call.
    follows_input: bool


def _fingerprint(image: jax.Array) -> jax.Array:
    """A sum of integers, which no order of adding changes."""
    bits = lax.bitcast_convert_type(image.astype(np.float32), np.uint32).ravel()
    mixed = (bits ^ bits >> 16) * (2 * lax.iota(np.uint32, len(bits)) + 1) * np.uint32(0x9E3779B1)
    return (mixed ^ mixed >> 15).sum(dtype=np.uint32)


def _mean(pixels: jax.Array) -> jax.Array:
    """Summed in halves, so that the order depends neither on threads nor on XLA."""
    terms = unfused(pixels * (1 / len(pixels)))
    while len(terms) > 1:
        half = len(terms) // 2
        terms = jnp.concatenate([terms[:half] + terms[half : 2 * half], terms[2 * half :]])
    return terms


def _of_image(spec: Noise, image: jax.Array, corner: jax.Array, seed: jax.Array) -> jax.Array:
    key, window = jax.random.wrap_key_data(seed, impl="threefry2x32"), spec.sizes.window
    if spec.follows_input:
        for word in (*corner.astype(np.uint32), _fingerprint(image)):
            key = jax.random.fold_in(key, word)
    pixels = image.reshape(math.prod(image.shape[:2]), image.shape[2])
    shape = (math.prod(window), image.shape[2])
    if spec.kind == "uniform":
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
    images: jax.Array, corners: jax.Array, seeds: jax.Array, *, spec: Noise, shape: Shape
) -> list[jax.Array]:
    def draw() -> jax.Array:
        floats = images.astype(np.float32) if is_discrete(images.dtype) else widen(images)[0]
        of_image = functools.partial(_of_image, spec)
        values = over_batch(of_image, corners.ndim - 1, floats, corners, seeds)
        return jnp.broadcast_to(rounded_to(values, images.dtype), shape)

    # The statistics read every image, which is a waste when every window is inside.
    return [
        lax.cond(
            is_inside(corners, spec.sizes).all(), lambda: jnp.zeros_like(images, shape=shape), draw
        )
    ]


def _signature(spec: Noise) -> Signature:
    return Signature(
        ("HWc", "k", "s"), ("hwc",), sizes=dict(zip("hw", spec.sizes.window, strict=True))
    )


noise = Operation("glimpse_noise", signature=_signature, portable=_draw)
