"""Argument checks whose messages name the argument, what it was and what would work."""

import difflib
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# What the checks hand on. A NumPy array stays one, since `jit` transfers it faster than we could.
Operand = jax.Array | np.ndarray

HALF_AND_SINGLE = (np.dtype(np.float32), np.dtype(np.float16), np.dtype(jnp.bfloat16))
FLOATS = (*HALF_AND_SINGLE, np.dtype(np.float64))


def dtype_of(array: Operand) -> np.dtype:
    """The dtype that JAX will give `array`: without x64, 64-bit types become 32-bit."""
    return jax.dtypes.canonicalize_dtype(array.dtype, allow_extended_dtype=True)


def array(name: str, value: Any) -> Operand:
    if isinstance(value, jax.Array) or (type(value) is np.ndarray and value.dtype.isnative):
        return value
    try:
        return jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array, got {type(value).__name__}: {error}") from None


def floats(name: str, value: Any) -> Operand:
    checked = array(name, value)
    if checked.dtype not in FLOATS:
        raise TypeError(
            f"{name} has dtype {checked.dtype}, but must be float32, float16, bfloat16 or float64:"
            f" cast it, as in {name}.astype('float32')"
        )
    return checked


def rank(name: str, value: Operand, axes: str) -> None:
    """`axes` names the expected axes, as in "N, C"."""
    if value.ndim != axes.count(",") + 1:
        raise ValueError(f"{name} must have shape ({axes}), got {value.shape}")


def static(name: str, value: Any) -> None:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        raise TypeError(
            f"{name} is traced, but must be static: close over it, or name it in jit's"
            " static_argnames"
        )


def flag(name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    static(name, value)
    if np.ndim(value) != 0 or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def suggestion(word: str, options: Collection[str]) -> str:
    nearest = difflib.get_close_matches(word, options, n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def option(name: str, value: Any, options: Collection[str]) -> str:
    """One of `options`, whatever its letter case and surrounding spaces."""
    word = value.strip().lower() if isinstance(value, str) else None
    if word is not None and word in options:
        return word
    message = f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}"
    if word is None:
        raise TypeError(message)
    raise ValueError(message + suggestion(word, options))
