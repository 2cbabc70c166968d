"""Lets JAX itself compute whatever depends on no input."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Literal

from jax_cann._core import jaxprs
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Tensor

# Their rules need no compilation and no copy of the weights.
_VIEWS = ("broadcast_in_dim", "reshape", "transpose", "squeeze", "copy", "stop_gradient", "iota")


def _is_fixed(equation: JaxprEqn) -> bool:
    """Whether it has nothing to do with the symbolic batch."""
    return all(
        each.primitive.name != "dim_as_value"
        and all(sizes.is_fixed(getattr(aval, "shape", ())) for aval in jaxprs.avals(each))
        for each in jaxprs.with_nested(equation)
    )


def _variables(equation: JaxprEqn) -> list[Any]:
    return [atom for atom in equation.invars if not isinstance(atom, Literal)]


class Folder:
    def __init__(self) -> None:
        # An unrolled loop folds the same equations in each iteration.
        self._compiled: dict[tuple[JaxprEqn, ...], Callable[..., Any]] = {}

    @staticmethod
    def is_view(equation: JaxprEqn) -> bool:
        if equation.primitive.name == "convert_element_type":
            old, new = (aval.dtype for aval in jaxprs.avals(equation))
            return old == new or new == np.float32
        return equation.primitive.name in _VIEWS

    def takes(self, equation: JaxprEqn, operands: Sequence[Tensor]) -> bool:
        is_known = all(x.is_constant for x in operands) and not equation.effects
        return is_known and not self.is_view(equation) and _is_fixed(equation)

    def fold(
        self, jaxpr: Any, start: int, values: dict[Any, Tensor], done: Collection[JaxprEqn]
    ) -> set[JaxprEqn]:
        """Computes all that it can from `start` on into `values`, and returns those equations.

        They run as one program. That is quicker, and rounds as the whole model does under `jit`.
        """
        rest = [equation for equation in jaxpr.eqns[start:] if equation not in done]
        chosen = self._choose(rest, {var for var, value in values.items() if value.is_constant})
        folded = set(chosen)
        made = [var for equation in chosen for var in equation.outvars]
        read = [var for equation in chosen for var in _variables(equation)]
        inputs = [var for var in dict.fromkeys(read) if var in values]
        needed = {var for e in rest if e not in folded for var in _variables(e)}
        needed.update(atom for atom in jaxpr.outvars if not isinstance(atom, Literal))
        outputs = [var for var in made if var in needed]

        def compute(*arrays: jax.Array) -> list[jax.Array]:
            known = dict(zip(inputs, arrays, strict=True))
            for equation in chosen:
                results = jaxprs.bind(equation, [jaxprs.read(known, a) for a in equation.invars])
                known.update(zip(equation.outvars, results, strict=True))
            return [known[var] for var in outputs]

        compiled = self._compiled.setdefault(chosen, jax.jit(compute))
        arrays = compiled(*(values[var].numpy() for var in inputs))
        names = {var: values[var].name for var in inputs}
        for equation in chosen:
            name = next(filter(None, map(names.get, _variables(equation))), "")
            names.update(dict.fromkeys(equation.outvars, name))
        for var, array in zip(outputs, arrays, strict=True):
            values[var] = Tensor.constant(array, name=names[var])
        return folded

    def _choose(self, equations: Sequence[JaxprEqn], known: set[Any]) -> tuple[JaxprEqn, ...]:
        possible = []
        for equation in equations:
            if (
                known.issuperset(_variables(equation))
                and not equation.effects
                and _is_fixed(equation)
            ):
                possible.append(equation)
                known.update(equation.outvars)
        chosen = []
        read: set[Any] = set()
        for equation in reversed(possible):
            if not self.is_view(equation) or not read.isdisjoint(equation.outvars):
                chosen.append(equation)
                read.update(_variables(equation))
        return tuple(reversed(chosen))
