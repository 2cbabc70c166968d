"""Runs an exported model beside JAX, since a valid model may still compute something else."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
import onnxruntime

from jax_cann._core.context import use_target

# Loose: this looks for a wrong conversion, not for rounding or a tie that falls the other way.
_TOLERANCE, _MOST_OUTLIERS = 2e-2, 2e-2
_ONLY_FATAL_MESSAGES = 4


def _share_that_differs(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape:
        return 1.0
    if actual.size == 0:
        return 0.0
    typical = np.abs(np.nan_to_num(expected.astype(np.float64), posinf=0, neginf=0)).mean()
    bound = _TOLERANCE * typical + 1e-6
    return 1 - float(np.isclose(actual, expected, _TOLERANCE, bound, equal_nan=True).mean())


def complaint(
    model: onnx.ModelProto, function: Callable[..., Any], inputs: Sequence[Any]
) -> str | None:
    """What is wrong with the model on these inputs, if anything."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    feeds = {
        given.name: np.asarray(
            array, onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)
        )
        for given, array in zip(model.graph.input, inputs, strict=True)
    }
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        outputs = session.run(None, feeds)
    except Exception as error:  # onnxruntime's errors share no narrower base.
        return f"onnxruntime cannot run the exported model, so its values are unchecked: {error}"
    with use_target("host", lowering="jax"):
        results = jax.jit(function)(*inputs)
    for output, actual, expected in zip(model.graph.output, outputs, results, strict=True):
        if (share := _share_that_differs(actual, np.asarray(expected))) > _MOST_OUTLIERS:
            return (
                f"in onnxruntime, {share:.0%} of the exported model's {output.name} differs from"
                " JAX's on the given arguments. Export parts of fn to find the call that is"
                " converted wrongly; one known case is Flax's max_pool without `strides`"
            )
    return None
