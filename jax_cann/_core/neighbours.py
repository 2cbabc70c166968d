"""The search that the ball query and kNN share in pure JAX.

Centres take turns, and each turn reads only its own clouds, a window of points at a time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import clouds
from jax_cann._core.signature import Shape

# The width of a window is a multiple of this.
WINDOW_STEP = 32
_NARROWEST_WINDOW = 1024
_ROWS_AT_ONCE = 128


def is_empty(stacks: Sequence[jax.Array], shape: Shape) -> bool:
    """Whether a search with results of `shape` has nothing to find."""
    return 0 in (*shape, stacks[0].shape[-2], stacks[1].shape[-1])


def scan(
    stacks: Sequence[jax.Array],
    least_width: int,
    empty: Any,
    look: Callable[[jax.Array, jax.Array, Any], Any],
    is_done: Callable[[Any], Any] = lambda _: np.False_,
) -> Any:
    """Gives each centre's last state, which starts as `empty`, a pytree of vectors.

    `stacks` are the points, the centres and their counts, as the operators take them.
    `look(squared, first, state)` gives one centre's next state. It gets the squared distances of a
    window, infinite for the points of other clouds, and the index in its cloud where that starts.
    """
    xyz, point_counts, centres, row_counts = stacks
    points, rows = xyz.shape[0], centres.shape[0]
    width = min(max(_NARROWEST_WINDOW, least_width), points)
    width += -width % WINDOW_STEP
    by_axis = jnp.pad(xyz, ((0, -points % width), (0, 0))).T
    each = min(_ROWS_AT_ONCE, rows)

    def of_turn(turn: tuple[jax.Array, ...]) -> Any:
        centres, starts, sizes = turn

        def is_wanted(state: Any) -> jax.Array:
            return ((state[0] < starts + sizes) & ~is_done(state[1])).any()

        def advance(state: Any) -> Any:
            first, so_far = state
            window = lax.dynamic_slice_in_dim(by_axis, first, width, 1)

            def of_centre(centre: jax.Array, start: jax.Array, size: jax.Array, own: Any) -> Any:
                index = lax.iota(np.int32, width) + (first - start)
                squared = clouds.squared_distance(window, centre)
                is_own = (index >= 0) & (index < size)
                return look(jnp.where(is_own, squared, np.inf), first - start, own)

            # Stops short of overflowing.
            following = first + jnp.minimum(width, points - first)
            return following, jax.vmap(of_centre)(centres, starts, sizes, so_far)

        def for_each_centre(vector: np.ndarray) -> jax.Array:
            return jnp.zeros_like(starts, vector.dtype) + vector[None]

        start = starts.min() // width * width, jax.tree.map(for_each_centre, empty)
        return lax.while_loop(is_wanted, advance, start)[1]

    def in_turns(column: jax.Array) -> jax.Array:
        padded = jnp.pad(column, ((0, -rows % each), (0, 0)), "edge")
        return padded.reshape(-1, each, column.shape[1])

    own_points = clouds.points_of_rows(point_counts, points, row_counts, rows)
    states = lax.map(of_turn, tuple(map(in_turns, (centres, *own_points))))
    return jax.tree.map(lambda state: state.reshape(-1, state.shape[-1])[:rows], states)
