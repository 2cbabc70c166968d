"""Walks a jaxpr, and hands each equation to its rule."""

import contextlib
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import InconclusiveDimensionOperation, JaxprEqn, Literal

from jax_cann._core import jaxprs
from jax_cann.onnx._fold import Folder
from jax_cann.onnx._graph.arrays import Arrays
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._tracing.origin import (
    DYNAMIC_BATCH,
    PRNG_KEY,
    SEVERAL_DEVICES,
    Origin,
    Refusal,
    origin_of,
)

# rule(graph, *operands, **params), by the name of its primitive. It returns one tensor or a list.
RULES: dict[str, Callable[..., Any]] = {}
# These parameters say how or where to compute, and not what.
_HINTS = frozenset(
    {"accuracy", "precision", "weak_type", "sharding", "out_sharding", "unroll"}
    | {"indices_are_sorted", "unique_indices", "is_stable"}
)
_DTYPES = frozenset(
    map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
)
# An equation's place in the program: its index and those of the calls and iterations around it.
Place = tuple[Any, ...]


def rule(*primitives: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a rule. It gets the parameters that it names, and any other one is refused."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def in_jax(*primitives: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a JAX function of simpler primitives as a rule."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def inlined(graph: "Graph", *operands: Tensor, **params: Any) -> list[Tensor]:
            return graph.inline(functools.partial(function, **params), *operands)

        rule(*primitives)(inlined)
        return function

    return register


@functools.cache
def _keywords(function: Callable[..., Any]) -> frozenset[str] | None:
    """None for a rule that takes them all."""
    parameters = inspect.signature(function).parameters.values()
    if any(p.kind == p.VAR_KEYWORD for p in parameters):
        return None
    return frozenset(p.name for p in parameters if p.kind == p.KEYWORD_ONLY)


def _params_for(function: Callable[..., Any], params: Mapping[str, Any]) -> Mapping[str, Any]:
    known = _keywords(function)
    if known is None:
        return params
    for name, value in params.items():
        if name not in known and name not in _HINTS and value is not None:
            raise Refusal(
                f"the option {name}={value!r}", "leave it out, which may change the result"
            )
    return {name: value for name, value in params.items() if name in known}


def check_dtype(dtype: Any) -> None:
    if dtype in _DTYPES:
        return
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        raise PRNG_KEY()
    if jax.dtypes.issubdtype(dtype, np.complexfloating):
        raise Refusal(
            "a complex input or output", "pass its real and imaginary parts as two arrays"
        )
    wanted = "int8 or int32" if jax.dtypes.issubdtype(dtype, np.integer) else "float32 or float16"
    raise Refusal(str(dtype), f"cast the inputs and weights to {wanted}, which may round them")


def _word(text: str) -> str:
    """ATC's options and files give a meaning to colons, semicolons and spaces."""
    return re.sub(r"[^A-Za-z0-9_.]+", "_", text).strip("_")


class Graph(Arrays):
    wanted: list[Any]  # the avals of the results of the equation being converted

    def __init__(self, opset: int, origin: Origin, weight_names: Mapping[int, str]) -> None:
        super().__init__(opset)
        self.origin = origin
        self.place: Place | None = ()
        # Of the user's equations, for verification.
        self.results: dict[Place, Sequence[Tensor | None]] = {}
        self.is_in_rule = False
        # Whether the inputs decide when one of the user's loops ends.
        self.has_open_loop = False
        self._weight_names = weight_names
        self._folder = Folder()
        self._origins: dict[tuple[JaxprEqn, Origin], Origin] = {}

    def call(self, jaxpr: Any, arguments: Sequence[Tensor], step: Any = None) -> list[Tensor]:
        """Converts a jaxpr in place. `step` tells the calls of one equation apart."""
        jaxpr, consts = jaxprs.opened(jaxpr)
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        values.update(
            (v, self._weight(c, v.aval)) for v, c in zip(jaxpr.constvars, consts, strict=True)
        )

        def read(atom: Any) -> Tensor:
            dtype = atom.aval.dtype
            return Tensor.constant(atom.val, dtype) if isinstance(atom, Literal) else values[atom]

        outer = self.place, self.origin, self.scope, self.site
        folded: set[JaxprEqn] = set()
        for index, equation in enumerate(jaxpr.eqns):
            self.place = None if outer[0] is None else (*outer[0], step, index)
            if equation not in folded:
                operands = [read(atom) for atom in equation.invars]
                if self._folder.takes(equation, operands):
                    folded |= self._folder.fold(jaxpr, index, values, folded)
                else:
                    results = self._convert(equation, operands, outer[1])
                    values.update(zip(equation.outvars, results, strict=True))
            if self.place is not None:
                self.results[self.place] = [values.get(var) for var in equation.outvars]
        self.place, self.origin, self.scope, self.site = outer
        return [read(atom) for atom in jaxpr.outvars]

    def inline(self, function: Callable[..., Any], *operands: Tensor) -> list[Tensor]:
        """Converts a JAX function of ours, on behalf of the current equation."""
        specs = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands]
        # A rule may have widened to int64 where the user has no x64.
        is_wide = any(x.dtype.itemsize == 8 for x in operands)
        with jaxprs.default_promotion(), jax.enable_x64(is_wide):
            traced = jaxprs.live(function, *specs)
        was_in_rule, self.is_in_rule = self.is_in_rule, True
        with self.unseen(), jax.enable_x64(is_wide):
            results = self.call(traced, operands)
        self.is_in_rule = was_in_rule
        return results

    def subgraph(self, types: Any, body: Any) -> Any:
        with self.unseen():
            return super().subgraph(types, body)

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        """Verification does not look at what is converted within."""
        place, self.place = self.place, None
        yield
        self.place = place

    def expect_below(self, index: Tensor, limit: Any) -> None:
        """Notes what these integers count or index, so that verification can draw likely ones."""
        if not isinstance(index.data, np.ndarray):
            index.data.meta.setdefault("limits", []).append(limit)

    def _weight(self, array: Any, aval: Any) -> Tensor:
        return Tensor.constant(array, aval.dtype, _word(self._weight_names.get(id(array), "")))

    def _convert(
        self, equation: JaxprEqn, operands: list[Tensor], outer: Origin
    ) -> Sequence[Tensor]:
        if self.is_in_rule:
            return self._apply(equation, operands)
        if (equation, outer) not in self._origins:
            self._origins[equation, outer] = origin_of(equation, outer)
        self.origin = origin = self._origins[equation, outer]
        layers = origin.scopes or [x.name.rpartition(".")[0] for x in operands if x.name][:1]
        words = map(_word, (*layers, f"{Path(origin.site.file).name}_{origin.site.line}"))
        self.scope, self.site = "/".join(filter(None, words)), origin.site
        try:
            return self._apply(equation, operands)
        except Refusal as refusal:
            raise refusal.at(equation, origin) from None
        except InconclusiveDimensionOperation as error:
            raise DYNAMIC_BATCH().at(equation, origin) from error

    def _apply(self, equation: JaxprEqn, operands: list[Tensor]) -> Sequence[Tensor]:
        name, wanted = equation.primitive.name, jaxprs.result_avals(equation)
        if name in jaxprs.DEBUGGING:
            return []
        if name not in RULES and (call := jaxprs.callee(equation, operands)):
            return self.call(*call)
        if name not in RULES:
            raise _unknown(name)
        # Weights of any dtype may be rearranged and cast, since that writes no node.
        is_free = self._folder.is_view(equation) and all(x.is_constant for x in operands)
        if name != "jit" and not is_free:
            for typed in (*operands, *wanted):
                check_dtype(typed.dtype)
        if wanted and all(0 in aval.shape for aval in wanted):
            return [self.full(0, aval.dtype, aval.shape) for aval in wanted]
        self.wanted = wanted
        results = RULES[name](self, *operands, **_params_for(RULES[name], equation.params))
        results = [results] if isinstance(results, Tensor) else results
        for result, aval in zip(results, wanted, strict=True):
            if (result.shape, result.dtype) != (aval.shape, aval.dtype):
                raise Refusal(
                    f"this call, for which our rule gives {result.dtype}{list(result.shape)} and"
                    f" JAX {aval.str_short()},",
                    "write it another way, and please report this fault of jax-cann's",
                )
        return [_with_shape(*pair) for pair in zip(results, wanted, strict=True)]


def _with_shape(result: Tensor, aval: Any) -> Tensor:
    """JAX's sizes are plain integers, where a rule's may be NumPy's."""
    return dataclasses.replace(result, shape=aval.shape)


def _unknown(name: str) -> Refusal:
    if name.endswith("_callback") or name in ("ffi_call", "pallas_call"):
        return Refusal("code outside JAX's own operations", "write it with jax.numpy or jax.lax")
    if name in ("shard_map", "xla_pmap", "psum_invariant", "all_gather", "axis_index"):
        return SEVERAL_DEVICES()
    return Refusal(
        f"{name}, for which jax-cann has no rule,",
        "write it with other operations, or compute it outside fn and pass the result in",
    )
