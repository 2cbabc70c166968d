"""CANN's GridSample."""

import functools
import math

import jax
import numpy as np
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core.operation import widen
from jax_cann._core.select import Choice, select
from jax_cann._ops.grid_sample import locate, primitives
from jax_cann._ops.grid_sample.spec import Spec
from jax_cann.targets import Target
from jax_cann.targets._rules import Call

INTERPOLATION_MODES = ("bilinear", "nearest", "bicubic")
PADDING_MODES = ("zeros", "border", "reflection", "wrap")
_MOST_PIXELS = 2**31 - 1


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
    if grid.ndim != x.ndim or grid.shape[-1] != axes:
        layout = "(N, Ho, Wo, 2)" if axes == 2 else "(N, Do, Ho, Wo, 3)"
        raise ValueError(
            f"grid must have shape {layout} for x of shape {x.shape}, got {grid.shape}"
        )
    if grid.shape[0] != x.shape[0]:
        raise ValueError(
            f"x and grid must have the same batch size, got {x.shape[0]} and {grid.shape[0]}: to"
            " share one of them, vmap over the other"
        )
    sizes = checks.fixed_sizes("x", x.shape[1:-1] if channel_last else x.shape[2:])
    if not 1 <= math.prod(sizes) <= _MOST_PIXELS:
        raise ValueError(f"x must have 1 to 2^31 - 1 pixels in each plane, got the size {sizes}")
    return sizes


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _grid_sample(x: jax.Array, grid: jax.Array, spec: Spec, choice: Choice) -> jax.Array:
    if not spec.normalized and choice.compute_dtype in ("float16", "bfloat16"):
        # A chip would round the rescaled grid, not the pixels.
        spec, *affine = locate.as_normalized(spec)
        (grid,) = widen(grid)
        scale, shift = (np.array(part, grid.dtype, ndmin=grid.ndim) for part in affine)
        grid = grid * scale + shift

    def sample(x: jax.Array, grid: jax.Array) -> jax.Array:
        return primitives.forward(x, grid, spec=spec, choice=choice, dtype=x.dtype)[0]

    return choice.run(sample, x, grid)


def grid_sample(
    x: ArrayLike,
    grid: ArrayLike,
    interpolation_mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    channel_last: bool = False,
    output_channel_last: bool | None = None,
    scheduler_mode: int = 1,
    normalized: bool = True,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """Samples images or volumes at the points of a grid, as PyTorch's `grid_sample` does.

    Args:
        x: (N, C, H, W) or (N, C, D, H, W), floating.
        grid: (N, Ho, Wo, 2) of (x, y), or (N, Do, Ho, Wo, 3) of (x, y, z). -1 and 1 are the
            image's edges. A float32 grid is the accurate choice for a half `x`.
        interpolation_mode: "bilinear", "nearest" (ties go to the even pixel) or "bicubic".
        padding_mode: what lies outside the image: "zeros", "border", "reflection" or "wrap".
        align_corners: whether -1 and 1 are the centres of the edge pixels, not their outer sides.
        channel_last: whether `x` has its channels last.
        output_channel_last: whether the result does. None follows `channel_last`.
        scheduler_mode: 0 or 1. It picks a kernel on the chips, and changes nothing here.
        normalized: False takes the grid in pixels, whose centres are the integers. Then
            `align_corners` only places the mirrors of "reflection".
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (N, C, Ho, Wo) or (N, C, Do, Ho, Wo), or with channels last, in the dtype of `x`.

    >>> import jax.numpy as jnp, jax_cann
    >>> row = jnp.array([10.0, 20.0, 30.0, 40.0]).reshape(1, 1, 1, 4)
    >>> points = jnp.array([[0.0, 0.0], [1.0, 0.0]]).reshape(1, 1, 2, 2)
    >>> jax_cann.grid_sample(row, points).ravel().tolist()
    [25.0, 20.0]
    """
    image, points = checks.floats("x", x), checks.floats("grid", grid)
    channel_last = checks.flag("channel_last", channel_last)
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
    call = Call(
        "grid_sample",
        "grid_sample",
        checks.dtype_name(image, points),
        axes=len(spec.sizes),
        channels=image.shape[-1 if channel_last else 1],
        pixels=math.prod(spec.sizes),
        interpolation_mode=spec.interpolation_mode,
        padding_mode=spec.padding_mode,
        channel_last=channel_last,
        scheduler_mode=int(scheduler_mode),
    )
    return _grid_sample(image, points, spec, select(call, lowering, target))
