"""From an image of any dtype to the primitive, for `grid_sample` and `map_coordinates`."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax

from jax_cann._base import checks
from jax_cann._core.operation import accumulator_dtype, call_dtype, widen
from jax_cann._core.rounding import rounded_to
from jax_cann._core.select import Choice, cast, select, select_unrouted
from jax_cann._ops.grid_sample import locate, primitives
from jax_cann._ops.grid_sample.spec import Spec
from jax_cann.targets import Target
from jax_cann.targets._rules import Call

# Measurements, which float32 holds exactly. Other integers and bools are labels.
BLENDED_INTEGERS = tuple(map(np.dtype, (np.uint8, np.uint16, np.int16)))


def is_label(dtype: Any) -> bool:
    return checks.is_discrete(dtype) and dtype not in BLENDED_INTEGERS


def choose(
    op: str,
    dtypes: tuple[Any, Any],
    spec: Spec,
    lowering: str | None,
    target: str | Target | None,
    **facts: Any,
) -> Choice:
    """`dtypes` are those of x and the grid. `facts` are further fields of the `Call`."""
    x, grid = map(jax.dtypes.canonicalize_dtype, dtypes)
    if is_label(x):
        # They are exported as a gather, which the chips' profiles do not cover.
        widest = max(x, grid, key=lambda dtype: dtype.itemsize)
        return select_unrouted(
            op, widest.name if widest.itemsize > 4 else "float32", lowering, target
        )
    if x not in checks.FLOATS:
        x = np.dtype(np.float64 if x == np.complex128 else np.float32)
    call = Call(
        op,
        "grid_sample",
        call_dtype(x, grid),
        axes=len(spec.sizes),
        pixels=math.prod(spec.sizes),
        interpolation_mode=spec.interpolation_mode,
        padding_mode=spec.padding_mode,
        channel_last=spec.channel_last,
        **facts,
    )
    return select(call, lowering, target)


def part_by_part(function: Callable[..., jax.Array], x: jax.Array, *more: Any) -> jax.Array:
    """Calls `function` with real arrays. Any of `more` may be None."""
    if x.dtype not in checks.COMPLEX:
        return function(x, *more)
    real, imaginary = (
        function(*jax.tree.map(part, (x, *more))) for part in (jax.numpy.real, jax.numpy.imag)
    )
    return lax.complex(real, imaginary)


def unrounded_dtype(x: jax.Array, grid: jax.Array) -> np.dtype:
    return accumulator_dtype(grid.dtype, grid.dtype if checks.is_discrete(x.dtype) else x.dtype)


def sample(x: jax.Array, grid: jax.Array, spec: Spec, choice: Choice, dtype: Any) -> jax.Array:
    """Of a real x, with zeros outside."""
    if checks.is_discrete(x.dtype):
        grid = lax.stop_gradient(grid)
    if choice.request is None:
        return primitives.forward(x, grid, spec=spec, choice=choice, dtype=dtype)[0]
    # The chips and ONNX sample floats only.
    if checks.is_discrete(x.dtype):
        x = x.astype(np.float32)
    if not spec.normalized and choice.compute_dtype in ("float16", "bfloat16"):
        # A chip would round the rescaled grid, not the pixels.
        spec, *affine = locate.as_normalized(spec)
        (grid,) = widen(grid)
        scale, shift = (np.array(part, grid.dtype, ndmin=grid.ndim) for part in affine)
        grid = grid * scale + shift
    x, grid = choice.cast_in(x), choice.cast_in(grid)
    (y,) = primitives.forward(x, grid, spec=spec, choice=choice, dtype=x.dtype)
    return rounded_to(y, dtype) if checks.is_discrete(np.dtype(dtype)) else cast(y, dtype)


def with_point_axes(grid: jax.Array, batch_rank: int) -> jax.Array:
    """With as many axes of points as it has coordinates. The last ones stay as they are."""
    batch, points, axes = grid.shape[:batch_rank], grid.shape[batch_rank:-1], grid.shape[-1]
    if len(points) <= axes:
        return lax.expand_dims(grid, range(batch_rank, batch_rank + axes - len(points)))
    return grid.reshape(*batch, math.prod(points[: 1 - axes]), *points[1 - axes :], axes)
