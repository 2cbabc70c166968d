"""Runs a JAX function with each step rounded as one of ATC's precision modes would round it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Literal

from jax_cann._analysis.arguments import split_arrays
from jax_cann._core import jaxprs
from jax_cann._core.operation import Operation
from jax_cann._core.select import cast
from jax_cann.targets import Target
from jax_cann.targets._routing import FORCE_FLOAT16
from jax_cann.targets._tables import Tables

_LOWERED = (np.dtype(np.float32), np.dtype(jnp.bfloat16))
# These compute nothing, and surround our operators, which round themselves as their routes say.
_VIEWS = frozenset(
    {"convert_element_type", "bitcast_convert_type", "optimization_barrier", "stop_gradient"}
    | {"reshape", "squeeze", "broadcast_in_dim", "copy", "copy_p", "device_put"}
    | {"reshard", "mesh_cast", "sharding_constraint"}
)
# The CANN operator that a primitive becomes. Others count as unmarked.
_OPERATORS = {
    "dot_general": "MatMulV2",
    "conv_general_dilated": "Conv2D",
    "div": "RealDiv",
    "max": "Maximum",
    "min": "Minimum",
    "logistic": "Sigmoid",
    "integer_pow": "Pow",
    "select_n": "SelectV2",
    "reduce_sum": "ReduceSum",
    "reduce_max": "ReduceMax",
} | {
    name.lower(): name for name in ("Add", "Sub", "Mul", "Pow", "Exp", "Log", "Sqrt", "Tanh", "Erf")
}

# What is known of a value: that the converter folds it, or that it comes in float16.
_CONSTANT, _HALF, _OTHER = "constant", "half", "other"


def _rounded(value: Any, aval: Any) -> Any:
    if not isinstance(aval, jax.core.ShapedArray) or aval.dtype not in _LOWERED:
        return value
    return cast(cast(jnp.asarray(value, aval.dtype), "float16"), aval.dtype)


class _Rounding:
    def __init__(self, chip: Target, precision_mode: str) -> None:
        self._tables, self._is_forced = Tables(chip), precision_mode == FORCE_FLOAT16

    def _is_lowered(self, name: str, kinds: Sequence[str]) -> bool:
        flag = self._is_forced or self._tables.may_reduce(_OPERATORS.get(name, ""))
        return _HALF in kinds if flag is None else flag

    def _step(self, equation: JaxprEqn, operands: list[Any], kinds: list[str]) -> tuple[Any, Any]:
        name, count = equation.primitive.name, len(equation.outvars)
        if name == "shard_map":
            return jaxprs.on_shards(equation, operands, self._results), [_OTHER] * count
        if name == "pvary":  # `bind` drops it, as the export drops the mesh
            return [lax.pcast(operands[0], equation.params["axes"], to="varying")], kinds
        if call := jaxprs.callee(equation, list(zip(operands, kinds, strict=True))):
            return self.run(call[0], [value for value, _ in call[1]], [kind for _, kind in call[1]])
        if all(kind == _CONSTANT for kind in kinds):
            return jaxprs.bind(equation, operands), [_CONSTANT] * count
        if name in jaxprs.CONTROL_FLOW:
            return jaxprs.control_flow(equation, operands, self._results), [_OTHER] * count
        is_ours = equation.primitive in Operation.by_primitive
        if is_ours or name in _VIEWS or not self._is_lowered(name, kinds):
            is_half = name in _VIEWS and _HALF in kinds
            is_half |= is_ours and equation.params["choice"].compute_dtype == "float16"
            return jaxprs.bind(equation, operands), [_HALF if is_half else _OTHER] * count
        results = jaxprs.bind(equation, list(map(_rounded, operands, jaxprs.avals(equation))))
        return list(map(_rounded, results, jaxprs.result_avals(equation))), [_HALF] * count

    def _results(self, jaxpr: Any, arguments: Sequence[Any]) -> Any:
        return self.run(jaxpr, arguments)[0]

    def run(self, jaxpr: Any, arguments: Sequence[Any], kinds: Any = None) -> tuple[Any, Any]:
        """The results, and the kind of each."""
        opened = jaxprs.opened(jaxpr)[0]
        known = dict(zip(opened.invars, kinds or [_OTHER] * len(arguments), strict=True))

        def kinds_of(atoms: Sequence[Any]) -> list[str]:
            return [_CONSTANT if isinstance(a, Literal) else known.get(a, _CONSTANT) for a in atoms]

        def apply(_: int, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
            with equation.ctx.manager:  # the mesh's axis types, among other settings
                results, own = self._step(equation, operands, kinds_of(equation.invars))
            known.update(zip(equation.outvars, own, strict=True))
            return results

        return jaxprs.interpret(jaxpr, arguments, apply), kinds_of(opened.outvars)


def in_float16(function: Callable[..., Any], chip: Target, mode: str) -> Callable[..., Any]:
    """`function` takes arrays, and may return any pytree."""

    def rounded(*arrays: Any) -> Any:
        rebuilders = []

        def flat(*values: jax.Array) -> list[jax.Array]:
            rebuild, results = split_arrays(function(*values))
            rebuilders.append(rebuild)
            return results

        try:
            traced, rounding = jaxprs.trace(flat, *arrays), _Rounding(chip, mode)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(
                f"under {mode}, compare traces fn to round each step, but fn reads its arrays'"
                " values in Python or NumPy: pass only the part that jax.jit can compile"
            ) from error
        return rebuilders[0](jax.jit(lambda *values: rounding.run(traced, values)[0])(*arrays))

    return rounded
