"""CANN's ROIAlign, with torchvision's arguments."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core.operation import accumulator_dtype, call_dtype
from jax_cann._core.select import Choice, select
from jax_cann._ops.roi_align import primitives
from jax_cann._ops.roi_align.bins import Spec
from jax_cann.targets import Target
from jax_cann.targets._rules import Call

_MOST_SAMPLING_RATIO = 1024
_LONGEST_SIDE = 2**24  # float32 must hold each pixel's position
_MOST_PIXELS = 2**28  # int32 must count a bin's samples


def _checked_boxes(boxes: Any) -> checks.Operand:
    hint = "of (image, x1, y1, x2, y2): put each box's place in the batch in front of its corners"
    if isinstance(boxes, list | tuple) and any(np.ndim(each) > 1 for each in boxes):
        raise ValueError(f"boxes must be one array (K, 5), and not one for each image, {hint}")
    checked = checks.reals("boxes", boxes)
    if checked.ndim != 2 or checked.shape[1] != 5:
        raise ValueError(f"boxes has shape {checked.shape}, but must be (K, 5), {hint}")
    return checked


def _checked_scale(value: Any) -> float:
    checks.static("spatial_scale", value)
    scale = checks.float32_before_jit(np.asarray(checks.one_number("spatial_scale", value))).item()
    if not 0 < scale < math.inf:
        raise ValueError(f"spatial_scale must be positive and finite in float32, got {value!r}")
    return float(np.asarray(value).item())


def _checked_ratio(value: Any) -> int:
    checks.static("sampling_ratio", value)
    try:
        ratio = operator.index(value)
    except TypeError:
        raise TypeError(f"sampling_ratio must be an integer, got {value!r}") from None
    if ratio > _MOST_SAMPLING_RATIO:
        raise ValueError(
            f"sampling_ratio must be at most {_MOST_SAMPLING_RATIO}, got {ratio}: -1 takes a sample"
            " for each pixel"
        )
    return max(ratio, 0)


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _roi_align(x: jax.Array, boxes: jax.Array, spec: Spec, choice: Choice) -> jax.Array:
    corners = choice.as_given_to_chip(lax.stop_gradient(boxes), accumulator_dtype(x.dtype))
    return choice.run(
        lambda x: primitives.forward(x, corners, spec=spec, choice=choice, dtype=x.dtype)[0], x
    )


def roi_align(
    x: ArrayLike,
    boxes: ArrayLike,
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    channel_last: bool = False,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """Averages each box of a feature map into a fixed grid of bins, as torchvision does.

    A box that is not finite, or whose image is out of range, gives zeros: use -1 to pad. The
    gradient reaches `x` only.

    Args:
        x: (N, C, H, W).
        boxes: (K, 5) of (image, x1, y1, x2, y2).
        output_size: the static (h, w), or one size for both.
        spatial_scale: the static factor from the boxes' units to the pixels of `x`.
        sampling_ratio: the samples along each side of a bin. 0 or less takes `ceil` of that side.
        aligned: whether pixels have their centres at 0.5, 1.5 and so on, as in Detectron2. If not,
            they are at the integers, and a box is at least one pixel on a side.
        channel_last: whether `x` and the result have their channels last.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (K, C, h, w), in the dtype of `x`.

    >>> import jax.numpy as jnp, jax_cann
    >>> x = jnp.arange(16.0).reshape(1, 1, 4, 4)
    >>> jax_cann.roi_align(x, [[0, 0, 0, 4, 4]], 2, aligned=True).tolist()
    [[[[2.5, 4.5], [10.5, 12.5]]]]
    """
    image, corners = checks.floats("x", x), _checked_boxes(boxes)
    is_last = checks.flag("channel_last", channel_last)
    checks.rank("x", image, "N, H, W, C" if is_last else "N, C, H, W")
    sizes = checks.fixed_sizes("x", image.shape[1:3] if is_last else image.shape[2:])
    bins = checks.pair("output_size", output_size, 0)
    checks.at_most("each side of x and of output_size", max(*sizes, *bins), _LONGEST_SIDE)
    checks.at_most("H * W", math.prod(sizes), _MOST_PIXELS)
    checks.at_most("N * H * W", image.shape[0] * math.prod(sizes), 2**31 - 1)
    spec = Spec(
        image.shape[0],
        sizes,
        bins,
        _checked_scale(spatial_scale),
        _checked_ratio(sampling_ratio),
        checks.flag("aligned", aligned),
        is_last,
    )
    # Boxes never make a call 64-bit.
    if corners.dtype.itemsize == 8 and checks.dtype_name(image) != "float64":
        corners = checks.float32_before_jit(corners).astype(np.float32)
    call = Call("roi_align", "roi_align", call_dtype(image.dtype, corners.dtype))
    return _roi_align(image, corners, spec, select(call, lowering, target))
