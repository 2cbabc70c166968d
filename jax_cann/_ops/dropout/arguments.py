"""p, seed and offset in every form that users give them. NumPy values stay on the host, where
they keep all their bits and can be checked."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._base import checks


class Long(NamedTuple):
    """A 64-bit integer as two uint32, since x64 may be off."""

    high: Any
    low: Any


def add(a: Long, b: Long) -> Long:
    low = a.low + b.low
    return Long(a.high + b.high + (low < a.low).astype(np.uint32), low)


def _one_element(name: str, value: checks.Operand, forms: str) -> checks.Operand:
    if value.size != 1:
        raise ValueError(f"{name} must be {forms}, got shape {value.shape}")
    return value


def checked_p(p: Any) -> float | jax.Array:
    value = p if type(p) is float else _one_element("p", checks.reals("p", p), "one number")
    if isinstance(value, jax.Array):
        return value
    static = value if isinstance(value, float) else float(value.item())
    if not 0 <= static <= 1:
        raise ValueError(f"p is the probability of dropping and must lie in [0, 1], got {static}")
    return static


def keep_operand(p: float | jax.Array) -> tuple[Any, Any]:
    """Two arguments for `keep_of`. A static p is subtracted here, in double precision."""
    if isinstance(p, jax.Array):
        return None, p
    return np.float32(1 - p if p else np.inf), None


def keep_of(keep: jax.Array | None, p: jax.Array | None) -> jax.Array:
    """The probability of keeping. Infinity stands for p = 0 exactly, and NaN for an invalid p."""
    if p is None:
        return jnp.asarray(keep)
    p = lax.stop_gradient(p).reshape(())
    if not jnp.issubdtype(p.dtype, jnp.floating):
        p = p.astype(np.float32)
    traced = jnp.where(p == 0, np.inf, lax.optimization_barrier(1 - p).astype(np.float32))
    return jnp.where((p >= 0) & (p <= 1), traced, np.nan)


def _checked_part(name: str, value: Any) -> int | jax.Array:
    if type(value) is not int:
        if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
            raise TypeError(
                f"{name} must be an integer, got a PRNG key: jax_cann.dropout takes keys"
            )
        value = _one_element(
            name, checks.integers(name, value), "one integer or a pair (high, low)"
        )
        if isinstance(value, jax.Array):
            return value
        value = int(value.item())
    if not -(2**63) <= value < 2**64:
        raise ValueError(f"{name} must fit in 64 bits, got {value}")
    return value


def checked_long(name: str, value: Any) -> int | tuple[Any, ...]:
    """A static value as an int. A traced one as the parts that `long_of` takes."""
    if isinstance(value, jax.Array) and value.shape == (2,):
        return (checks.integers(name, value),)
    is_sequence = isinstance(value, tuple | list) or (
        isinstance(value, np.ndarray) and value.ndim == 1
    )
    parts = [
        _checked_part(name, part)
        for part in (value if is_sequence and len(value) in (1, 2) else [value])
    ]
    high, low = parts if len(parts) == 2 else (0, *parts)
    if isinstance(high, int) and isinstance(low, int):
        return (high << 32) + low
    return tuple(long_operand(part) if isinstance(part, int) else part for part in (high, low))


def long_operand(value: int | tuple[Any, ...]) -> Any:
    if isinstance(value, int):
        return (np.array([value >> 32 & 0xFFFFFFFF, value & 0xFFFFFFFF], np.uint32),)
    return value


def long_of(value: Any) -> Long:
    """Takes one traced integer, (an array of a pair,) or (high, low), nested as above."""
    if isinstance(value, tuple):
        high, low = map(long_of, value if len(value) == 2 else jnp.unstack(value[0]))
        return add(Long(high.low, jnp.zeros_like(high.low)), low)
    value = value.reshape(())
    if value.dtype.itemsize == 8:
        return Long((value >> 32).astype(np.uint32), value.astype(np.uint32))
    return Long(jnp.where(value < 0, np.uint32(0xFFFFFFFF), np.uint32(0)), value.astype(np.uint32))
