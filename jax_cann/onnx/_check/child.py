"""The script of the process in which ONNX's native code meets the model. It imports nothing of
jax-cann's, so that it starts quickly. Requests and answers are pickled."""

import os
import pickle
import resource
import sys
from typing import Any

import onnx
import onnx.inliner
import onnxruntime

_ONLY_FATAL_MESSAGES = 4


class Server:
    weights = b""
    session: Any = None

    def inline(self, model: bytes) -> bytes:
        inlined = onnx.inliner.inline_local_functions(onnx.ModelProto.FromString(model), True)
        return inlined.SerializeToString()

    def infer(self, model: bytes) -> bytes:
        return onnx.shape_inference.infer_shapes(model, data_prop=True).SerializeToString()

    def keep_weights(self, weights: bytes) -> None:
        self.weights = weights

    def load(self, model: bytes) -> dict[str, str]:
        """Returns the type of each output."""
        self.session, options = None, onnxruntime.SessionOptions()
        options.log_severity_level = _ONLY_FATAL_MESSAGES
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # In the file's order, so that a value is summed up and freed before the next is made.
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
        options.enable_mem_pattern = False
        self.session = onnxruntime.InferenceSession(
            self.weights + model, options, ["CPUExecutionProvider"]
        )
        return {output.name: output.type for output in self.session.get_outputs()}

    def run(self, feeds: dict[str, Any]) -> list[Any]:
        return self.session.run(None, feeds)


def serve() -> None:
    half_of_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    if not 0 <= limits[0] < half_of_memory:
        resource.setrlimit(resource.RLIMIT_DATA, (half_of_memory, limits[1]))
    # Whatever the libraries print must not mix with the answers.
    answers, server = os.fdopen(os.dup(1), "wb"), Server()
    os.dup2(2, 1)
    while True:  # until the parent ends it, or its requests
        method, argument = pickle.load(sys.stdin.buffer)
        try:
            answer = True, getattr(server, method)(argument)
        except Exception as error:  # The libraries' errors share no narrower base.
            answer = False, str(error) or type(error).__name__
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
