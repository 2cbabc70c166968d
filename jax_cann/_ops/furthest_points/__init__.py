"""The centres that stack_ball_query takes."""

import functools

import jax
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core import clouds, coordinates
from jax_cann._core.select import Choice, select
from jax_cann._ops.furthest_points import primitives
from jax_cann.targets import Target
from jax_cann.targets._rules import Call


@functools.partial(jax.jit, static_argnums=(2, 3, 4), inline=True)
def _furthest_points(
    xyz: jax.Array, counts: jax.Array, npoint: int, dtype: str, choice: Choice
) -> jax.Array:
    operands = choice.as_given_to_chip(lax.stop_gradient(xyz), dtype), clouds.saturated(counts)
    return primitives.sample(*operands, spec=npoint, choice=choice, dtype=np.int32)[0]


def stack_furthest_point_sample(
    xyz: ArrayLike,
    xyz_batch_cnt: ArrayLike,
    npoint: int,
    *,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """Picks `npoint` points of each cloud, each as far as can be from those before it.

    It starts from a cloud's first point, gives ties to the lowest index, and picks no index twice.
    A point that is not finite is never picked, which is how to mark padding.

    Args:
        xyz: (N, 3), clouds stacked end to end. Distances are computed in float32, or under x64
            in float64 for 64-bit points.
        xyz_batch_cnt: (B,), the points in each cloud. They may add up to less than N.
        npoint: a static integer.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (B, npoint) int32 indices within each cloud, and -1 once a cloud is used up.

    >>> import jax_cann
    >>> xyz = [[0.0, 0, 0], [1, 0, 0], [5, 0, 0], [7, 7, 7]]
    >>> jax_cann.stack_furthest_point_sample(xyz, [3, 1], 2).tolist()
    [[0, 2], [0, -1]]
    """
    points = clouds.checked_points("xyz", xyz)
    (counts,) = clouds.checked_counts(xyz=(points, xyz_batch_cnt))
    name, dtype = "stack_furthest_point_sample", coordinates.search_dtype(points)
    return _furthest_points(
        coordinates.for_search({"xyz": points}, [counts])[0],
        clouds.before_jit(counts),
        checks.count("npoint", npoint),
        dtype,
        select(Call(name, name, dtype), lowering, target),
    )
