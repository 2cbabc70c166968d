"""The ways to lower an operation. Each says whether it can take a call."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir

from jax_cann._core import cuda, custom_call
from jax_cann._core.rounding import rounded_to

Function = Callable[..., Sequence[jax.Array]]


@dataclasses.dataclass(frozen=True)
class Use:
    """One use of a primitive, as it is lowered."""

    context: mlir.LoweringRuleContext
    values: Sequence[Any]
    spec: Any
    batch_rank: int
    # The same primitive, for other operands, and another `spec` or `dtype` if they are given.
    rebind: Function

    @property
    def operands(self) -> Sequence[Any]:
        return self.context.avals_in

    @property
    def result(self) -> Any:
        return self.context.avals_out[0]

    def lower_as(self, function: Function) -> Any:
        return mlir.lower_fun(function, multiple_results=True)(self.context, *self.values)


@dataclasses.dataclass(frozen=True)
class PureJax:
    """`function` and `suits` take what an operation's portable form takes."""

    function: Function
    suits: Callable[..., bool] = lambda *_, **__: True

    def takes(self, use: Use) -> bool:
        return self.suits(*use.operands, spec=use.spec, shape=use.result.shape)

    def lower(self, use: Use) -> Any:
        def rounded(*operands: jax.Array) -> list[jax.Array]:
            first, *others = self.function(*operands, spec=use.spec, shape=use.result.shape)
            return [rounded_to(first, use.result.dtype), *others]

        return use.lower_as(rounded)


def summed_in_float32(use: Use) -> Function | None:
    """For a handler that adds to its result, which must therefore be float32."""
    if use.result.dtype == np.float32:
        return None
    in_float32 = functools.partial(use.rebind, dtype=np.dtype(np.float32))
    return lambda *arrays: [in_float32(*arrays)[0].astype(use.result.dtype)]


def in_one_dtype(use: Use) -> Function | None:
    """For a handler whose first operand must be like its result. A gradient may want it wider."""
    if use.operands[0].dtype == use.result.dtype:
        return None
    return lambda first, *others: use.rebind(first.astype(use.result.dtype), *others)


@dataclasses.dataclass(frozen=True)
class CustomCall:
    """A C++ handler. Its name and attributes are a stored format, the same on every platform."""

    target: str | Callable[[Any], str]  # or a function of the spec
    attributes: Callable[[Any], Mapping[str, Any]] = lambda _: {}
    # For a call that the handler wants in another dtype or layout: the same call, written with
    # `use.rebind`. XLA then owns the copies: a handler in a GPU's command buffer cannot allocate.
    rearranged: Callable[[Use], Function | None] = lambda _: None

    def obstacle(self, lowering: str) -> str | None:
        """Why "auto" or "native" does not get it. `select` has checked the extension and dtypes."""
        return None

    def name_for(self, spec: Any) -> str:
        return self.target(spec) if callable(self.target) else self.target

    def lower(self, use: Use) -> Any:
        if rearranged := self.rearranged(use):
            return use.lower_as(rearranged)
        target, attributes = self.name_for(use.spec), self.attributes(use.spec)
        return custom_call.lower(use.context, use.values, target, attributes, use.batch_rank)


@dataclasses.dataclass(frozen=True)
class CudaCall(CustomCall):
    # Set it once `make gpu-check` has passed on a GPU, and has shown this kernel to beat pure JAX.
    is_auto: bool = False
    # Such a kernel sums into a float32 result, in an order that varies.
    uses_atomics: bool = False

    def obstacle(self, lowering: str) -> str | None:
        if cuda.kernels is None:
            return cuda.why_unavailable
        if lowering == "native":
            return None
        if not self.is_auto:
            return "this kernel has not been measured on a GPU"
        if self.uses_atomics and cuda.wants_determinism():
            return "XLA_FLAGS asks for deterministic operations"
        return cuda.why_unfit(cuda.devices())

    def lower(self, use: Use) -> Any:
        in_float32 = self.uses_atomics and summed_in_float32(use)
        return use.lower_as(in_float32) if in_float32 else super().lower(use)


Implementation = PureJax | CustomCall


def on_cpu_and_cuda(*fields: Any, **on_cuda: Any) -> dict[str, list[Implementation]]:
    """For a `CustomCall` of which both platforms have a handler."""
    return {"cpu": [CustomCall(*fields)], "cuda": [CudaCall(*fields, **on_cuda)]}
