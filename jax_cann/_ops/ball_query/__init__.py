"""The neighbours that stack_group_points gathers."""

import functools

import jax
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core import clouds, coordinates
from jax_cann._core.select import Choice, select
from jax_cann._ops.ball_query import primitives
from jax_cann.targets import Target
from jax_cann.targets._rules import Call


@functools.partial(jax.jit, static_argnums=(2, 3, 4), inline=True)
def _ball_query(
    reals: list[jax.Array], counts: list[jax.Array], nsample: int, dtype: str, choice: Choice
) -> jax.Array:
    *points, radius = map(lax.stop_gradient, reals)
    xyz, centres = (choice.as_given_to_chip(each, dtype) for each in points)
    point_counts, row_counts = map(clouds.saturated, counts)
    operands = xyz, point_counts, centres, row_counts, radius.astype(dtype).reshape(())
    return primitives.query(*operands, spec=nsample, choice=choice, dtype=np.int32)[0]


def stack_ball_query(
    xyz: ArrayLike,
    xyz_batch_cnt: ArrayLike,
    centers: ArrayLike,
    centers_batch_cnt: ArrayLike,
    radius: ArrayLike,
    nsample: int,
    *,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """Finds the first `nsample` points of each centre's cloud that lie strictly within `radius`.

    A point or centre that is not finite matches nothing, which is how to mark padding.

    Args:
        xyz: (N, 3), clouds stacked end to end. Distances are computed in float32, or under x64
            in float64 for 64-bit points.
        xyz_batch_cnt: (B,), the points in each cloud. They may add up to less than N.
        centers: (M, 3).
        centers_batch_cnt: (B,), the centres of each cloud. Those past their sum go to the last.
        radius: one number, which may be traced. A negative one matches nothing.
        nsample: a static integer.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (M, nsample) int32 indices within each cloud, as `stack_group_points` takes them. They
        ascend, and are then padded with the first. An empty ball is all -1, and groups to zeros.

    >>> import jax_cann
    >>> xyz = [[0.0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 0]]
    >>> jax_cann.stack_ball_query(xyz, [4], [[2.5, 0, 0], [9, 0, 0]], [2], 1.0, 3).tolist()
    [[2, 3, 2], [-1, -1, -1]]
    """
    stacks, counts = clouds.checked_search(xyz, xyz_batch_cnt, centers, centers_batch_cnt)
    reach = checks.one_number("radius", radius)
    dtype = coordinates.search_dtype(*stacks.values())
    return _ball_query(
        [
            *coordinates.for_search(stacks, counts, reach),
            checks.float32_before_jit(reach) if dtype == "float32" else reach,
        ],
        list(map(clouds.before_jit, counts)),
        checks.count("nsample", nsample),
        dtype,
        select(Call("stack_ball_query", "stack_ball_query", dtype), lowering, target),
    )
