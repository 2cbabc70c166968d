"""PointNet++'s feature propagation: CANN's ThreeInterpolate, for stacked clouds and any k."""

import functools
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core import clouds
from jax_cann._core.operation import accumulator_dtype, call_dtype
from jax_cann._core.select import Choice, select
from jax_cann._ops.interpolate_points import primitives
from jax_cann.targets import Target
from jax_cann.targets._rules import Call

_NAME = "stack_interpolate_points"


@functools.partial(jax.jit, static_argnums=(0, 1), inline=True)
def _interpolate(
    dtype: str, choice: Choice, floats: list[jax.Array], integers: list[jax.Array]
) -> jax.Array:
    def interpolate(features: jax.Array, weights: jax.Array) -> jax.Array:
        how: dict[str, Any] = {"spec": features.shape[0], "choice": choice, "dtype": features.dtype}
        wide = weights.astype(accumulator_dtype(np.dtype(dtype)))
        return primitives.forward(features, *map(clouds.saturated, integers), wide, **how)[0]

    return choice.run(interpolate, *floats)


def stack_interpolate_points(
    features: ArrayLike,
    features_batch_cnt: ArrayLike,
    indices: ArrayLike,
    indices_batch_cnt: ArrayLike,
    weights: ArrayLike,
    *,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """Gives each row the weighted sum of the features of its points.

    An index outside its cloud adds nothing, whatever its weight. Gradients reach the features and
    the weights.

    Args:
        features: (N, C), of clouds stacked end to end.
        features_batch_cnt: (B,), the points in each cloud. They may add up to less than N.
        indices: (M, k), within each row's own cloud, as `stack_knn` gives them.
        indices_batch_cnt: (B,), the rows of each cloud. Rows past their sum go to the last cloud.
        weights: (M, k). They are used as given.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (M, C), in the dtype of `features`.

    >>> import jax_cann
    >>> features, weights = [[1.0], [3.0], [8.0]], [[0.5, 0.5], [1.0, 9.0]]
    >>> jax_cann.stack_interpolate_points(features, [2, 1], [[0, 1], [0, -1]], [1, 1], weights)
    Array([[2.],
           [8.]], dtype=float32)
    """
    points, shares = checks.floats("features", features), checks.reals("weights", weights)
    integers = clouds.checked_indexing(points, features_batch_cnt, indices, indices_batch_cnt)
    checks.shaped("weights", shares, integers[1].shape, "with one weight for each index")
    dtype = call_dtype(points.dtype, shares.dtype)
    choice = select(Call(_NAME, _NAME, dtype, count=shares.shape[1]), lowering, target)
    return _interpolate(dtype, choice, [points, shares], list(map(clouds.before_jit, integers)))
