"""CANN's StackGroupPoints."""

import functools
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jax_cann._core import checks
from jax_cann._core.select import Choice, select
from jax_cann._ops.stack_group_points import primitives
from jax_cann.targets import Target
from jax_cann.targets._rules import Call

_LARGEST = 2**31 - 1


def _saturated(values: Any) -> Any:
    """As int32. A value that is too large stays out of range, instead of wrapping around."""
    if np.iinfo(values.dtype).max > _LARGEST:
        values = values.clip(max(np.iinfo(values.dtype).min, -1), _LARGEST)
    return values.astype(np.int32)


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _stack_group_points(choice: Choice, features: jax.Array, *integers: jax.Array) -> jax.Array:
    def group(features: jax.Array) -> jax.Array:
        how: dict[str, Any] = {"spec": features.shape[0], "choice": choice, "dtype": features.dtype}
        return primitives.forward(features, *map(_saturated, integers), **how)[0]

    return choice.run(group, features)


def stack_group_points(
    features: ArrayLike,
    features_batch_cnt: ArrayLike,
    indices: ArrayLike,
    indices_batch_cnt: ArrayLike,
    *,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """Gathers groups of points from clouds of different sizes that are stacked end to end.

    `y[m, c, s] = features[start + indices[m, s], c]`, where `start` is the first point of the
    cloud that row m belongs to. An index outside its cloud gives 0.

    Args:
        features: (N, C), floating.
        features_batch_cnt: (B,), the points in each cloud. They may add up to less than N.
        indices: (M, S), within each row's own cloud.
        indices_batch_cnt: (B,), the rows of each cloud. Rows past their sum go to the last cloud.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (M, C, S), in the dtype of `features`.

    >>> import jax_cann
    >>> features = [[1.0], [2.0], [3.0]]
    >>> jax_cann.stack_group_points(features, [2, 1], [[1, 0], [0, -1]], [1, 1]).tolist()
    [[[2.0, 1.0]], [[3.0, 0.0]]]
    """
    points = checks.floats("features", features)
    checks.rank("features", points, "N, C")
    integers = []
    for name, value, axes in (
        ("features_batch_cnt", features_batch_cnt, "B"),
        ("indices", indices, "M, S"),
        ("indices_batch_cnt", indices_batch_cnt, "B"),
    ):
        integers.append(checks.integers(name, value))
        checks.rank(name, integers[-1], axes)
    if integers[0].shape != integers[2].shape:
        raise ValueError(
            "features_batch_cnt and indices_batch_cnt must count the same clouds, got"
            f" {integers[0].shape[0]} and {integers[2].shape[0]} counts"
        )
    checks.at_most("the number of points in features", points.shape[0], _LARGEST)
    checks.at_most("the number of rows in indices", integers[1].shape[0], _LARGEST)
    call = Call(
        "stack_group_points",
        "stack_group_points",
        checks.dtype_name(points),
        has_int32_indices=all(values.dtype == np.int32 for values in integers),
    )
    # Before jit sees them, since without x64 it would cut 64-bit NumPy values short.
    narrowed = [_saturated(v) if isinstance(v, np.ndarray) else v for v in integers]
    return _stack_group_points(select(call, lowering, target), points, *narrowed)
