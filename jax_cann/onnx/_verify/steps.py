"""Finds the first node that differs from JAX, if there is one.

JAX computes each step from onnxruntime's own values for the steps before it, so no difference
carries over: a tie that fell the other way is not held against the nodes after it. A step's own
rounding is told from a fault by nudging its inputs in their last bits. An element that this moves
in JAX itself, at a tie or where a sum cancels, proves nothing.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
from jax.extend.core import ClosedJaxpr, JaxprEqn

from jax_cann.onnx._convert import Place
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._tracing.origin import Origin, origin_of
from jax_cann.onnx._verify import tolerance
from jax_cann.onnx._verify.nudge import Nudge, nudges
from jax_cann.onnx._verify.replay import Replay
from jax_cann.onnx._verify.runtime import Runtime
from jax_cann.onnx._verify.samples import Trial

# Runtimes compute these to within a few epsilon of 1, however small the result.
_OF_ABSOLUTE_ACCURACY = frozenset(
    {"Sigmoid", "Tanh", "Erf", "Sin", "Cos", "Elu", "Softplus", "HardSigmoid", "HardSwish"}
    | {"LogSoftmax", "Loop", "If"}
)


class _Step(NamedTuple):
    """One result of an equation, or an output of the model."""

    key: tuple[Place, int]
    equation: JaxprEqn | None
    outer: Origin
    value: ir.Value | None  # None for a constant
    actual: np.ndarray
    expected: np.ndarray


@dataclasses.dataclass
class Difference:
    step: _Step
    allowed: np.ndarray
    is_off: np.ndarray

    def excuse(self, moved: np.ndarray) -> None:
        """Clears the elements that are as far off in JAX after a nudge."""
        actual, expected = self.step.actual, self.step.expected
        if actual.shape == expected.shape == moved.shape:
            movement, error = (tolerance.distance(each, expected) for each in (moved, actual))
            self.is_off &= (movement <= self.allowed) & (error > self.allowed + 4 * movement)

    def __str__(self) -> str:
        _, equation, outer, value, actual, expected = self.step
        node = value.producer().name if value and value.producer() else "a constant or an input"
        file, line, _ = (origin_of(equation, outer) if equation else outer).site
        cause = f"the primitive {equation.primitive.name}" if equation else "an output"
        where = f"{node} ({cause}, at {file}:{line})"
        if actual.shape != expected.shape:
            return f"{where}, whose shape is {actual.shape}, and {expected.shape} in JAX"
        gaps = np.where(self.is_off, tolerance.distance(actual, expected), -1)
        worst = np.unravel_index(gaps.argmax(), gaps.shape)
        return (
            f"{where}. {self.is_off.sum()} of its {self.is_off.size} elements are off: one is"
            f" {actual[worst]!s}, and {expected[worst]!s} in JAX"
        )


class Steps:
    def __init__(
        self,
        traced: ClosedJaxpr,
        results: Mapping[Place, Sequence[Tensor | None]],
        graph: ir.Graph,
        origin: Origin,
    ) -> None:
        """`graph` is tidy, and its values still have the names that the rules gave them."""
        self._traced, self._results, self._graph, self._origin = traced, results, graph, origin
        survivors = {value.name: value for node in graph for value in node.outputs}
        survivors.update((value.name, value) for value in graph.inputs)
        # For each value of a rule's that is still there, the one that now stands for it.
        self._now = {
            x.data: survivors[x.data.name]
            for tensors in results.values()
            for x in tensors
            if x is not None and isinstance(x.data, ir.Value) and x.data.name in survivors
        }
        self._marks = dict.fromkeys(self._now.values())

    def first_difference(
        self, model: onnx.ModelProto, trial: Trial
    ) -> tuple[Difference | None, list[np.ndarray]]:
        """With the outputs of the model when it runs as it is written."""
        seen = self._run_exposed(model, trial.inputs)
        suspects: dict[Any, Difference] = {}

        def inspect(step: _Step) -> None:
            allowed = tolerance.allowance(step.expected) + self._floor(step)
            is_off = np.ones((), bool)
            if step.actual.shape == step.expected.shape:
                is_off = np.asarray(tolerance.distance(step.actual, step.expected) > allowed)
            if is_off.any():
                suspects[step.key] = Difference(step, allowed, is_off)

        def reconsider(step: _Step) -> None:
            if suspect := suspects.get(step.key):
                suspect.excuse(step.expected)
                if not suspect.is_off.any():
                    del suspects[step.key]

        self._walk(seen, trial, inspect)
        for nudge in nudges(replaces_nan=trial.is_random):
            if suspects:
                self._walk(seen, trial, reconsider, nudge)
        return next(iter(suspects.values()), None), [seen[value] for value in self._graph.outputs]

    def _run_exposed(
        self, model: onnx.ModelProto, inputs: Sequence[np.ndarray]
    ) -> dict[ir.Value, np.ndarray]:
        extra = [value for value in self._marks if value.producer() and not value.is_graph_output()]
        exposed = onnx.ModelProto()
        exposed.CopyFrom(model)
        exposed.graph.output.extend(onnx.ValueInfoProto(name=value.name) for value in extra)
        arrays = Runtime(exposed, is_optimised=False)(inputs)
        values = (*self._graph.inputs, *self._graph.outputs, *extra)
        return dict(zip(values, (*inputs, *arrays), strict=True))

    def _walk(
        self,
        seen: Mapping[ir.Value, np.ndarray],
        trial: Trial,
        report: Callable[[_Step], None],
        nudge: Nudge | None = None,
    ) -> None:
        """Reports each step that the graph still has a value for."""
        moved: Callable[..., np.ndarray] = nudge or np.asarray

        def visit(place: Place, equation: JaxprEqn, outer: Origin, results: Sequence[Any]) -> Any:
            results = list(results)
            for index, x in enumerate(self._results.get(place, ())):
                if x is None or (isinstance(x.data, ir.Value) and x.data not in self._now):
                    continue
                value = self._now[x.data] if isinstance(x.data, ir.Value) else None
                actual = _as_array(x, seen[value] if value else x.data, trial.batch)
                expected = np.asarray(results[index])
                report(_Step((place, index), equation, outer, value, actual, expected))
                if actual.shape == expected.shape:
                    results[index] = moved(actual)
            return results

        replay = Replay(trial.batch, visit, nudge.operands) if nudge else Replay(trial.batch, visit)
        results = replay.call(self._traced, list(map(moved, trial.inputs)), self._origin)
        for index, (value, result) in enumerate(zip(self._graph.outputs, results, strict=True)):
            report(_Step(((), index), None, self._origin, value, seen[value], np.asarray(result)))

    def _floor(self, step: _Step) -> float:
        """An error that the nodes of a step may make whatever the size of its result."""
        dtype = step.expected.dtype
        nodes, seen = [step.value.producer()] if step.value and dtype.kind == "f" else [], set()
        while nodes:
            if (node := nodes.pop()) is None or node in seen:
                continue
            if node.op_type in _OF_ABSOLUTE_ACCURACY:
                return 8 * float(np.finfo(dtype).eps)
            seen.add(node)
            nodes += [x.producer() for x in node.inputs if x and x not in self._marks]
        return 0


def _as_array(x: Tensor, data: Any, batch: int) -> np.ndarray:
    shape = tuple(sizes.at_batch(size, batch) for size in x.shape)
    view = dataclasses.replace(x, data=data, shape=shape)
    return view.numpy() if data.shape == view.stored_shape(x.layout) else data
