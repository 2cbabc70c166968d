"""Traces a jaxpr again without the dtypes that ONNX lacks.

A complex array becomes a pair of real ones. A PRNG key becomes None: no draw is left by now, but a
`while_loop` may still carry a model's keys.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, JaxprEqn

from jax_cann._core import jaxprs
from jax_cann.onnx._tracing import complex as complex_numbers
from jax_cann.onnx._tracing.origin import PRNG_KEY, Origin, Refusal, origin_of


def _is(aval: Any, kind: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(aval, "dtype", bool), kind)


def _is_key(aval: Any) -> bool:
    return _is(aval, jax.dtypes.prng_key)


def _needs_change(equation: JaxprEqn) -> bool:
    avals = (aval for each in jaxprs.with_nested(equation) for aval in jaxprs.avals(each))
    return any(_is(aval, np.complexfloating) or _is_key(aval) for aval in avals)


def _changed(x: Any, aval: Any) -> Any:
    """Only constants are still as they were."""
    if _is_key(aval):
        return None
    if isinstance(x, complex_numbers.Pair) or not _is(aval, np.complexfloating):
        return x
    array = np.asarray(x, aval.dtype)
    return complex_numbers.Pair(array.real, array.imag)


def _apply(equation: JaxprEqn, operands: list[Any], origin: Origin) -> Sequence[Any]:
    name, results = equation.primitive.name, jaxprs.result_avals(equation)
    if not _needs_change(equation):
        # A jit stays one, since its name may stand for a node.
        is_jit = name == "jit"
        return (
            equation.primitive.bind(*operands, **equation.params)
            if is_jit
            else jaxprs.bind(equation, operands)
        )
    run = functools.partial(_interpret, origin=origin)
    operands = list(map(_changed, operands, jaxprs.avals(equation)))
    if call := jaxprs.callee(equation, operands):
        return jax.jit(functools.partial(run, call[0]))(call[1])
    if name in jaxprs.CONTROL_FLOW:
        return jaxprs.control_flow(equation, operands, run)
    if all(map(_is_key, results)):
        return [None] * len(results)
    if any(map(_is_key, jaxprs.avals(equation))):
        raise PRNG_KEY()
    return complex_numbers.apply(equation, operands)


def _interpret(jaxpr: Any, arguments: Sequence[Any], origin: Origin) -> list[Any]:
    def apply(_: int, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        source, own = equation.source_info, origin_of(equation, origin)
        with source_info_util.user_context(source.traceback, name_stack=source.name_stack):
            try:
                return _apply(equation, operands, own)
            except Refusal as refusal:
                raise refusal.at(equation, own) from None

    avals = [atom.aval for atom in jaxprs.opened(jaxpr)[0].outvars]
    return list(map(_changed, jaxprs.interpret(jaxpr, arguments, apply), avals))


def with_plain_dtypes(traced: ClosedJaxpr, origin: Origin) -> ClosedJaxpr:
    """Its inputs and outputs must have them already."""
    if not any(map(_needs_change, traced.jaxpr.eqns)):
        return traced
    with jaxprs.default_promotion():
        return jaxprs.live(lambda *inputs: _interpret(traced, inputs, origin), *traced.in_avals)
