"""Runs an exported model beside JAX, and raises if it computes something else."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import onnx
from jax.extend.core import ClosedJaxpr

from jax_cann._core import messages
from jax_cann.onnx._tracing import jaxprs
from jax_cann.onnx._tracing.origin import Origin
from jax_cann.onnx._tracing.program import Program
from jax_cann.onnx._verify import tolerance
from jax_cann.onnx._verify.replay import EndlessLoopError, Replay
from jax_cann.onnx._verify.runtime import Runtime
from jax_cann.onnx._verify.samples import Sampler
from jax_cann.onnx._verify.steps import Steps

# A while_loop that takes longer on random inputs may never end on them.
_MOST_ITERATIONS = 2000
_BEYOND_ROUNDING = 1000


class _Trial(NamedTuple):
    inputs: list[np.ndarray]
    batch: int
    is_random: bool

    def __str__(self) -> str:
        shapes = ", ".join(str(array.shape) for array in self.inputs)
        return f"random inputs of the shapes {shapes}" if self.is_random else "the given arguments"


def _with_weights_as_arguments(traced: ClosedJaxpr) -> Callable[..., Any]:
    """XLA is slow to compile a program that holds large constants."""
    return jax.jit(lambda consts, *inputs: jax.core.eval_jaxpr(traced.jaxpr, consts, *inputs))


def _all_agree(actual: Sequence[Any], expected: Sequence[Any], slack: float = 1) -> bool:
    return len(actual) == len(expected) and all(
        tolerance.agree(np.asarray(a), e, slack) for a, e in zip(actual, expected, strict=True)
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

    def verify(self, model: onnx.ModelProto) -> None:
        runtime = Runtime(model)
        # By default a GPU multiplies float32 with fewer bits, and a NaN in a trial is no error.
        with jax.default_matmul_precision("highest"), jax.debug_nans(False), jax.debug_infs(False):
            checked = 0
            for trial, expected in self._trials():
                checked += 1
                actual = runtime(trial.inputs)
                if not _all_agree(actual, expected):
                    self._explain(model, trial, actual, expected)
        if not checked:
            raise ValueError(
                f"a while_loop in fn ran for over {_MOST_ITERATIONS} iterations on random inputs,"
                " so the model cannot be verified from shapes alone: give real arrays in args"
            )

    def _trials(self) -> Iterator[tuple[_Trial, list[np.ndarray]]]:
        """With JAX's results. They come from fn itself, traced anew for each fixed shape."""

        @functools.cache
        def compiled(*specs: jax.ShapeDtypeStruct) -> Callable[..., Any]:
            traced = jaxprs.live(lambda *inputs: self.program(*inputs), *specs)
            return functools.partial(_with_weights_as_arguments(traced), traced.consts)

        def in_jax(trial: _Trial) -> list[np.ndarray]:
            specs = (jax.ShapeDtypeStruct(array.shape, array.dtype) for array in trial.inputs)
            return list(map(np.asarray, compiled(*specs)(*trial.inputs)))

        given = [example for example in self.sampler.examples if example is not None]
        if len(given) == len(self.sampler.examples):
            trial = _Trial(given, self.batches[0], is_random=False)
            yield trial, in_jax(trial)
        for batch in self.batches:
            for is_tame in (False, True):
                trial = _Trial(self.sampler.draw(batch, is_tame), batch, is_random=True)
                if self._ends(trial):
                    yield trial, (expected := in_jax(trial))
                    # Outside the function's domain, much is NaN and little is shown.
                    if all(np.isfinite(array).all() for array in expected):
                        break

    def _ends(self, trial: _Trial) -> bool:
        if all(equation.primitive.name != "while" for equation in jaxprs.equations(self.traced)):
            return True
        try:
            Replay(trial.batch, most_iterations=_MOST_ITERATIONS).call(
                self.traced, trial.inputs, self.origin
            )
        except EndlessLoopError:
            return False
        return True

    def _explain(self, model: onnx.ModelProto, trial: _Trial, actual: Any, expected: Any) -> None:
        """Raises, unless every node is right and rounding alone set the results apart."""
        difference, as_written = self.steps.first_difference(
            model, trial.inputs, trial.batch, trial.is_random
        )
        if difference is not None:
            raise ValueError(
                f"the exported model differs from JAX on {trial}. The first node that differs is"
                f" {difference}. Write that step another way. Unless it rests on NaN or on a choice"
                " that is arbitrary, such as an eigenvector's sign, please report it"
            )
        specs = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in self.traced.in_avals]
        saved = jax.export.export(_with_weights_as_arguments(self.traced))(
            self.traced.consts, *specs
        )
        if not _all_agree(saved.call(self.traced.consts, *trial.inputs), expected):
            raise ValueError(
                f"the exported model differs from JAX on {trial}, because fn is another function"
                " each time it is traced, or for each batch size: keep Python's random numbers,"
                " counters and tests of the batch size out of it"
            )
        if _all_agree(as_written, expected) and not _all_agree(actual, expected, _BEYOND_ROUNDING):
            message = (
                f"on {trial}, the exported model agrees with JAX only while onnxruntime's graph"
                " optimisations are off. They may have tipped a tie, or be at fault"
            )
            messages.warn_at(self.origin.site, message, UserWarning)
