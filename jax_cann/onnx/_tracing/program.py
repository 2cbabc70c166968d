"""The user's function as a function of the model's inputs, and its jaxpr."""

import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, InconclusiveDimensionOperation

from jax_cann._analysis.arguments import arrays_in, as_pytree, split_arrays
from jax_cann._core import jaxprs
from jax_cann.onnx._tracing import training
from jax_cann.onnx._tracing.origin import Origin, Refusal, line_of, origin_of


def _is_flax(value: Any, module: str, name: str) -> bool:
    """Without importing Flax: whoever has one of its objects has done that."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _dotted(path: Sequence[Any]) -> str:
    """A leaf's place in its model, such as layers.0.kernel."""
    keys = (jax.tree_util.keystr((key,), simple=True) for key in path)
    return ".".join(itertools.dropwhile(str.isdigit, keys)).removesuffix(".value")


class Program:
    def __init__(self, fn: Callable[..., Any], args: Sequence[Any]) -> None:
        self._fn = as_pytree(fn)
        self._with_inputs, self.examples = split_arrays(
            args, is_leaf=lambda leaf: _is_flax(leaf, "flax.nnx", "Module")
        )
        self.name = str(getattr(fn, "__name__", None) or type(fn).__name__)
        # By the id of each array that fn and args hold.
        self.weight_names = {
            id(leaf): _dotted(path) for path, leaf in jax.tree.leaves_with_path((self._fn, args))
        }

    def __call__(self, *inputs: Any) -> list[jax.Array]:
        return self._call(inputs)[0]

    def _call(self, inputs: Sequence[Any]) -> tuple[list[jax.Array], list[tuple[Any, Any]]]:
        """The results, and each array of the model's state that the call replaced, old and new."""
        # A copy, so that the user's model keeps its state.
        state = jax.tree.map(lambda leaf: leaf, (self._fn, self._with_inputs(inputs)))
        before = dict(jax.tree.leaves_with_path(state))
        results = arrays_in(state[0](*state[1]))
        return results, [
            (before[path], new)
            for path, new in jax.tree.leaves_with_path(state)
            if isinstance(new, jax.core.Tracer) and before.get(path, new) is not new
            # Not the keys and counters of its random streams, which evaluation steps too.
            if jax.dtypes.issubdtype(new.dtype, np.inexact)
        ]

    def specs(self, dynamic_batch: bool) -> list[jax.ShapeDtypeStruct]:
        shapes = [tuple(example.shape) for example in self.examples]
        if not all(isinstance(size, int) for shape in shapes for size in shape):
            raise ValueError(
                "args have symbolic sizes: give fixed ones, and dynamic_batch=True for a first"
                " axis of any size"
            )
        if dynamic_batch:
            if not shapes or not shapes[0]:
                raise ValueError("dynamic_batch needs a first array in args that has a batch axis")
            batch = jax.export.symbolic_shape("batch")
            shapes = [(*batch, *s[1:]) if s[:1] == shapes[0][:1] else s for s in shapes]
        dtypes = [
            jax.dtypes.canonicalize_dtype(_in_native_order(x.dtype), allow_extended_dtype=True)
            for x in self.examples
        ]
        return list(map(jax.ShapeDtypeStruct, shapes, dtypes))

    def trace(self, dynamic_batch: bool, origin: Origin) -> ClosedJaxpr:
        """Only what the results need, so not the keys that a model draws even for evaluation."""
        specs = self.specs(dynamic_batch)
        old_state: list[Any] = []

        def with_new_state(*inputs: jax.Array) -> list[jax.Array]:
            results, changes = self._call(inputs)
            old_state.extend(old for old, _ in changes)
            return results + [new for _, new in changes]

        try:
            traced = jaxprs.trace(with_new_state, *specs)
        except Exception as error:
            self._explain(error, dynamic_batch, line_of(error, origin))
            raise
        count = len(traced.out_avals) - len(old_state)
        if count == 0:
            raise ValueError("fn returns no JAX array, so there is nothing to export")
        live = jaxprs.pruned(traced, [i < count for i in range(len(traced.out_avals))])
        training.refuse_training(live, origin)
        _refuse_lost_state(traced, live, dict(enumerate(old_state, count)), origin)
        return live

    def _explain(self, error: Exception, dynamic_batch: bool, line: str) -> None:
        """Raises a better error, where there is one."""
        if _is_flax(error, "flax.errors", "TraceContextError"):
            raise ValueError(
                "fn changes the state of a Flax model in its closure, as drawing a key or training"
                " mode does: call the model's eval(), and pass the model as fn or in args, so that"
                f" a copy of it is traced (at {line})"
            ) from error
        if not dynamic_batch:
            return
        if not isinstance(error, InconclusiveDimensionOperation):
            try:
                jax.eval_shape(lambda *inputs: self(*inputs), *self.specs(False))
            except Exception:  # Then the batch is not the cause.
                return
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"fn works only for a fixed batch size ({cause}): take that size from x.shape and"
            f" leave it to JAX, or export with dynamic_batch=False (at {line})"
        ) from error


def _in_native_order(dtype: Any) -> Any:
    return dtype.newbyteorder("=") if isinstance(dtype, np.dtype) and not dtype.isnative else dtype


def _reads(traced: ClosedJaxpr, array: Any) -> bool:
    """Other than to overwrite it, which `variable[...] = new` does with a scatter."""
    own = [
        var
        for var, const in zip(traced.jaxpr.constvars, traced.consts, strict=True)
        if const is array
    ]
    read = (atom for e in traced.jaxpr.eqns for atom in e.invars[e.primitive.name == "scatter" :])
    return any(atom is var for atom in read for var in own)


def _refuse_lost_state(
    traced: ClosedJaxpr, live: ClosedJaxpr, old_state: dict[int, Any], origin: Origin
) -> None:
    """A graph keeps nothing between calls, so it cannot stand for a model that learns from them."""
    places = range(len(traced.out_avals))
    if not old_state or not jaxprs.depends_on_inputs(traced, [i in old_state for i in places]):
        return
    for place, old in old_state.items():
        is_this = [i == place for i in places]
        if not jaxprs.depends_on_inputs(traced, is_this):
            continue
        update = jaxprs.pruned(traced, is_this)
        if _reads(update, old) or any(const is old for const in live.consts):
            refusal = Refusal(
                "a model that updates its state from its inputs, as in training mode,",
                f"{training.EVALUATE}. Pass a cache in as an argument, and return the new one",
            )
            if not update.jaxpr.eqns:  # it stores an input as it is
                raise ValueError(f"{refusal} (at {origin.site.file}:{origin.site.line})")
            last = update.jaxpr.eqns[-1]
            raise refusal.at(last, origin_of(last, origin))
