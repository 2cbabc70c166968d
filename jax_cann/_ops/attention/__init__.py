"""CANN's MultiScaleDeformableAttnFunction."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core.operation import accumulator_dtype, call_dtype
from jax_cann._core.select import Choice, select
from jax_cann._ops.attention import primitives
from jax_cann._ops.attention.portable import Levels
from jax_cann.targets import Target
from jax_cann.targets._rules import Call

_NAME = "multi_scale_deformable_attn"


def _checked_levels(spatial_shapes: Any, pixels: Any) -> Levels:
    checks.static("spatial_shapes", spatial_shapes)
    given = np.asarray(checks.integers("spatial_shapes", jax.device_get(spatial_shapes)))
    if given.ndim != 2 or given.shape[1] != 2 or (given < 0).any():
        raise ValueError(
            "spatial_shapes must hold a pair (height, width) for each level, such as"
            f" [(64, 96), (32, 48)], got {given.tolist()}"
        )
    levels = tuple((height, width) for height, width in given.tolist())
    if (total := sum(height * width for height, width in levels)) != pixels:
        raise ValueError(
            f"spatial_shapes add up to {total:,} pixels, but value has {pixels}: put the levels'"
            " pixels end to end along its second axis"
        )
    checks.at_most("each side in spatial_shapes", int(given.max(initial=0)), 2**31 - 1)
    return levels


@functools.partial(jax.jit, static_argnums=(0, 1, 2), inline=True)
def _attend(levels: Levels, dtype: str, choice: Choice, *arrays: jax.Array) -> jax.Array:
    def attend(value: jax.Array, *points: jax.Array) -> jax.Array:
        wide = (each.astype(accumulator_dtype(np.dtype(dtype))) for each in points)
        return primitives.forward(value, *wide, spec=levels, choice=choice, dtype=value.dtype)[0]

    y = choice.run(attend, *arrays)
    return y.reshape(*y.shape[:2], y.shape[2] * y.shape[3])


def multi_scale_deformable_attn(
    value: ArrayLike,
    spatial_shapes: ArrayLike | Sequence[Sequence[int]],
    sampling_locations: ArrayLike,
    attention_weights: ArrayLike,
    *,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """The core of Deformable DETR: each query's weighted sum of points from several feature maps.

    Sampling is bilinear, with zeros padding and `align_corners=False`. No sample is stored, in
    either direction. A location that is not finite samples 0. Gradients reach all three arrays.

    Args:
        value: (N, S, heads, D), with the levels' pixels end to end along S.
        spatial_shapes: the static (height, width) of each level.
        sampling_locations: (N, Q, heads, levels, points, 2) of (x, y). 0 and 1 are a level's edges.
        attention_weights: (N, Q, heads, levels, points). They are used as given, with no softmax.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (N, Q, heads * D), in the dtype of `value`.

    >>> import jax.numpy as jnp, jax_cann
    >>> value = jnp.array([1.0, 3.0, 10.0]).reshape(1, 3, 1, 1)
    >>> middles, weights = jnp.full((1, 1, 1, 2, 1, 2), 0.5), jnp.full((1, 1, 1, 2, 1), 0.5)
    >>> jax_cann.multi_scale_deformable_attn(value, [(1, 2), (1, 1)], middles, weights).tolist()
    [[[6.0]]]
    """
    table = checks.floats("value", value)
    checks.rank("value", table, "N, S, heads, D")
    locations = checks.reals("sampling_locations", sampling_locations)
    checks.rank("sampling_locations", locations, "N, Q, heads, levels, points, 2")
    weights = checks.reals("attention_weights", attention_weights)
    batch, pixels, heads, _ = table.shape
    levels = _checked_levels(spatial_shapes, pixels)
    shape = (batch, locations.shape[1], heads, len(levels), locations.shape[4])
    checks.shaped("sampling_locations", locations, (*shape, 2), "to suit value and spatial_shapes")
    checks.shaped("attention_weights", weights, shape, "with one weight for each location")
    checks.at_most("the number of pixels times heads in value", pixels * heads, 2**31 - 1)
    dtype = call_dtype(table.dtype, locations.dtype, weights.dtype)
    choice = select(Call(_NAME, _NAME, dtype), lowering, target)
    return _attend(levels, dtype, choice, table, locations, weights)
