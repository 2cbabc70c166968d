"""How far one array is from another."""

from typing import Any

import numpy as np


def _widened(values: Any) -> np.ndarray:
    return np.asarray(values, np.complex128 if np.iscomplexobj(values) else np.float64)


def finite_sizes(values: Any) -> np.ndarray:
    wide = _widened(values)
    return np.where(np.isfinite(wide), abs(wide), 0)


def errors(actual: Any, expected: Any) -> np.ndarray:
    """By element. It is 0 between two NaNs, and infinite between a NaN and a number."""
    a, b = _widened(actual), _widened(expected)
    with np.errstate(invalid="ignore", over="ignore"):
        gap = abs(a - b)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(np.isnan(gap), np.inf, gap))


def share_of_largest(actual: Any, expected: Any) -> float:
    """The largest error over the largest finite value that is expected."""
    if np.shape(actual) != np.shape(expected):
        return np.inf
    error = float(errors(actual, expected).max(initial=0))
    largest = float(finite_sizes(expected).max(initial=0))
    return error and (error / largest if largest else np.inf)
