"""`jax.scipy.ndimage.map_coordinates`, on grid_sample's kernels."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.ndimage
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core import context
from jax_cann._core.operation import accumulator_dtype
from jax_cann._core.select import Choice, asked_lowering
from jax_cann._ops.grid_sample import fill, sampling
from jax_cann._ops.grid_sample.spec import Spec
from jax_cann._ops.map_coordinates import folding, spoiling
from jax_cann._ops.map_coordinates.plane import as_plane, from_plane
from jax_cann.targets import Target

MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
# Past this, float32 cannot hold every index.
_LONGEST_AXIS = 2**24


def _grid(
    fold: Callable[..., jax.Array], positions: Sequence[jax.Array], spec: Spec, mode: str
) -> jax.Array:
    pixels = [fold(*pair, mode) for pair in zip(positions[::-1], spec.sizes[::-1], strict=False)]
    # A signal is an image of one line.
    pixels += [jnp.zeros_like(pixels[0])] * (len(spec.sizes) - len(pixels))
    return sampling.with_point_axes(jnp.stack(pixels, -1), 0)


def _outside(grid: jax.Array, axes: int, spec: Spec) -> tuple[jax.Array, jax.Array]:
    return fill.outside(grid[..., :axes], dataclasses.replace(spec, sizes=spec.sizes[-axes:]))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _with_slopes_at(sample: Any, x: jax.Array, grid: jax.Array, nearby: jax.Array) -> jax.Array:
    return sample(x, grid)


@_with_slopes_at.defjvp
def _slopes_nearby(sample: Any, values: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (x, grid, nearby), (dx, _, dnearby) = values, tangents
    return _with_slopes_at(sample, x, grid, nearby), jax.jvp(sample, (x, nearby), (dx, dnearby))[1]


def _of_real(
    positions: Sequence[jax.Array], spec: Spec, mode: str, choice: Choice, x: jax.Array, cval: Any
) -> jax.Array:
    is_linear, shape = spec.interpolation_mode == "bilinear", positions[0].shape
    grid = _grid(folding.linear if is_linear else folding.nearest, positions, spec, mode)
    is_final = not is_linear or (cval is None and x.dtype in checks.FLOATS)
    dtype = x.dtype if is_final else sampling.unrounded_dtype(x, grid)
    sample = functools.partial(sampling.sample, spec=spec, choice=choice, dtype=dtype)
    image = x.astype(dtype) if is_linear and sampling.is_label(x.dtype) else x
    image = image[None] if x.ndim == 1 else image
    plane = as_plane(image) if spec.folds_vmap else image[None]
    if is_linear and mode in ("mirror", "reflect") and not checks.is_discrete(x.dtype):
        y = _with_slopes_at(sample, plane, grid, _grid(folding.for_slope, positions, spec, mode))
    else:
        y = sample(plane, grid)
    y = from_plane(y) if spec.folds_vmap else y[0]
    if not is_linear:
        filled = y if cval is None else jnp.where(_outside(grid, x.ndim, spec)[1], cval, y)
        return filled.reshape(shape)

    is_spoilt = ~functools.reduce(jnp.logical_and, map(jnp.isfinite, positions))
    y = (spoiling.spoilt if spec.folds_vmap else spoiling.with_nan)(y, is_spoilt.reshape(y.shape))
    if cval is not None:
        # As in JAX, a NaN spreads even from a tap that has no weight.
        share, has_any = _outside(grid, x.ndim, spec)
        y += share * jnp.where(has_any, cval.astype(dtype), 0)
    y = y.reshape(shape)
    return (lax.round(y) if x.dtype.kind in "iu" else y).astype(x.dtype)


@functools.partial(jax.jit, static_argnums=(3, 4, 5), inline=True)
def _map_coordinates(
    x: jax.Array, coordinates: list[jax.Array], cval: Any, spec: Spec, mode: str, choice: Choice
) -> jax.Array:
    dtype, shape = _grid_dtype(coordinates), jnp.broadcast_shapes(*(c.shape for c in coordinates))
    positions = [jnp.broadcast_to(c.astype(dtype), shape) for c in coordinates]
    of_real = functools.partial(_of_real, positions, spec, mode, choice)
    return sampling.part_by_part(of_real, x, None if cval is None else cval.astype(x.dtype))


def _grid_dtype(coordinates: Sequence[checks.Operand]) -> np.dtype:
    floats = [c.dtype for c in coordinates if not checks.is_discrete(c.dtype)]
    return jax.dtypes.canonicalize_dtype(accumulator_dtype(np.float32, *floats))


def _checked_coordinates(value: Any, x: checks.Operand) -> list[checks.Operand]:
    given = value if isinstance(value, list | tuple) else checks.reals("coordinates", value)
    if getattr(given, "ndim", 1) == 0 or len(given) != x.ndim:
        raise ValueError(
            f"coordinates must hold one array for each of the {x.ndim} axes of input, got"
            f" {len(given) if isinstance(given, list | tuple) else f'shape {given.shape}'}: use"
            " jax.vmap for a batch or for channels"
        )
    return [checks.unwrapped("coordinates", checks.reals("coordinates", each)) for each in given]


def _checked_cval(value: Any, x: checks.Operand) -> checks.Operand | None:
    """None for 0."""
    cval = checks.array("cval", value)
    if cval.ndim != 0:
        raise ValueError(
            f"cval must be one number, got shape {cval.shape}: use jax.vmap for several"
        )
    known = checks.concrete(cval)
    if known is None:
        return cval
    return np.asarray(value, jax.dtypes.canonicalize_dtype(x.dtype)) if known.any() else None


def _obstacle(x: checks.Operand) -> str | None:
    """Why the kernels cannot take this input."""
    if not 1 <= x.ndim <= 3:
        return f"input has {x.ndim} axes, and they take 1 to 3"
    if not all(isinstance(size, int) and 1 <= size <= _LONGEST_AXIS for size in x.shape):
        return f"input has the shape {x.shape}, and they take fixed sizes from 1 to 2^24"
    return "input has 2^31 elements or more" if math.prod(x.shape) >= 2**31 else None


def map_coordinates(
    input: ArrayLike,
    coordinates: Sequence[ArrayLike] | ArrayLike,
    order: int,
    mode: str = "constant",
    cval: ArrayLike = 0.0,
    *,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """`jax.scipy.ndimage.map_coordinates`, with the same values, dtypes and gradients.

    Args:
        input: of any rank. Four axes or more run in pure JAX. Use `jax.vmap` for channels.
        coordinates: one array of positions for each axis of `input`, in its order and in pixels.
        order: 0 for the nearest pixel, with ties away from zero, or 1 for linear.
        mode: what lies outside: "constant", "nearest", "wrap", "mirror" or "reflect".
        cval: the value of "constant". It may be traced.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        An array of the coordinates' broadcast shape, in the dtype of `input`.

    >>> import jax_cann
    >>> jax_cann.map_coordinates([[0.0, 2.0], [4.0, 6.0]], [[0.5, 1.0], [0.5, 0.0]], 1).tolist()
    [3.0, 4.0]
    """
    x = checks.data("input", input, or_complex=True)
    positions, mode = _checked_coordinates(coordinates, x), checks.option("mode", mode, MODES)
    if (order := checks.count("order", order)) > 1:
        raise NotImplementedError(
            f"order must be 0 or 1, as in JAX, got {order}: grid_sample has 'bicubic', which is no"
            " spline and gives other values"
        )
    outside = _checked_cval(cval, x) if mode == "constant" else None
    if obstacle := _obstacle(x):
        if asked_lowering(lowering, target) == "native":
            raise ValueError(
                f"lowering='native' is unavailable: no kernel fits, because {obstacle}. Use"
                " lowering='auto' or 'jax' for pure JAX"
            )
        return _in_jax(x, positions, order, mode, outside)
    # Blending would round a large integer, which JAX does not do at integer positions.
    is_exact = all(checks.is_discrete(each.dtype) for each in (x, *positions))
    is_linear = order == 1 and not is_exact
    spec = Spec(
        (1, *x.shape) if x.ndim == 1 else x.shape,
        "bilinear" if is_linear else "nearest",
        "wrap" if is_linear and mode == "wrap" else "zeros",
        align_corners=False,
        channel_last=False,
        output_channel_last=False,
        normalized=False,
        # The export knows none of the primitives that this takes.
        folds_vmap=not context.current().explaining,
    )
    grid_dtype = _grid_dtype(positions)
    dtypes = grid_dtype if is_linear and sampling.is_label(x.dtype) else x.dtype, grid_dtype
    choice = sampling.choose("map_coordinates", dtypes, spec, lowering, target)
    return _map_coordinates(x, positions, outside, spec, mode, choice)


def _in_jax(x: Any, positions: list[Any], order: int, mode: str, cval: Any) -> jax.Array:
    """JAX's own takes no traced cval, which therefore becomes a margin of one pixel."""
    sample = functools.partial(jax.scipy.ndimage.map_coordinates, order=order, mode=mode)
    if not isinstance(cval, jax.Array):
        return sample(x, positions, cval=0 if cval is None else cval.item())
    padded = jnp.pad(x, 1, constant_values=cval.astype(x.dtype))
    pixels = [lax.round(c) if order == 0 and c.dtype in checks.FLOATS else c for c in positions]
    return sample(padded, [pixel + 1 for pixel in pixels], mode="nearest")
