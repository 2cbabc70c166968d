"""Operators of Huawei's CANN library for JAX."""

from jax_cann import targets
from jax_cann._analysis.compare import compare
from jax_cann._analysis.explain import explain
from jax_cann._core.context import use_target
from jax_cann._core.library import export_safety_checks
from jax_cann._core.messages import TargetFallbackWarning, UnsupportedOnTargetError
from jax_cann._ops.dropout import drop_out_v3, dropout, dropout_do_mask
from jax_cann._ops.extract_glimpse import extract_glimpse_v2
from jax_cann._ops.ger import ger
from jax_cann._ops.grid_sample import grid_sample
from jax_cann._ops.stack_group_points import stack_group_points

__version__ = "0.1.0"

__all__ = [
    "TargetFallbackWarning",
    "UnsupportedOnTargetError",
    "__version__",
    "compare",
    "drop_out_v3",
    "dropout",
    "dropout_do_mask",
    "explain",
    "export_safety_checks",
    "extract_glimpse_v2",
    "ger",
    "grid_sample",
    "stack_group_points",
    "targets",
    "use_target",
]
