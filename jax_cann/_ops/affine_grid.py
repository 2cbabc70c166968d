"""The grid of an affine or perspective transform, for grid_sample."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core.operation import widen


def _coordinates(size: int, align_corners: bool, normalized: bool) -> np.ndarray:
    if not normalized:
        return np.arange(size)
    return (2 * np.arange(size) - (size - 1)) / max(size - align_corners, 1)


@functools.partial(jax.jit, static_argnums=(1, 2, 3), inline=True)
def _affine_grid(
    theta: jax.Array, sizes: tuple[int, ...], align_corners: bool, normalized: bool
) -> jax.Array:
    # Sums of products, not a matrix product, which a GPU or TPU would round to fewer bits.
    (theta,) = widen(theta.astype(np.float32) if checks.is_discrete(theta.dtype) else theta)
    axes = len(sizes)

    def column(index: int) -> jax.Array:
        return lax.slice_in_dim(theta, index, index + 1, axis=2).reshape(
            theta.shape[0], *[1] * axes, theta.shape[1]
        )

    grid = column(axes)
    for axis, size in enumerate(sizes):
        shape = [size if other == axis + 1 else 1 for other in range(axes + 2)]
        coordinates = _coordinates(size, align_corners, normalized)
        grid = grid + column(axes - 1 - axis) * coordinates.astype(theta.dtype).reshape(shape)
    return grid if theta.shape[1] == axes else grid[..., :axes] / grid[..., axes:]


def affine_grid(
    theta: ArrayLike,
    size: Sequence[int] | ArrayLike,
    align_corners: bool = False,
    *,
    channel_last: bool = False,
    normalized: bool = True,
) -> jax.Array:
    """The grid that makes `grid_sample` apply a matrix, as PyTorch's `affine_grid` does.

    Args:
        theta: (N, 2, 3) or (N, 3, 4), or the homographies (N, 3, 3) or (N, 4, 4), whose last row
            gives the divisor. It maps the result's (x, y[, z], 1) to the input's coordinates.
        size: the result's static ([D,] H, W), or its whole shape (N, C, [D,] H, W).
        align_corners: as in `grid_sample`. Give both the same.
        channel_last: whether a whole shape is (N, [D,] H, W, C).
        normalized: whether both sides' coordinates run from -1 to 1. False takes them in pixels, as
            OpenCV's `WARP_INVERSE_MAP` does. Give `grid_sample` the same.

    Returns:
        (N, H, W, 2) or (N, D, H, W, 3), in float32, or in float64 if `theta` is.

    >>> import jax.numpy as jnp, jax_cann
    >>> mirror = jnp.array([[[-1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]])
    >>> row = jnp.arange(4.0).reshape(1, 1, 1, 4)
    >>> jax_cann.grid_sample(row, jax_cann.affine_grid(mirror, row.shape)).ravel().tolist()
    [3.0, 2.0, 1.0, 0.0]
    """
    matrices, sizes = (
        checks.unwrapped("theta", checks.reals("theta", theta)),
        checks.sizes("size", size),
    )
    channel_last = checks.flag("channel_last", channel_last)
    if matrices.shape[1:] not in ((2, 3), (3, 3), (3, 4), (4, 4)):
        raise ValueError(
            f"theta must have shape (N, 2, 3), (N, 3, 3), (N, 3, 4) or (N, 4, 4), got"
            f" {matrices.shape}: give a single matrix a batch axis"
        )
    axes = matrices.shape[2] - 1
    if len(sizes) == axes + 2:
        if sizes[0] != matrices.shape[0]:
            raise ValueError(
                f"theta and size must have the same batch size, got {matrices.shape[0]} and"
                f" {sizes[0]}: broadcast theta, or give only the spatial size"
            )
        sizes = sizes[1:-1] if channel_last else sizes[2:]
    elif len(sizes) != axes:
        spatial = "H, W" if axes == 2 else "D, H, W"
        whole = f"N, {spatial}, C" if channel_last else f"N, C, {spatial}"
        raise ValueError(
            f"size must be ({spatial}) or ({whole}) for theta of shape {matrices.shape}, got"
            f" {sizes}"
        )
    return _affine_grid(
        matrices,
        checks.fixed_sizes("size", sizes),
        checks.flag("align_corners", align_corners),
        checks.flag("normalized", normalized),
    )
