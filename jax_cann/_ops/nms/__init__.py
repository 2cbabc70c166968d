"""Non-maximum suppression, with a result of a fixed size."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core.coordinates import search_dtype
from jax_cann._core.select import Choice, select
from jax_cann._ops.nms import primitives
from jax_cann.targets import Target
from jax_cann.targets._rules import Call


def _narrowed(classes: Any) -> Any:
    """64-bit labels become their ranks, so that none is cut down to another."""
    if classes.dtype.itemsize < 8:
        return classes.astype(np.int32)
    library: Any = np if isinstance(classes, np.ndarray) else jnp
    return library.searchsorted(library.sort(classes), classes).astype(np.int32)


@functools.partial(jax.jit, static_argnums=(2, 3, 4), inline=True)
def _nms(
    reals: list[jax.Array], classes: jax.Array | None, most: int, dtype: str, choice: Choice
) -> jax.Array:
    *floats, threshold = map(lax.stop_gradient, reals)
    boxes, scores = (choice.as_given_to_chip(each, dtype) for each in floats)
    labels = jnp.zeros(scores.shape, np.int32) if classes is None else _narrowed(classes)
    operands = boxes, scores, labels, threshold.astype(dtype).reshape(())
    return primitives.select(*operands, spec=most, choice=choice, dtype=np.int32)[0]


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: ArrayLike,
    max_output_size: int,
    *,
    classes: ArrayLike | None = None,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """Keeps boxes by falling score, and drops each whose IoU with a kept one is above a threshold.

    Ties go to the lower index. A box that is not finite, or whose score is NaN or -inf, is never
    kept, which is how to mark padding. A box that is empty or inside out overlaps nothing.

    Args:
        boxes: (K, 4) of (x1, y1, x2, y2). Use `jax.vmap` for a batch.
        scores: (K,).
        iou_threshold: one number from 0 to 1, which may be traced.
        max_output_size: a static integer.
        classes: (K,) integers. Only boxes of one class then suppress each other.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (max_output_size,) int32 indices, padded with -1. They have no gradient.

    >>> import jax_cann
    >>> boxes = [[0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]]
    >>> jax_cann.nms(boxes, [0.8, 0.9, 0.1], 0.5, 3).tolist()
    [1, 2, -1]
    """
    corners, ranks = checks.reals("boxes", boxes), checks.reals("scores", scores)
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise ValueError(
            f"boxes must have shape (K, 4), of (x1, y1, x2, y2), got {corners.shape}: use jax.vmap"
            " for a batch"
        )
    checks.at_most("the number of boxes", corners.shape[0], 2**31 - 1)
    checks.shaped("scores", ranks, corners.shape[:1], "with one for each box")
    labels = None if classes is None else checks.integers("classes", classes)
    if labels is not None:
        checks.shaped("classes", labels, corners.shape[:1], "with one for each box")
    threshold = checks.one_number("iou_threshold", iou_threshold)
    if (known := checks.concrete(threshold)) is not None and not 0 <= known.item() <= 1:
        raise ValueError(f"iou_threshold must be from 0 to 1, got {known.item()}")
    most, dtype = checks.count("max_output_size", max_output_size), search_dtype(corners, ranks)
    reals = [corners, ranks, threshold]
    return _nms(
        list(map(checks.float32_before_jit, reals)) if dtype == "float32" else reals,
        _narrowed(labels) if isinstance(labels, np.ndarray) else labels,
        most,
        dtype,
        select(Call("nms", "nms", dtype, count=most), lowering, target),
    )
