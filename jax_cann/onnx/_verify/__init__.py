"""Runs an exported model beside JAX, and raises if it computes something else."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import ClosedJaxpr

from jax_cann._base import messages
from jax_cann._core import jaxprs
from jax_cann.onnx._tracing.origin import Origin
from jax_cann.onnx._tracing.program import Program
from jax_cann.onnx._verify import tolerance
from jax_cann.onnx._verify.replay import EndlessLoopError, Replay
from jax_cann.onnx._verify.runtime import Runtime
from jax_cann.onnx._verify.samples import Sampler, Trial
from jax_cann.onnx._verify.steps import Steps

# A while_loop that takes longer on random inputs may never end on them.
_MOST_ITERATIONS = 2000
_BEYOND_ROUNDING = 1000


class _Reference:
    """The user's function itself, traced anew for fixed shapes."""

    def __init__(self, program: Program, specs: Sequence[jax.ShapeDtypeStruct]) -> None:
        self.traced = traced = jaxprs.live(lambda *inputs: program(*inputs), *specs)
        # The weights are arguments, since XLA is slow to compile large constants.
        self._compiled = jax.jit(functools.partial(jax.core.eval_jaxpr, traced.jaxpr))

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(map(np.asarray, self._compiled(self.traced.consts, *inputs)))


def _all_agree(actual: Sequence[Any], expected: Sequence[Any], slack: float = 1) -> bool:
    return len(actual) == len(expected) and all(
        tolerance.agree(np.asarray(a), np.asarray(e), slack)
        for a, e in zip(actual, expected, strict=True)
    )


@dataclasses.dataclass
class Verifier:
    program: Program
    traced: ClosedJaxpr
    sampler: Sampler
    steps: Steps
    origin: Origin
    # The example's first, then another if the batch is dynamic.
    batches: Sequence[int]
    has_open_loop: bool

    def __post_init__(self) -> None:
        self._references: dict[int, _Reference] = {}

    def verify(self, model: onnx.ModelProto) -> None:
        runtime = Runtime(model)
        # By default a GPU multiplies float32 with fewer bits, and a NaN in a trial is no error.
        with jax.default_matmul_precision("highest"), jax.debug_nans(False), jax.debug_infs(False):
            for trial, expected in self._trials():
                if not _all_agree(actual := runtime(trial.inputs), expected):
                    self._explain(model, trial, actual, expected)
        if not self._references:
            raise ValueError(
                f"a while_loop in fn ran for over {_MOST_ITERATIONS} iterations on random inputs,"
                " so the model cannot be verified from shapes alone: give real arrays in args"
            )
        if runtime.lack:
            message = (
                "the model is verified in ONNX's reference evaluator, because onnxruntime cannot"
                f" run it ({runtime.lack}). It has every node in float32"
            )
            messages.warn_at(self.origin.site, message, UserWarning)

    def _reference(self, trial: Trial) -> _Reference:
        if trial.batch not in self._references:
            specs = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in trial.inputs]
            self._references[trial.batch] = _Reference(self.program, specs)
        return self._references[trial.batch]

    def _trials(self) -> Iterator[tuple[Trial, list[np.ndarray]]]:
        """With JAX's results."""
        given = [example for example in self.sampler.examples if example is not None]
        if len(given) == len(self.sampler.examples):
            trial = Trial(given, self.batches[0], is_random=False)
            yield trial, self._reference(trial)(trial.inputs)
        for batch in self.batches:
            for is_tame in (False, True):
                trial = Trial(self.sampler.draw(batch, is_tame), batch, is_random=True)
                if self._ends(trial):
                    yield trial, (expected := self._reference(trial)(trial.inputs))
                    # Outside the function's domain, much is NaN and little is shown.
                    if all(np.isfinite(array).all() for array in expected):
                        break

    def _replayed(self, traced: ClosedJaxpr, trial: Trial, limit: int | None = None) -> list[Any]:
        return Replay(trial.batch, most_iterations=limit).call(traced, trial.inputs, self.origin)

    def _ends(self, trial: Trial) -> bool:
        try:
            if self.has_open_loop:
                self._replayed(self.traced, trial, _MOST_ITERATIONS)
        except EndlessLoopError:
            return False
        return True

    def _explain(self, model: onnx.ModelProto, trial: Trial, actual: Any, expected: Any) -> None:
        """Raises, unless every node is right and rounding alone set the results apart."""
        difference, as_written = self.steps.first_difference(model, trial)
        if difference is not None:
            raise ValueError(
                f"the exported model differs from JAX on {trial}. The first node that differs is"
                f" {difference}. Write that step another way. Unless it rests on NaN or on a choice"
                " that is arbitrary, such as an eigenvector's sign, please report it"
            )
        # The nodes are right for the jaxpr that was converted. Is that the function?
        anew = self._reference(trial).traced
        if not _all_agree(self._replayed(self.traced, trial), self._replayed(anew, trial)):
            raise ValueError(
                f"the exported model differs from JAX on {trial}, though no node does. Either fn is"
                " another function each time it is traced, so keep Python's random numbers,"
                " counters and tests of the batch size out of it; or it magnifies the rounding of"
                " complex numbers, so write that part with real ones"
            )
        if _all_agree(as_written, expected) and not _all_agree(actual, expected, _BEYOND_ROUNDING):
            message = (
                f"on {trial}, the exported model agrees with JAX only while onnxruntime's graph"
                " optimisations are off. They may have tipped a tie, or be at fault"
            )
            messages.warn_at(self.origin.site, message, UserWarning)
