"""Operators of Huawei's CANN library for JAX."""

from jax_cann._core.library import export_safety_checks
from jax_cann._ops.grid_sample import grid_sample

__version__ = "0.1.0"

__all__ = ["__version__", "export_safety_checks", "grid_sample"]
