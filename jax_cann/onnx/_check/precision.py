"""Whether float16 holds: runs the model as it is and as a precision mode would, and mends it."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from jax_cann._base.deviation import share_of_largest
from jax_cann.onnx._atc.nodes import Node, flattened
from jax_cann.onnx._atc.placement import Placement
from jax_cann.onnx._check import rounding, search
from jax_cann.onnx._check.report import Output
from jax_cann.onnx._check.runner import Runner
from jax_cann.targets._routing import FORCE_FLOAT16


def _error(actual: Any, expected: Any) -> float:
    """Outputs may also be sequences, maps, strings or missing."""
    if isinstance(expected, dict):
        return _error(list(actual.values()), list(expected.values()))
    if isinstance(expected, list):
        same_length = len(actual) == len(expected)
        return max(map(_error, actual, expected), default=0) if same_length else np.inf
    if np.asarray(expected).dtype.kind in "OUS":
        return 0 if np.array_equal(actual, expected) else np.inf
    return share_of_largest(actual, expected)


def _can_be_named(name: str) -> bool:
    """In ATC's file, which it reads by the line, trims, and searches for operators' types."""
    return name == name.strip() and name.isprintable() and "OpType::" not in name


@dataclasses.dataclass
class Simulation:
    model: onnx.ModelProto
    nodes: Sequence[Node]
    places: Mapping[Node, Placement]
    mode: str
    tolerance: float
    feeds: Mapping[str, np.ndarray]
    runner: Runner

    def _rounded(self, kept: Collection[str] = ()) -> set[Node]:
        """The nodes that compute in float16. ATC renames those of subgraphs, so none is kept."""
        rounded, outermost = set[Node](), set(self.nodes)
        for node in flattened(self.nodes):
            place, floats = self.places[node], [v for v in node.inputs if v.dtype == "float32"]
            has_floats = floats or any(value.dtype == "float32" for value in node.outputs)
            if node.is_folded or node.subgraphs or not (has_floats and place.takes_float16):
                continue
            if node.name in kept and node in outermost and place.takes_float32:
                continue
            flag = self.mode == FORCE_FLOAT16 or place.may_reduce
            if any(value.producer in rounded for value in floats) if flag is None else flag:
                rounded.add(node)
        return rounded

    def _run(self, rounded: Collection[Node], traced: Sequence[str] = ()) -> list[Any]:
        self.runner("load", rounding.rewritten(self.model, self.nodes, rounded, traced=traced))
        return self.runner("run", self.feeds)

    def _errors(self, results: Sequence[Any]) -> list[float]:
        return list(map(_error, results, self._expected))

    def _first_wrong(self, output: str, errors: Mapping[str, float]) -> str | None:
        """The earliest node from which wrong values lead to the output without a break."""
        limit = np.finfo(float).max if np.isinf(errors[output]) else self.tolerance
        wrong, first = {output}, None
        for node in reversed(self.nodes):
            if not wrong.isdisjoint(node.proto.output):
                wrong.update(name for name in node.proto.input if errors.get(name, 0) > limit)
                first = node.name
        return first

    def measure(self) -> list[Output]:
        names = [output.name for output in self.model.graph.output]
        # Summaries need the Slice of opset 10.
        is_new = all(
            node.opset is None or node.opset >= 10 or node.proto.domain for node in self.nodes
        )
        traced = rounding.traced_values(self.nodes) if is_new else []
        self._expected = self._run((), traced)
        found = self._errors(self._run(self._rounded(), traced))
        errors = dict(zip(traced, found[len(names) :], strict=True))
        errors.update(zip(names, found, strict=False))
        return [
            Output(
                name, error, None if error <= self.tolerance else self._first_wrong(name, errors)
            )
            for name, error in zip(names, found, strict=False)
        ]

    def is_finite_as_it_is(self) -> bool:
        own = self._expected[: len(self.model.graph.output)]
        arrays = (a for a in own if isinstance(a, np.ndarray) and a.dtype.kind == "f")
        return not any(np.isnan(array).any() for array in arrays)

    def mend(self) -> tuple[list[str], float | None, bool]:
        """The nodes to keep, the error with them if that holds, and whether the search ended."""
        rounded = self._rounded()
        switched = [node for node in self.nodes if node in rounded]
        names = list(filter(_can_be_named, dict.fromkeys(node.name for node in switched)))
        self.runner("load", rounding.rewritten(self.model, self.nodes, rounded, switched))

        def holds(kept: set[str]) -> bool:
            still = self._rounded(kept)
            switches = {rounding.SWITCHES: np.array([node in still for node in switched])}
            return (
                max(self._errors(self.runner("run", {**self.feeds, **switches}))) <= self.tolerance
            )

        if not names or not holds(set(names)):
            return [], None, True
        kept, has_ended = search.fewest(names, holds)
        # On a graph with no switches, in which the kept nodes are simply left alone.
        error = max(self._errors(self._run(self._rounded(set(kept)))))
        return (kept, error, has_ended) if error <= self.tolerance else ([], None, has_ended)
