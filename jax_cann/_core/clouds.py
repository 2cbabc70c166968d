"""Point clouds of different sizes, stacked end to end."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._base import checks
from jax_cann._core.rounding import unfused

LARGEST = 2**31 - 1


def saturated(values: Any) -> Any:
    """As int32. A value that is too large stays out of range, instead of wrapping around."""
    if np.iinfo(values.dtype).max > LARGEST:
        values = values.clip(max(np.iinfo(values.dtype).min, -1), LARGEST)
    return values.astype(np.int32)


def before_jit(values: checks.Operand) -> checks.Operand:
    """Without x64, jit would cut 64-bit NumPy integers short."""
    return saturated(values) if isinstance(values, np.ndarray) else values


def _check_total(name: str, counts: checks.Operand, items_name: str, items: checks.Operand) -> None:
    known, total = checks.concrete(counts), items.shape[0]
    if known is None:
        return
    if known.min(initial=0) < 0:
        raise ValueError(f"{name} must have no negative count, got {known.min()}")
    # In Python's integers, which cannot wrap around.
    if isinstance(total, int) and (counted := sum(known.tolist())) > total:
        raise ValueError(
            f"{name} adds up to {counted:,}, but {items_name} has only {total:,} rows: give the"
            " size of each cloud, and not where it ends"
        )


def checked_counts(**given: tuple[checks.Operand, Any]) -> list[checks.Operand]:
    """Takes stacked items and their counts, under the items' name."""
    checked = {}
    for items_name, (_, counts) in given.items():
        name = f"{items_name}_batch_cnt"
        checked[name] = checks.integers(name, counts)
        checks.rank(name, checked[name], "B")
    if len({values.shape for values in checked.values()}) > 1:
        lengths = " and ".join(str(values.shape[0]) for values in checked.values())
        raise ValueError(
            f"{' and '.join(checked)} must count the same clouds, got {lengths} counts"
        )
    for (items_name, (items, _)), (name, counts) in zip(
        given.items(), checked.items(), strict=True
    ):
        _check_total(name, counts, items_name, items)
    return list(checked.values())


def checked_indexing(
    features: checks.Operand, features_batch_cnt: Any, indices: Any, indices_batch_cnt: Any
) -> list[checks.Operand]:
    """The last three, for an operator that reads the features of each row's points."""
    checks.rank("features", features, "N, C")
    places = checks.integers("indices", indices)
    checks.rank("indices", places, "M, S")
    point_counts, row_counts = checked_counts(
        features=(features, features_batch_cnt), indices=(places, indices_batch_cnt)
    )
    checks.at_most("the number of points in features", features.shape[0], LARGEST)
    checks.at_most("the number of rows in indices", places.shape[0], LARGEST)
    return [point_counts, places, row_counts]


def checked_points(name: str, value: Any) -> checks.Operand:
    points = checks.reals(name, value)
    if points.ndim != 2 or points.shape[1] != 3:
        raise ValueError(
            f"{name} must have shape (N, 3), got {points.shape}: stack the clouds end to end, and"
            " keep only x, y and z"
        )
    checks.at_most(f"the number of points in {name}", points.shape[0], LARGEST)
    return points


def checked_search(
    xyz: Any, xyz_batch_cnt: Any, centers: Any, centers_batch_cnt: Any
) -> tuple[dict[str, checks.Operand], list[checks.Operand]]:
    """The points and the centres by their names, and their counts."""
    points, centres = checked_points("xyz", xyz), checked_points("centers", centers)
    counts = checked_counts(xyz=(points, xyz_batch_cnt), centers=(centres, centers_batch_cnt))
    return {"xyz": points, "centers": centres}, counts


def _ends(counts: jax.Array) -> jax.Array:
    """Running totals, which stop at the largest int32."""
    totals = jnp.cumsum(jnp.maximum(counts, 0).astype(np.uint32), dtype=np.uint32)
    # A total passes the largest int32 before it can wrap around.
    return lax.cummax(jnp.minimum(totals, np.uint32(LARGEST))).astype(np.int32)


def bounds(counts: jax.Array, total: Any) -> jax.Array:
    """Cloud b has the items from `bounds[b]` up to `bounds[b + 1]`."""
    return jnp.minimum(jnp.pad(_ends(counts), (1, 0)), total)


def passed(ends: jax.Array, values: jax.Array) -> jax.Array:
    """How many of the ascending `ends` each value has reached. `jnp.searchsorted` takes no symbolic
    size, and fails while lowering on a mesh that is partly manual."""
    size, count = ends.shape[0], jnp.zeros_like(values)
    # A symbolic size may turn out to be 0.
    ends = jnp.pad(ends, (1, 0))
    for power in reversed(range(size.bit_length() if isinstance(size, int) else 31)):
        more = count + jnp.minimum(2**power, size - count)
        count = jnp.where(ends.take(more, mode="clip") <= values, more, count)
    return count


def cloud_of_each(counts: jax.Array, total: Any) -> jax.Array:
    """Items past the counts belong to the last cloud."""
    return passed(_ends(counts)[:-1], lax.iota(np.int32, total))


def points_of_rows(
    point_counts: jax.Array, points: Any, row_counts: jax.Array, rows: Any
) -> tuple[jax.Array, jax.Array]:
    """The first point and the size of each row's cloud, as columns."""
    cloud, edges = cloud_of_each(row_counts, rows), bounds(point_counts, points)
    return edges[cloud][:, None], jnp.diff(edges)[cloud][:, None]


def stacked_indices(
    points: Any, point_counts: jax.Array, indices: jax.Array, row_counts: jax.Array
) -> jax.Array:
    """From indices within each row's cloud to those among all points, or -1 outside the cloud."""
    if point_counts.shape[0] == 0:
        return jnp.full_like(indices, -1)
    start, size = points_of_rows(point_counts, points, row_counts, indices.shape[0])
    return jnp.where((indices >= 0) & (indices < size), start + indices, -1)


def squared_distance(a: jax.Array, b: jax.Array) -> jax.Array:
    """Over the first axis, rounded as in cpp/simd/points.h."""
    squares = [jnp.square(a[axis] - b[axis]) for axis in range(3)]
    total = unfused(unfused(squares[0]) + unfused(squares[1])) + unfused(squares[2])
    # The clips must not bring an overflow back into range.
    overflows = jnp.isinf((squares[0] + squares[1]) + squares[2])
    return jnp.where(overflows, np.inf, total)
