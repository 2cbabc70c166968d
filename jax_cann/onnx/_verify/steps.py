"""Finds the first node that differs from JAX, if there is one.

JAX computes each step from onnxruntime's own values for the steps before it, so no difference
carries over: a tie that fell the other way is not held against the nodes after it. A step's own
rounding is told from a fault by nudging its inputs in their last bits. An element that this moves
in JAX itself, at a tie or where a sum cancels, proves nothing.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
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
from jax_cann.onnx._verify.replay import Replay
from jax_cann.onnx._verify.runtime import Runtime

# Which way each run nudges. 0 picks for each element.
_DIRECTIONS = (1, -1, 0, 0, 0, 0)
# Runtimes compute these to within a few epsilon of 1, however small the result.
_OF_ABSOLUTE_ACCURACY = frozenset(
    {"Sigmoid", "Tanh", "Erf", "Sin", "Cos", "Elu", "Softplus", "HardSigmoid", "HardSwish"}
    | {"LogSoftmax", "Loop", "If"}
)
_OUTPUTS: Place = ("outputs",)


class Difference(NamedTuple):
    node: str
    equation: JaxprEqn | None  # None for an output
    origin: Origin
    actual: np.ndarray
    expected: np.ndarray
    is_off: np.ndarray
    floor: float

    def __str__(self) -> str:
        step = f"the primitive {self.equation.primitive.name}, at" if self.equation else "for"
        where = f"{self.node} ({step} {self.origin.site.file}:{self.origin.site.line})"
        if self.actual.shape != self.expected.shape:
            return f"{where}, whose shape is {self.actual.shape} and in JAX {self.expected.shape}"
        gaps = np.where(self.is_off, tolerance.distance(self.actual, self.expected), -1)
        worst = np.unravel_index(gaps.argmax(), gaps.shape)
        return (
            f"{where}. {self.is_off.sum()} of its {self.is_off.size} elements are off: one is"
            f" {self.actual[worst]!s}, and {self.expected[worst]!s} in JAX"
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
        self, model: onnx.ModelProto, inputs: Sequence[np.ndarray], batch: int, ignores_nan: bool
    ) -> tuple[Difference | None, list[np.ndarray]]:
        """With the outputs of the model when it runs as it is written."""
        seen = self._run_exposed(model, inputs)
        outputs = [seen[value] for value in self._graph.outputs]
        suspects: dict[tuple[Place, int], Difference] = {}
        for key, equation, origin, actual, expected, value in self._walk(seen, inputs, batch, None):
            floor = self._floor(value, expected.dtype)
            is_off = np.ones((), bool)
            if actual.shape == expected.shape:
                is_off = (
                    tolerance.distance(actual, expected) > tolerance.allowance(expected) + floor
                )
            if is_off.any():
                node = (
                    value.producer().name if value and value.producer() else "a constant or a view"
                )
                origin = origin_of(equation, origin) if equation else origin
                suspects[key] = Difference(node, equation, origin, actual, expected, is_off, floor)
        for run, direction in enumerate(_DIRECTIONS if suspects else ()):
            nudge = _Nudge(direction, np.random.default_rng(run), ignores_nan)
            for key, _, _, _, moved, _ in self._walk(seen, inputs, batch, nudge):
                if key in suspects and moved.shape == suspects[key].actual.shape:
                    suspects[key] = _excused(suspects[key], moved)
            suspects = {key: each for key, each in suspects.items() if each.is_off.any()}
            if not suspects:
                break
        return next(iter(suspects.values()), None), outputs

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
        inputs: Sequence[np.ndarray],
        batch: int,
        nudge: Any,
    ) -> Iterator[Any]:
        """Yields onnxruntime's array and JAX's for each step that the graph still has a value for."""
        found = []

        def visit(place: Place, equation: JaxprEqn, origin: Origin, results: Sequence[Any]) -> Any:
            results = list(results)
            for index, x in enumerate(self._results.get(place, ())):
                value = self._now.get(x.data) if x and isinstance(x.data, ir.Value) else None
                if x is None or (value is None and isinstance(x.data, ir.Value)):
                    continue
                actual, expected = (
                    _as_array(x, x.data if value is None else seen[value], batch),
                    np.asarray(results[index]),
                )
                found.append(((place, index), equation, origin, actual, expected, value))
                if actual.shape == expected.shape:
                    results[index] = nudge(actual) if nudge else actual
            return results

        replay = Replay(batch, visit, nudge.operands) if nudge else Replay(batch, visit)
        results = replay.call(self._traced, list(map(nudge or np.asarray, inputs)), self._origin)
        yield from found
        for index, (value, result) in enumerate(zip(self._graph.outputs, results, strict=True)):
            yield (_OUTPUTS, index), None, self._origin, seen[value], np.asarray(result), value

    def _floor(self, value: ir.Value | None, dtype: np.dtype) -> float:
        """An error that the nodes of a step may make whatever the size of its result."""
        if dtype.kind != "f":
            return 0
        nodes, seen = [value.producer() if value else None], set()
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


def _excused(suspect: Difference, moved: np.ndarray) -> Difference:
    if suspect.actual.shape != suspect.expected.shape:
        return suspect
    allowed = tolerance.allowance(suspect.expected) + suspect.floor
    movement = tolerance.distance(moved, suspect.expected)
    error = tolerance.distance(suspect.actual, suspect.expected)
    return suspect._replace(
        is_off=suspect.is_off & (movement <= allowed) & (error > allowed + 4 * movement)
    )


@dataclasses.dataclass
class _Nudge:
    direction: int
    rng: np.random.Generator
    # ONNX does not say what a maximum, a sort or a sampling makes of NaN.
    replaces_nan: bool

    def __call__(self, x: np.ndarray, scale: Any = None) -> np.ndarray:
        if x.dtype.kind != "f":
            return x
        step = (1 if x.dtype == np.float16 else 4) * float(np.finfo(x.dtype).eps)
        signs = self.direction or self.rng.choice([-1, 1], x.shape)
        with np.errstate(over="ignore"):
            moved = np.asarray(
                x + signs * step * (tolerance.local_scale(x) if scale is None else scale)
            ).astype(x.dtype)
        if self.replaces_nan:
            return np.where(np.isnan(x), np.asarray(signs * 1e4, x.dtype), moved)
        return moved

    def operands(self, equation: JaxprEqn, operands: Sequence[Any]) -> Sequence[Any]:
        """A runtime rounds a sampling position on the scale of the whole image."""
        if equation.primitive.name != "cann_grid_sample":
            return operands
        spec, (x, grid) = equation.params["spec"], operands
        return x, self(np.asarray(grid), 1 if spec.normalized else np.array(spec.sizes[::-1]))
