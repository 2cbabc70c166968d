"""The dtype of a search among points, and survey coordinates that float32 cannot hold."""

from collections.abc import Sequence

import jax
import numpy as np

from jax_cann._base import checks

# A cloud this many times its own size from the origin loses 6 bits of float32 to that.
_FAR = 64
_SAMPLES = 64
# Of the radius. More rounding than this would change which points a ball holds, beyond ties.
_HARMLESS = 2.0**-10


def search_dtype(*points: checks.Operand) -> str:
    is_wide = any(jax.dtypes.canonicalize_dtype(each.dtype).itemsize == 8 for each in points)
    return "float64" if is_wide else "float32"


def _rounding(points: checks.Operand) -> float:
    """The most that a coordinate would move in float32, if that can be known."""
    known = None if points.dtype in checks.HALF_AND_SINGLE else checks.concrete(points)
    if known is None:
        return 0.0
    with np.errstate(invalid="ignore"):
        errors = np.abs(checks.float32_before_jit(known) - known)
    return float(errors.max(initial=0, where=np.isfinite(errors)))


def _origin(cloud: np.ndarray) -> np.ndarray:
    some = cloud[:: max(len(cloud) // _SAMPLES, 1)]
    some = some[np.isfinite(some).all(1)]
    if not len(some):
        return np.zeros(3, cloud.dtype)
    middle = np.sort(some, 0)[len(some) // 2]
    spread = np.median(np.abs(some.astype(np.float64) - middle).max(1))
    return middle * (np.abs(middle).max() > _FAR * spread)


def _near_origin(
    stacks: Sequence[np.ndarray], counts: Sequence[checks.Operand]
) -> list[np.ndarray]:
    """Moves each far cloud of the first stack to the origin, and the other stacks with it."""
    known = [each for each in map(checks.concrete, counts) if each is not None]
    # Traced counts leave one cloud.
    ends = (
        [np.cumsum(each[:-1], dtype=int) for each in known] if len(known) == len(counts) else None
    )
    moved = [stack.astype(np.float64) for stack in stacks]
    parts = [np.split(stack, ends[i] if ends else []) for i, stack in enumerate(moved)]
    for cloud, *others in zip(*parts, strict=True):
        origin = _origin(cloud)
        for part in (cloud, *others):
            part -= origin
    return moved


def for_search(
    stacks: dict[str, checks.Operand],
    counts: Sequence[checks.Operand],
    radius: checks.Operand | None = None,
) -> list[checks.Operand]:
    """Stacked points in their `search_dtype`, if they are on the host, at the same distances."""
    points = list(stacks.values())
    if search_dtype(*points) == "float64":
        return points
    if not any(map(_rounding, points)):
        return list(map(checks.float32_before_jit, points))
    # Floats that JAX holds have been rounded already, and moving them would not undo that.
    exact = [p for p in points if isinstance(p, np.ndarray) or checks.is_discrete(p.dtype)]
    on_host = [p for p in map(checks.concrete, exact) if p is not None]
    if len(on_host) == len(points):
        points = [*_near_origin(on_host, counts)]
    for name, each in zip(stacks, points, strict=True):
        if radius is not None and (error := _rounding(each)) > _HARMLESS * _reach(radius, each):
            raise ValueError(
                f"float32 would move the points of {name} by up to {error:.3g}, which matters to"
                " this ball query: turn on jax_enable_x64, or subtract one nearby origin from xyz"
                " and centers in NumPy, which keeps every distance"
            )
    return list(map(checks.float32_before_jit, points))


def _reach(radius: checks.Operand, points: checks.Operand) -> float:
    """The radius, or for a traced one the size of the cloud. Infinite if no ball holds a point."""
    known = checks.concrete(radius)
    if known is None:
        cloud = np.asarray(points, np.float64)
        finite = cloud[np.isfinite(cloud).all(1)]
        return (float(np.ptp(finite, axis=0).max()) if len(finite) else 0) or np.inf
    return float(known.item()) if known.item() > 0 else np.inf
