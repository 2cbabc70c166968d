"""How far two right results may be apart."""

import numpy as np

from jax_cann._base.deviation import errors, finite_sizes

# In units of a dtype's epsilon, by its size in bytes. Float16 is summed in float32.
_TOLERANCE = {2: 8, 4: 256, 8: 4096}


def relative(dtype: np.dtype) -> float:
    return _TOLERANCE[dtype.itemsize] * float(np.finfo(dtype).eps)


def local_scale(x: np.ndarray) -> np.ndarray:
    """Each element's size plus the typical one, so that one huge element excuses no others."""
    sizes = finite_sizes(x)
    return sizes + (sizes / max(sizes.size, 1)).sum()


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """By element. It is 0 between two NaNs, and infinite between a NaN and a number."""
    if a.dtype.kind != "f":
        return np.where(a == b, 0.0, np.inf)
    return errors(a, b)


def allowance(expected: np.ndarray) -> np.ndarray:
    if expected.dtype.kind != "f":
        return np.zeros(expected.shape)
    return relative(expected.dtype) * local_scale(expected)


def agree(actual: np.ndarray, expected: np.ndarray, slack: float = 1) -> bool:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    return bool((distance(actual, expected) <= slack * allowance(expected)).all())
