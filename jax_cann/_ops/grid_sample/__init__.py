"""CANN's GridSample."""

import functools
import math
from collections.abc import Sequence

import jax
from jax.typing import ArrayLike

from jax_cann._base import checks, messages
from jax_cann._core.rounding import rounded_to
from jax_cann._core.select import Choice
from jax_cann._ops.grid_sample import fill as filling
from jax_cann._ops.grid_sample import sampling
from jax_cann._ops.grid_sample.spec import Spec
from jax_cann.targets import Target

INTERPOLATION_MODES = ("bilinear", "nearest", "bicubic")
PADDING_MODES = ("zeros", "border", "reflection", "wrap")
_MOST_PIXELS = 2**31 - 1
_MOST_COLOURS = 4


def _check_shapes(x: checks.Operand, grid: checks.Operand, channel_last: bool) -> tuple[int, ...]:
    """Returns the image's sizes."""
    if x.ndim not in (4, 5):
        layouts = (
            "(N, H, W, C) or (N, D, H, W, C)" if channel_last else "(N, C, H, W) or (N, C, D, H, W)"
        )
        raise ValueError(
            f"x must have shape {layouts}, got {x.shape}: give a single image a batch axis, and a"
            " grey one a channel axis"
        )
    axes = x.ndim - 2
    if grid.ndim < 2 or grid.shape[-1] != axes:
        raise ValueError(
            f"grid must have shape (N, ..., {axes}) for x of shape {x.shape}, got {grid.shape}"
        )
    if grid.shape[0] != x.shape[0]:
        raise ValueError(
            f"x and grid must have the same batch size, got {x.shape[0]} and {grid.shape[0]}: give"
            " a single grid a batch axis, or to share one of them, vmap over the other"
        )
    sizes = checks.fixed_sizes("x", x.shape[1:-1] if channel_last else x.shape[2:])
    if not 1 <= math.prod(sizes) <= _MOST_PIXELS:
        raise ValueError(f"x must have 1 to 2^31 - 1 pixels in each plane, got the size {sizes}")
    return sizes


def _warn_if_channels_seem_last(x: checks.Operand, grid: checks.Operand) -> None:
    *sides, last = x.shape[1:]
    if not all(isinstance(size, int) and size > _MOST_COLOURS for size in sides):
        return
    if last <= _MOST_COLOURS or grid.shape[1:-1] == x.shape[1:-1] != x.shape[2:]:
        message = (
            f"grid_sample reads x of shape {x.shape} as {sides[0]} channels, {last} pixels wide."
            " Pass channel_last=True if its channels are last, or channel_last=False if that is"
            " right."
        )
        messages.warn_once_at(messages.call_site(), message, UserWarning)


@functools.partial(jax.jit, static_argnums=(3, 4), inline=True)
def _grid_sample(
    x: jax.Array, points: jax.Array, fill: jax.Array | None, spec: Spec, choice: Choice
) -> jax.Array:
    grid = sampling.with_point_axes(points, 1)

    def of_real(x: jax.Array, fill: jax.Array | None) -> jax.Array:
        is_final = fill is None or spec.interpolation_mode == "nearest"
        dtype = x.dtype if is_final else sampling.unrounded_dtype(x, grid)
        y = sampling.sample(x, grid, spec, choice, dtype)
        if fill is None:
            return y
        wide_grid = grid.astype(sampling.unrounded_dtype(x, grid))
        return rounded_to(filling.added(y, wide_grid, fill, spec), x.dtype)

    y = sampling.part_by_part(of_real, x, fill)
    if grid.ndim == points.ndim:
        return y
    if spec.output_channel_last:
        return y.reshape(*points.shape[:-1], y.shape[-1])
    return y.reshape(*y.shape[:2], *points.shape[1:-1])


def grid_sample(
    x: ArrayLike,
    grid: ArrayLike,
    interpolation_mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    channel_last: bool | None = None,
    output_channel_last: bool | None = None,
    scheduler_mode: int = 1,
    normalized: bool = True,
    fill_value: ArrayLike | Sequence[float] = 0,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """Samples images or volumes at the points of a grid, as PyTorch's `grid_sample` does.

    Args:
        x: (N, C, H, W) or (N, C, D, H, W), floating or complex. uint8, uint16 and int16 are rounded
            and saturated. Other integers and bools are labels, and need "nearest".
        grid: (N, ..., 2) of (x, y), or for a volume (N, ..., 3) of (x, y, z). -1 and 1 are the
            image's edges. A float32 grid is the accurate choice for a half `x`.
        interpolation_mode: "bilinear", "nearest" (ties go to the even pixel) or "bicubic".
        padding_mode: what lies outside the image: "zeros", "border", "reflection" or "wrap".
        align_corners: whether -1 and 1 are the centres of the edge pixels, not their outer sides.
        channel_last: whether `x` has its channels last. None is False, with a warning if they
            seem to be.
        output_channel_last: whether the result does. None follows `channel_last`.
        scheduler_mode: 0 or 1. It picks a kernel on the chips, and changes nothing here.
        normalized: False takes the grid in pixels, whose centres are the integers. Then
            `align_corners` only places the mirrors of "reflection".
        fill_value: what a tap outside the image reads under "zeros": one number, or one for each
            channel.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (N, C, ...), or (N, ..., C) with channels last, in the dtype of `x`.

    >>> import jax.numpy as jnp, jax_cann
    >>> row = jnp.array([10.0, 20.0, 30.0, 40.0]).reshape(1, 1, 1, 4)
    >>> points = jnp.array([[0.0, 0.0], [1.0, 0.0]]).reshape(1, 1, 2, 2)
    >>> jax_cann.grid_sample(row, points).ravel().tolist()
    [25.0, 20.0]
    """
    image, points = checks.data("x", x, or_complex=True), checks.floats("grid", grid)
    has_layout = channel_last is not None
    channel_last = has_layout and checks.flag("channel_last", channel_last)
    spec = Spec(
        _check_shapes(image, points, channel_last),
        checks.option("interpolation_mode", interpolation_mode, INTERPOLATION_MODES),
        checks.option("padding_mode", padding_mode, PADDING_MODES),
        checks.flag("align_corners", align_corners),
        channel_last,
        channel_last
        if output_channel_last is None
        else checks.flag("output_channel_last", output_channel_last),
        checks.flag("normalized", normalized),
    )
    if isinstance(scheduler_mode, jax.core.Tracer) or scheduler_mode not in (0, 1):
        raise ValueError(f"scheduler_mode must be a static 0 or 1, got {scheduler_mode!r}")
    if sampling.is_label(image.dtype) and spec.interpolation_mode != "nearest":
        raise TypeError(
            f"x has dtype {image.dtype}, which holds labels, and blending those invents classes:"
            " pass interpolation_mode='nearest', or if x holds measurements, cast it to float32,"
            " which keeps 24 bits of each"
        )
    if not has_layout:
        _warn_if_channels_seem_last(image, points)
    choice = sampling.choose(
        "grid_sample",
        (image.dtype, points.dtype),
        spec,
        lowering,
        target,
        channels=image.shape[-1 if channel_last else 1],
        scheduler_mode=int(scheduler_mode),
    )
    return _grid_sample(image, points, filling.checked(fill_value, image, spec), spec, choice)
