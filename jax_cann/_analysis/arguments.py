"""Separates the arrays of a function and its arguments from what is static."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

_ARRAYS = (jax.Array, np.ndarray, np.generic, jax.ShapeDtypeStruct)


def as_pytree(fn: Callable[..., Any]) -> Any:
    """Exposes the state that a bound method or a partial carries."""
    if not callable(fn):
        raise TypeError(f"fn must be a function or a model, got {type(fn).__name__}")
    if inspect.ismethod(fn):
        return jax.tree_util.Partial(fn.__func__, fn.__self__)
    if type(fn) is functools.partial:
        return jax.tree_util.Partial(
            lambda f, *a, **k: f(*a, **k), as_pytree(fn.func), *fn.args, **fn.keywords
        )
    return fn


def split_arrays(
    pytree: Any, is_leaf: Callable[[Any], bool] | None = None
) -> tuple[Callable[[Sequence[Any]], Any], list[Any]]:
    """A function that rebuilds `pytree` around other arrays, and its own."""
    leaves, tree = jax.tree.flatten(pytree, is_leaf)

    def rebuild(arrays: Sequence[Any]) -> Any:
        given = iter(arrays)
        return jax.tree.unflatten(
            tree, [next(given) if isinstance(x, _ARRAYS) else x for x in leaves]
        )

    return rebuild, [leaf for leaf in leaves if isinstance(leaf, _ARRAYS)]


def on_a_copy(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
    """Returns a function of arrays, and the arrays for which it is `fn(*args)`.

    Each call rebuilds `fn` and `args`, so a Flax NNX model draws its random numbers from a copy
    of its state.
    """
    rebuild, arrays = split_arrays((as_pytree(fn), args))

    def of_arrays(*values: Any) -> Any:
        function, arguments = rebuild(values)
        return function(*arguments)

    return of_arrays, arrays


def arrays_in(results: Any) -> list[jax.Array]:
    return [leaf for leaf in jax.tree.leaves(results) if isinstance(leaf, jax.Array)]
