"""CANN's ExtractGlimpseV2."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core import sharding
from jax_cann._core.moving import moved
from jax_cann._core.rounding import unfused
from jax_cann._core.select import Choice, select
from jax_cann._ops.extract_glimpse import noise as filling
from jax_cann._ops.extract_glimpse import primitives
from jax_cann._ops.extract_glimpse.primitives import Spec
from jax_cann.targets import Target
from jax_cann.targets._rules import Call

NOISES = ("uniform", "gaussian", "zero", "")
_LARGEST_SIDE = 2**29


def _corners(offsets: jax.Array, spec: Spec, centered: bool, normalized: bool) -> jax.Array:
    """TensorFlow's float32 arithmetic, rounding for rounding."""
    is_exact = offsets.dtype == np.int32 and max(spec.image + spec.window) <= 2**24
    if is_exact and not (centered or normalized):
        # The same windows: a sum that wraps around is outside too. With no arithmetic here, XLA
        # runs the call on the caller's thread.
        return offsets
    extent, size = np.array([spec.image], np.float32), np.array([spec.window], np.float32)
    corner = offsets.astype(np.float32)
    if normalized:
        corner = unfused(corner) * (extent / 2 if centered else extent)
    if centered:
        corner = unfused(corner) + extent / 2
    if normalized and centered:
        corner = unfused(corner) - size / 2
    # Whatever this cuts off is far outside the image, and NaN joins it.
    far = 2.0 * _LARGEST_SIDE
    return jnp.where(abs(corner) < far, corner, far).astype(np.int32)


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6), inline=True)
def _extract_glimpse(
    images: jax.Array,
    offsets: jax.Array,
    key: jax.Array | None,
    spec: Spec,
    placement: tuple[bool, bool],
    noise: str,
    choice: Choice,
) -> jax.Array:
    corners = _corners(lax.stop_gradient(offsets), spec, *placement)

    def cut(images: jax.Array) -> jax.Array:
        return primitives.window(images, corners, spec=spec, choice=choice, dtype=images.dtype)[0]

    def extract(images: jax.Array) -> jax.Array:
        windows = moved(cut, images, choice)
        if noise == "zero" or 0 in (*images.shape, *spec.window):
            return windows
        seeds = jax.random.bits(
            jax.random.key(0) if key is None else key, (images.shape[0], 2), np.uint32
        )
        (fill,) = filling.noise(
            lax.stop_gradient(images),
            corners,
            seeds,
            spec=filling.Noise(spec, noise, follows_input=key is None),
            choice=choice,
            dtype=images.dtype,
        )
        inside = jnp.broadcast_to(primitives.is_inside(corners, spec), windows.shape)
        return jnp.where(sharding.like(windows, inside), windows, sharding.like(windows, fill))

    return choice.run(extract, images)


def extract_glimpse_v2(
    input: ArrayLike,
    size: Sequence[int] | ArrayLike,
    offsets: ArrayLike,
    centered: bool = True,
    normalized: bool = True,
    *,
    uniform_noise: bool = True,
    noise: str = "uniform",
    key: Any = None,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """Cuts one window out of each image, where TensorFlow's `extract_glimpse` would.

    Args:
        input: (N, H, W, C), of floats, integers or bools.
        size: the window's static (h, w).
        offsets: (N, 2) of (y, x). With `centered` and `normalized` it is the window's centre, and
            otherwise its top left corner.
        centered: whether offsets count from the image's centre.
        normalized: whether offsets are fractions of the image, not pixels.
        uniform_noise: picks between "uniform" and "gaussian" when `noise` is "".
        noise: what lies outside the image: "zero", "uniform" (within that image's range) or
            "gaussian" (with each channel's mean and deviation, clipped to its range).
        key: a PRNG key for the noise. With None, the images and the windows' places decide it.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (N, h, w, C), in the dtype of `input`.

    >>> import jax.numpy as jnp, jax_cann
    >>> image = jnp.arange(16.0).reshape(1, 4, 4, 1)
    >>> jax_cann.extract_glimpse_v2(image, (2, 2), [[0.0, 0.0]])[0, :, :, 0].tolist()
    [[5.0, 6.0], [9.0, 10.0]]
    """
    images, positions = checks.data("input", input), checks.reals("offsets", offsets)
    checks.rank("input", images, "N, H, W, C")
    if positions.shape != (images.shape[0], 2):
        raise ValueError(
            f"offsets must have shape ({images.shape[0]}, 2), a (y, x) for each image, got"
            f" {positions.shape}"
        )
    spec = Spec(checks.fixed_sizes("input", images.shape[1:3]), checks.sizes("size", size))
    if len(spec.window) != 2:
        raise ValueError(f"size must be two integers (h, w), got {size!r}")
    checks.at_most("a side of input or size", max(spec.image + spec.window), _LARGEST_SIDE)
    placement = checks.flag("centered", centered), checks.flag("normalized", normalized)
    is_uniform = checks.flag("uniform_noise", uniform_noise)
    noise = checks.option("noise", noise, NOISES) or ("uniform" if is_uniform else "gaussian")
    call = Call(
        "extract_glimpse_v2",
        "extract_glimpse_v2",
        checks.dtype_name(images),
        noise=noise,
        uniform_noise=is_uniform,
        is_empty_window=0 in spec.window,
    )
    choice = select(call, lowering, target)
    positions = checks.float32_before_jit(positions)
    key = None if key is None else checks.key("key", key)
    return _extract_glimpse(images, positions, key, spec, placement, noise, choice)
