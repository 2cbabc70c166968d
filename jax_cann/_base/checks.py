"""Argument checks whose messages name the argument, what it was and what would work."""

import difflib
import functools
import operator
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# What the checks hand on. A NumPy array stays one, since `jit` transfers it faster than we could.
Operand = jax.Array | np.ndarray

HALF_AND_SINGLE = (np.dtype(np.float32), np.dtype(np.float16), np.dtype(jnp.bfloat16))
FLOATS = (*HALF_AND_SINGLE, np.dtype(np.float64))
COMPLEX = (np.dtype(np.complex64), np.dtype(np.complex128))


@functools.cache
def name_of(dtype: np.dtype) -> str:
    """NumPy takes microseconds to spell a dtype's name, which shows in an eager call."""
    return dtype.name


def dtype_name(values: Operand) -> str:
    """Of the dtype that JAX will give this array."""
    return name_of(jax.dtypes.canonicalize_dtype(values.dtype))


def array(name: str, value: Any) -> Operand:
    if isinstance(value, jax.Array):
        return value
    if isinstance(value, list | tuple) and any(
        isinstance(x, jax.Array) for x in jax.tree.leaves(value)
    ):
        return jnp.asarray(value)
    try:
        converted = np.asarray(value)
    except ValueError as error:
        raise TypeError(f"{name} must be an array, got a ragged {type(value).__name__}") from error
    if np.ma.isMaskedArray(value):
        raise TypeError(
            f"{name} is a masked array, whose mask would be lost: use {name}.filled(value), which"
            " puts that value in the masked places"
        )
    if converted.dtype.kind in "OSUMm":
        raise TypeError(f"{name} must be an array, got {type(value).__name__}")
    return (
        converted
        if converted.dtype.isnative
        else converted.astype(converted.dtype.newbyteorder("="))
    )


def integers(name: str, value: Any) -> Operand:
    checked = array(name, value)
    if isinstance(value, list | tuple) and checked.size == 0:
        return checked.astype(np.int32)
    if not jnp.issubdtype(checked.dtype, jnp.integer):
        raise TypeError(
            f"{name} has dtype {checked.dtype}, but must hold integers: cast it, which drops any"
            " fraction"
        )
    return checked


def reals(name: str, value: Any) -> Operand:
    checked = array(name, value)
    if checked.dtype not in FLOATS and not jnp.issubdtype(checked.dtype, jnp.integer):
        raise TypeError(
            f"{name} has dtype {checked.dtype}, but must hold real numbers:"
            f" {_to_float(name, checked)}"
        )
    return checked


def _to_float(name: str, values: Operand) -> str:
    if jnp.issubdtype(values.dtype, jnp.complexfloating):
        return f"make one call for {name}.real and one for {name}.imag"
    rounds = "" if values.dtype.itemsize <= 2 else ", which keeps 24 bits of each value"
    return f"use {name}.astype('float32'){rounds}"


def is_discrete(dtype: Any) -> bool:
    return dtype.kind in "biu" if isinstance(dtype, np.dtype) else False


def unwrapped(name: str, values: Operand) -> Operand:
    """Without x64, jit would wrap a large 64-bit NumPy integer around."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        dtype = jax.dtypes.canonicalize_dtype(values.dtype)
        if dtype != values.dtype and not np.array_equal(values.astype(dtype), values):
            raise ValueError(
                f"{name} holds {values.dtype} values that JAX would cut to {dtype}: turn on"
                " jax_enable_x64"
            )
    return values


def data(name: str, value: Any, *, or_complex: bool = False) -> Operand:
    """Floats, integers or bools."""
    checked = array(name, value)
    if is_discrete(checked.dtype) or (or_complex and checked.dtype in COMPLEX):
        return unwrapped(name, checked)
    return floats(name, checked)


def concrete(values: Operand) -> np.ndarray | None:
    """The values, unless they are traced or partly in other processes."""
    if isinstance(values, jax.core.Tracer) or not getattr(values, "is_fully_addressable", True):
        return None
    return np.asarray(values)


def float32_before_jit(values: Operand) -> Operand:
    """Without x64, jit would wrap a large NumPy int64 around."""
    if not isinstance(values, np.ndarray):
        return values
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)


def count(name: str, value: Any) -> int:
    static(name, value)
    try:
        checked = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    if not 0 <= checked < 2**31:
        raise ValueError(f"{name} must be from 0 to 2^31 - 1, got {checked}")
    return checked


def key(name: str, value: Any) -> Operand:
    """One PRNG key, typed or raw."""
    checked = array(name, value)
    is_typed = jnp.issubdtype(checked.dtype, jax.dtypes.prng_key)
    if not is_typed and (checked.dtype != np.uint32 or checked.ndim == 0):
        raise TypeError(
            f"{name} must be a PRNG key, such as jax.random.key(0), got dtype {checked.dtype}"
        )
    if checked.ndim != (0 if is_typed else 1):
        raise ValueError(
            f"{name} must be one key, got shape {checked.shape}: use jax.vmap for several"
        )
    return checked


def floats(name: str, value: Any) -> Operand:
    checked = array(name, value)
    if checked.dtype not in FLOATS:
        raise TypeError(
            f"{name} has dtype {checked.dtype}, but must be float32, float16, bfloat16 or float64:"
            f" {_to_float(name, checked)}"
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


def sizes(name: str, value: Any) -> tuple[Any, ...]:
    """A static sequence of sizes. Symbolic ones pass."""
    static(name, value)
    try:
        checked = tuple(
            size if jax.export.is_symbolic_dim(size) else operator.index(size) for size in value
        )
    except TypeError:
        raise TypeError(f"{name} must be a sequence of integers, got {value!r}") from None
    if any(size < 0 for size in checked):
        raise ValueError(f"{name} must have no negative size, got {checked}")
    return checked


def pair(name: str, value: Any, least: int) -> tuple[int, int]:
    """A static integer for each of two axes, or one for both."""
    static(name, value)
    if np.shape(value) not in ((), (1,), (2,)):
        raise ValueError(f"{name} must be an integer or a pair (height, width), got {value!r}")
    first, second = (count(name, each) for each in np.broadcast_to(value, 2).tolist())
    if min(first, second) < least:
        raise ValueError(f"{name} must be at least {least}, got {value!r}")
    return first, second


def one_number(name: str, value: Any) -> Operand:
    checked = reals(name, value)
    if checked.size != 1:
        raise ValueError(
            f"{name} must be one number, got shape {checked.shape}: use jax.vmap for several"
        )
    return checked


def shaped(name: str, value: Operand, shape: tuple[Any, ...], why: str) -> None:
    if value.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, {why}, got {value.shape}")


def fixed_sizes(name: str, image: tuple[Any, ...]) -> tuple[int, ...]:
    if not all(isinstance(size, int) for size in image):
        raise ValueError(
            f"{name} has the symbolic image size {image}: only its other axes may be symbolic"
        )
    return image


def at_most(what: str, size: Any, limit: int) -> None:
    if isinstance(size, int) and size > limit:
        raise ValueError(f"{what} must be at most {limit:,}, got {size:,}: split the call")


def nearest(word: str, options: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word, options, n=1)), None)


def option(name: str, value: Any, options: Collection[str]) -> str:
    """One of `options`, whatever its letter case and surrounding spaces."""
    word = value.strip().lower() if isinstance(value, str) else None
    if word is not None and word in options:
        return word
    message = f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}"
    if word is None:
        raise TypeError(message)
    hint = nearest(word, options)
    raise ValueError(f"{message}; did you mean {hint!r}?" if hint else message)
