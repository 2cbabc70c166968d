"""Zero-filled windows at integer corners, and their gradient, with their pure-JAX lowering."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import derivatives
from jax_cann._core.implementations import CustomCall
from jax_cann._core.operation import Operation, widen
from jax_cann._core.signature import Shape, Signature, over_batch


@dataclasses.dataclass(frozen=True)
class Spec:
    image: Shape  # (H, W)
    window: Shape  # (h, w)

    def signature(self, operands: tuple[str, ...], result: str) -> Signature:
        sizes = dict(zip("HWhw", self.image + self.window, strict=True))
        return Signature(operands, (result,), splittable="c", sizes=sizes)


def _pixels(corners: jax.Array, spec: Spec) -> list[jax.Array]:
    """The image's row and column under each of the window's, shaped to broadcast together."""
    rows, columns = (
        corners[..., axis, None]
        + lax.broadcasted_iota(np.int32, (*corners.shape[:-1], size), corners.ndim - 1)
        for axis, size in enumerate(spec.window)
    )
    return [rows[..., :, None], columns[..., None, :]]


def is_inside(corners: jax.Array, spec: Spec) -> jax.Array:
    """(..., h, w, 1)"""
    rows, columns = _pixels(corners, spec)
    return ((rows >= 0) & (rows < spec.image[0]) & (columns >= 0) & (columns < spec.image[1]))[
        ..., None
    ]


def _forward(images: jax.Array, corners: jax.Array, *, spec: Spec, **_: Any) -> list[jax.Array]:
    def of_image(image: jax.Array, corner: jax.Array) -> jax.Array:
        if 0 in spec.image:
            return jnp.broadcast_to(image.sum((0, 1)), (*spec.window, image.shape[-1]))
        rows, columns = (
            jnp.clip(p, 0, size - 1)
            for p, size in zip(_pixels(corner, spec), spec.image, strict=True)
        )
        window = image.at[rows, columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return jnp.where(is_inside(corner, spec), window, np.zeros((), window.dtype))

    return [over_batch(of_image, corners.ndim - 1, images, corners)]


def _grad(dy: jax.Array, corners: jax.Array, *, spec: Spec, shape: Shape) -> list[jax.Array]:
    if shape[:-3] == dy.shape[:-3] and corners.shape[:-1] == shape[:-3]:
        # With one window for each image, the gradient is a window of dy, and needs no scatter.
        return _forward(dy, -corners, spec=Spec(spec.window, spec.image))
    return [
        derivatives.transpose_of(lambda x: _forward(x, corners, spec=spec)[0], shape, *widen(dy))
    ]


window = Operation(
    "glimpse_window",
    signature=lambda spec: spec.signature(("HWc", "k"), "hwc"),
    portable=_forward,
    implementations={"cpu": [CustomCall("jax_cann_glimpse_window_v1")]},
)
grad = Operation(
    "glimpse_window_grad",
    signature=lambda spec: spec.signature(("hwc", "k"), "HWc"),
    portable=_grad,
    implementations={"cpu": [CustomCall("jax_cann_glimpse_window_grad_v1")]},
    can_sum=True,
)
derivatives.define_transposes(window, grad)
