"""Runs an exported model."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as errors

_ONLY_FATAL_MESSAGES = 4


class Runtime:
    def __init__(self, model: onnx.ModelProto, is_optimised: bool = True) -> None:
        self.lack = ""  # why onnxruntime itself cannot run the model
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ONLY_FATAL_MESSAGES
        # Its idle threads would spin while JAX computes the other side.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not is_optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except errors.NotImplemented as error:
            # onnxruntime lacks several nodes in float64.
            self.lack = str(error).rpartition(" : ")[2]
            self._session = ReferenceEvaluator(model)
        except Exception as error:  # Its errors share no narrower base.
            raise _failure(error) from error

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        feeds = {f"input_{index}": array for index, array in enumerate(inputs)}
        try:
            with np.errstate(all="ignore"):
                return list(map(np.asarray, self._session.run(None, feeds)))
        except Exception as error:
            raise _failure(error) from error


def _failure(error: Exception) -> ValueError:
    return ValueError(
        "onnxruntime cannot run the exported model, so it cannot be verified. Try opset=18 or a"
        f" newer onnxruntime, or pass verify=False and check the model yourself. It said: {error}"
    )
