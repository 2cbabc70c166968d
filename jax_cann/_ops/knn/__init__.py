"""The nearest points of stacked clouds."""

import functools

import jax
from jax import lax
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core import clouds, coordinates
from jax_cann._core.select import Choice, select
from jax_cann._ops.knn import primitives
from jax_cann.targets import Target
from jax_cann.targets._rules import Call


@functools.partial(jax.jit, static_argnums=(2, 3, 4), inline=True)
def _knn(
    points: list[jax.Array], counts: list[jax.Array], k: int, dtype: str, choice: Choice
) -> tuple[jax.Array, jax.Array]:
    xyz, centres = (choice.as_given_to_chip(lax.stop_gradient(each), dtype) for each in points)
    point_counts, row_counts = map(clouds.saturated, counts)
    operands = xyz, point_counts, centres, row_counts
    distances, indices = primitives.search(*operands, spec=k, choice=choice, dtype=dtype)
    return distances, indices


def stack_knn(
    xyz: ArrayLike,
    xyz_batch_cnt: ArrayLike,
    centers: ArrayLike,
    centers_batch_cnt: ArrayLike,
    k: int,
    *,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Finds exactly the `k` points of each centre's cloud that are nearest to it.

    A point or centre that is not finite matches nothing, which is how to mark padding.

    Args:
        xyz: (N, 3), clouds stacked end to end. Distances are computed in float32, or under x64
            in float64 for 64-bit points.
        xyz_batch_cnt: (B,), the points in each cloud. They may add up to less than N.
        centers: (M, 3).
        centers_batch_cnt: (B,), the centres of each cloud. Those past their sum go to the last.
        k: a static integer.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        Euclidean distances and int32 indices within each cloud, both (M, k), with no gradient. The
        nearest comes first, and a tie goes to the lower index. inf and -1 pad a small cloud.

    >>> import jax_cann
    >>> xyz = [[0.0, 0, 0], [3, 4, 0]]
    >>> distances, indices = jax_cann.stack_knn(xyz, [2], [[3.0, 0, 0]], [1], 3)
    >>> distances.tolist(), indices.tolist()
    ([[3.0, 4.0, inf]], [[0, 1, -1]])
    """
    stacks, counts = clouds.checked_search(xyz, xyz_batch_cnt, centers, centers_batch_cnt)
    dtype = coordinates.search_dtype(*stacks.values())
    return _knn(
        coordinates.for_search(stacks, counts),
        list(map(clouds.before_jit, counts)),
        checks.count("k", k),
        dtype,
        select(Call("stack_knn", "stack_knn", dtype), lowering, target),
    )
