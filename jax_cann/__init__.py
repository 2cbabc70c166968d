"""Operators of Huawei's CANN library for JAX."""

from jax_cann import onnx, targets
from jax_cann._analysis.compare import compare
from jax_cann._analysis.explain import explain
from jax_cann._base.messages import TargetFallbackWarning, UnsupportedOnTargetError
from jax_cann._core.context import use_target
from jax_cann._core.library import export_safety_checks
from jax_cann._ops.affine_grid import affine_grid
from jax_cann._ops.attention import multi_scale_deformable_attn
from jax_cann._ops.ball_query import stack_ball_query
from jax_cann._ops.deform_conv import deform_conv2d
from jax_cann._ops.dropout import drop_out_v3, dropout, dropout_do_mask
from jax_cann._ops.extract_glimpse import extract_glimpse_v2
from jax_cann._ops.furthest_points import stack_furthest_point_sample
from jax_cann._ops.ger import ger
from jax_cann._ops.grid_sample import grid_sample
from jax_cann._ops.interpolate_points import stack_interpolate_points
from jax_cann._ops.knn import stack_knn
from jax_cann._ops.map_coordinates import map_coordinates
from jax_cann._ops.nms import nms
from jax_cann._ops.roi_align import roi_align
from jax_cann._ops.stack_group_points import stack_group_points

__version__ = "0.3.0"

__all__ = [
    "TargetFallbackWarning",
    "UnsupportedOnTargetError",
    "__version__",
    "affine_grid",
    "compare",
    "deform_conv2d",
    "drop_out_v3",
    "dropout",
    "dropout_do_mask",
    "explain",
    "export_safety_checks",
    "extract_glimpse_v2",
    "ger",
    "grid_sample",
    "map_coordinates",
    "multi_scale_deformable_attn",
    "nms",
    "onnx",
    "roi_align",
    "stack_ball_query",
    "stack_furthest_point_sample",
    "stack_group_points",
    "stack_interpolate_points",
    "stack_knn",
    "targets",
    "use_target",
]
