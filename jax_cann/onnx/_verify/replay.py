"""Runs a jaxpr in JAX one equation at a time. It shares nothing with the rules that it checks."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn

from jax_cann._core import jaxprs
from jax_cann.onnx._convert import Place
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._tracing.origin import Origin, origin_of


class EndlessLoopError(Exception):
    pass


@dataclasses.dataclass
class Replay:
    batch: int
    # visit(place, equation, outer origin, results) gives the results to go on with.
    visit: Callable[..., Sequence[Any]] = lambda place, equation, origin, results: results
    # prepare(equation, operands) gives the operands to use.
    prepare: Callable[..., Sequence[Any]] = lambda equation, operands: operands
    most_iterations: int | None = None

    def call(
        self,
        jaxpr: Any,
        arguments: Sequence[Any],
        origin: Origin,
        place: Place = (),
        step: Any = None,
    ) -> list[Any]:
        def apply(index: int, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
            own = (*place, step, index)
            return self.visit(own, equation, origin, self._run(equation, operands, origin, own))

        return jaxprs.interpret(jaxpr, arguments, apply)

    def _fixed(self, value: Any) -> Any:
        if jax.export.is_symbolic_dim(value):
            return sizes.at_batch(value, self.batch)
        return tuple(map(self._fixed, value)) if type(value) is tuple else value

    def _run(
        self, equation: JaxprEqn, operands: list[Any], outer: Origin, place: Place
    ) -> Sequence[Any]:
        name, params = (
            equation.primitive.name,
            {k: self._fixed(v) for k, v in equation.params.items()},
        )

        def call(jaxpr: Any, arguments: Sequence[Any], step: Any = None) -> list[Any]:
            return self.call(jaxpr, arguments, origin_of(equation, outer), place, step)

        if inner := jaxprs.callee(equation, operands):
            return call(*inner)
        if name == "dim_as_value":
            return [np.asarray(params["dim"], jaxprs.result_avals(equation)[0].dtype)]
        if name == "cond":
            chosen = int(operands[0])
            return call(params["branches"][chosen], operands[1:], chosen)
        if name == "while":
            return self._while(call, operands, params)
        if name == "scan":
            constants, carry, xs = jaxprs.scan_operands(operands, params)
            ys = [
                np.zeros(self._fixed(aval.shape), aval.dtype)
                for aval in jaxprs.result_avals(equation)[len(carry) :]
            ]
            for step in range(params["length"])[:: -1 if params["reverse"] else 1]:
                results = call(
                    params["jaxpr"], [*constants, *carry, *(np.asarray(x)[step] for x in xs)], step
                )
                carry = results[: len(carry)]
                for y, row in zip(ys, results[len(carry) :], strict=True):
                    y[step] = row
            return carry + ys
        return jaxprs.bind(equation, self.prepare(equation, operands), params)

    def _while(self, call: Callable[..., list[Any]], operands: list[Any], params: Any) -> list[Any]:
        for_test, for_body, carry = jaxprs.split(
            operands, params["cond_nconsts"], params["body_nconsts"]
        )
        for step in itertools.islice(itertools.count(), self.most_iterations):
            goes_on = np.asarray(call(params["cond_jaxpr"], for_test + carry, "test")[0])
            if not goes_on.any():
                return carry
            new = call(params["body_jaxpr"], for_body + carry, step)
            # Under vmap, an entry whose test has failed stays as it is.
            carry = (
                new
                if goes_on.all()
                else [
                    jnp.where(
                        np.expand_dims(goes_on, tuple(range(goes_on.ndim, np.ndim(x)))), x, old
                    )
                    for x, old in zip(new, carry, strict=True)
                ]
            )
        raise EndlessLoopError
