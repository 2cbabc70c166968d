"""Seeded inputs to verify a model on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import onnx_ir as ir

from jax_cann.onnx._graph import sizes

_SMALL_INTEGERS = 8
# What these make of integers is no longer an index.
_COUNTING = ("CumSum", "ReduceSum", "Shape", "Gather")


class Trial(NamedTuple):
    inputs: list[np.ndarray]
    batch: int
    is_random: bool

    def __str__(self) -> str:
        shapes = ", ".join(str(array.shape) for array in self.inputs)
        return f"random inputs of the shapes {shapes}" if self.is_random else "the given arguments"


def limits_of(given: ir.Value) -> list[Any]:
    """The sizes of the tables that an integer input indexes, and of what it counts."""
    limits, seen, waiting = [], set(), [given]
    while waiting:
        value = waiting.pop()
        if value not in seen and value.dtype is not None and value.dtype.is_integer():
            seen.add(value)
            limits += value.meta.get("limits", [])
            readers = (node for node in value.consumers() if node.op_type not in _COUNTING)
            waiting += [output for node in readers for output in node.outputs]
    return limits


class Sampler:
    def __init__(
        self, examples: Sequence[Any], specs: Sequence[Any], limits: Sequence[list[Any]]
    ) -> None:
        self._specs, self._limits = specs, limits
        self._rng = np.random.default_rng(0)
        self.examples = [
            None
            if isinstance(example, jax.ShapeDtypeStruct)
            else np.asarray(example).astype(spec.dtype, copy=False)
            for example, spec in zip(examples, specs, strict=True)
        ]

    def draw(self, batch: int, is_tame: bool) -> list[np.ndarray]:
        """Tame values are small and positive, which nearly every function takes."""
        arrays = []
        for spec, example, limits in zip(self._specs, self.examples, self._limits, strict=True):
            shape = tuple(sizes.at_batch(size, batch) for size in spec.shape)
            known = np.empty(0) if example is None else example[np.isfinite(example)]
            if spec.dtype.kind == "f":
                values = (
                    self._rng.uniform(0.1, 0.9, shape) if is_tame else self._floats(shape, known)
                )
            elif is_tame or spec.dtype == bool:
                values = self._rng.random(shape) < 0.75
            else:
                low, high = _range(spec.dtype, known, [sizes.at_batch(n, batch) for n in limits])
                values = self._rng.integers(low, high, shape, spec.dtype, endpoint=True)
            with np.errstate(over="ignore"):
                arrays.append(np.asarray(values).astype(spec.dtype))
        return arrays

    def _floats(self, shape: tuple[int, ...], known: np.ndarray) -> np.ndarray:
        """Of the example's spread, if it has one."""
        noise = self._rng.standard_normal(shape)
        if known.size < 2 or known.min() == known.max():
            return noise
        with np.errstate(over="ignore", invalid="ignore"):
            return known.mean(dtype=np.float64) + known.std(dtype=np.float64) * noise


def _range(dtype: np.dtype, known: np.ndarray, limits: Sequence[int]) -> tuple[int, int]:
    if known.size and known.min() < known.max():
        return int(known.min()), int(known.max())
    default = 256 if dtype == np.uint8 else _SMALL_INTEGERS  # such bytes are pixels
    return 0, min(max(min(limits, default=default) - 1, 0), np.iinfo(dtype).max)
