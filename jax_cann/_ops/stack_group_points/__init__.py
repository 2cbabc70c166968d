"""CANN's StackGroupPoints."""

import functools
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core import clouds
from jax_cann._core.moving import moved
from jax_cann._core.select import Choice, select
from jax_cann._ops.stack_group_points import primitives
from jax_cann.targets import Target
from jax_cann.targets._rules import Call


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _stack_group_points(choice: Choice, features: jax.Array, *integers: jax.Array) -> jax.Array:
    def group(features: jax.Array) -> jax.Array:
        how: dict[str, Any] = {"spec": features.shape[0], "choice": choice, "dtype": features.dtype}
        return primitives.forward(features, *map(clouds.saturated, integers), **how)[0]

    return choice.run(lambda values: moved(group, values, choice), features)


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
        features: (N, C), of floats, integers or bools.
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
    points = checks.data("features", features)
    integers = clouds.checked_indexing(points, features_batch_cnt, indices, indices_batch_cnt)
    call = Call(
        "stack_group_points",
        "stack_group_points",
        checks.dtype_name(points),
        has_int32_indices=all(values.dtype == np.int32 for values in integers),
    )
    return _stack_group_points(
        select(call, lowering, target), points, *map(clouds.before_jit, integers)
    )
