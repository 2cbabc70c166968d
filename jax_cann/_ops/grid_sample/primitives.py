"""grid_sample and its two gradients as primitives."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_cann._core import derivatives
from jax_cann._core.implementations import CudaCall, CustomCall, Implementation, PureJax
from jax_cann._core.operation import Operation
from jax_cann._core.signature import Signature
from jax_cann._ops.grid_sample import portable, repacking, staged
from jax_cann._ops.grid_sample.spec import Spec


def _signature(operands: str, result: str, spec: Spec) -> Signature:
    pixels, points = "dhw"[-len(spec.sizes) :], "pqr"[-len(spec.sizes) :]
    axes = {
        "x": f"{pixels}c" if spec.channel_last else f"c{pixels}",
        "y": f"{points}c" if spec.output_channel_last else f"c{points}",
        "grid": f"{points}k",
    }
    return Signature(
        tuple(axes[name] for name in operands.split()),
        (axes[result],),
        splittable=f"c{points}",
        sizes=dict(zip(pixels, spec.sizes, strict=True)),
    )


def _attributes(spec: Spec) -> dict[str, Any]:
    return {
        "axes": np.int64(len(spec.sizes)),
        "interpolation_mode": spec.interpolation_mode,
        "padding_mode": spec.padding_mode,
        "align_corners": spec.align_corners,
        "channel_last": spec.channel_last,
        "output_channel_last": spec.output_channel_last,
    }


def _implementations(
    suffix: str, in_stages: PureJax, **on_cuda: Any
) -> dict[str, list[Implementation]]:
    def target(spec: Spec) -> str:
        return f"jax_cann_{'grid' if spec.normalized else 'pixel'}_sample{suffix}_v1"

    return {
        "cpu": [CustomCall(target, _attributes), in_stages],
        "cuda": [CudaCall(target, _attributes, **on_cuda)],
    }


def _as_channels(
    operands: Sequence[jax.Array], axes: Sequence[Any], *, spec: Spec, **how: Any
) -> tuple[Sequence[jax.Array], list[int]] | None:
    """For `vmap` over planes that share their grid, which is then located once."""
    (x, grid), (axis, grid_axis) = operands, axes
    if not spec.folds_vmap or grid_axis is not None or x.ndim != len(spec.sizes) + 2:
        return None
    is_last = axis == x.ndim - 1
    spec = dataclasses.replace(
        spec, channel_last=is_last, output_channel_last=is_last, folds_vmap=False
    )
    (y,) = forward(x[0] if is_last else jnp.moveaxis(x, axis, 0)[:, 0], grid, spec=spec, **how)
    return ([y[None]], [y.ndim]) if is_last else ([y[:, None]], [0])


forward = Operation(
    "grid_sample",
    signature=lambda spec: _signature("x grid", "y", spec),
    portable=portable.forward,
    implementations=_implementations(
        "", PureJax(staged.forward, staged.suits_forward), rearranged=repacking.forward
    ),
    folded=_as_channels,
)
grad_x = Operation(
    "grid_sample_grad_x",
    signature=lambda spec: _signature("y grid", "x", spec),
    portable=portable.grad_x,
    implementations=_implementations(
        "_grad_x",
        PureJax(staged.grad_x, staged.suits_grad_x),
        rearranged=repacking.grad_x,
        uses_atomics=True,
    ),
    can_sum=True,
)
grad_grid = Operation(
    "grid_sample_grad_grid",
    signature=lambda spec: _signature("y x grid", "grid", spec),
    portable=portable.grad_grid,
    implementations=_implementations(
        "_grad_grid",
        PureJax(staged.grad_grid, staged.suits_grad_grid),
        rearranged=repacking.grad_grid,
    ),
)


def _is_nearest_grid(index: int, spec: Spec) -> bool:
    return index == 1 and spec.interpolation_mode == "nearest"


derivatives.define(
    forward,
    gradients={
        0: lambda like, dy, x, grid, **how: grad_x.gradient_for(like, dy, grid, **how),
        1: lambda like, dy, x, grid, **how: grad_grid.gradient_for(like, dy, x, grid, **how),
    },
    linear=[0],
    is_constant_in=_is_nearest_grid,
)
derivatives.define(
    grad_x,
    gradients={0: lambda like, x, dy, grid, **how: forward.gradient_for(like, x, grid, **how)},
    linear=[0],
    is_constant_in=_is_nearest_grid,
)
derivatives.define(grad_grid, gradients={}, linear=[])
