"""RoIAlign and its gradient as primitives."""

from typing import Any

import numpy as np

from jax_cann._core import derivatives
from jax_cann._core.implementations import in_one_dtype, on_cpu_and_cuda, summed_in_float32
from jax_cann._core.operation import Operation
from jax_cann._core.signature import Signature
from jax_cann._ops.roi_align import portable
from jax_cann._ops.roi_align.bins import Spec


def _signature(spec: Spec, is_forward: bool) -> Signature:
    x, y = ("nhwc", "kpqc") if spec.channel_last else ("nchw", "kcpq")
    first, result = (x, y) if is_forward else (y, x)
    sizes = dict(zip("nhwpq", (spec.images, *spec.sizes, *spec.bins), strict=True))
    return Signature((first, "kb"), (result,), splittable="kc", sizes=sizes)


def _attributes(spec: Spec) -> dict[str, Any]:
    return {
        "spatial_scale": np.float32(spec.spatial_scale),
        "sampling_ratio": np.int64(spec.sampling_ratio),
        "aligned": spec.aligned,
        "channel_last": spec.channel_last,
    }


forward = Operation(
    "roi_align",
    signature=lambda spec: _signature(spec, is_forward=True),
    portable=portable.forward,
    implementations=on_cpu_and_cuda("jax_cann_roi_align_v1", _attributes, in_one_dtype),
)
grad = Operation(
    "roi_align_grad",
    signature=lambda spec: _signature(spec, is_forward=False),
    portable=portable.grad,
    implementations=on_cpu_and_cuda(
        "jax_cann_roi_align_grad_v1", _attributes, summed_in_float32, uses_atomics=True
    ),
    can_sum=True,
)
derivatives.define_transposes(forward, grad)
