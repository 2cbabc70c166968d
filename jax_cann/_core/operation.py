"""A JAX primitive, with its implementations by platform, and its batching and sharding rules."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jax_cann._base.checks import FLOATS, HALF_AND_SINGLE, name_of
from jax_cann._core import sharding
from jax_cann._core.implementations import CustomCall, Implementation, PureJax, Use
from jax_cann._core.rounding import rounded_to
from jax_cann._core.select import Choice
from jax_cann._core.signature import Shape, Signature, broadcast


def accumulator_dtype(*dtypes: Any) -> np.dtype:
    """Half types are computed in float32. Several dtypes must all be floating, or all the same."""
    return max(
        (np.dtype(np.float32 if d in HALF_AND_SINGLE else d) for d in dtypes),
        key=lambda d: d.itemsize,
    )


def call_dtype(*dtypes: Any) -> str:
    """What routing calls the dtype of these inputs: the floats' own, or a wider one for a mix."""
    floats = {jax.dtypes.canonicalize_dtype(dtype) for dtype in dtypes if dtype in FLOATS}
    return name_of(floats.pop() if len(floats) == 1 else accumulator_dtype(*floats))


def widen(*arrays: jax.Array) -> list[jax.Array]:
    dtype = accumulator_dtype(*(array.dtype for array in arrays))
    return [array.astype(dtype) for array in arrays]


class Operation:
    """The parameters of every primitive are these:

    spec: the operator's own static arguments, hashable.
    choice: how the call runs.
    dtype: that of the first result.
    summed: batch axes over which the result is added up, to size 1.

    `portable(*operands, spec=, shape=)` gets the first result's shape and returns the results.
    It leaves the first in the type that it computed in, and it is rounded here, once.
    It alone is differentiated.

    `implementations` lists what each platform has beside `portable`, best first. A call gets the
    first that can take it. All must handle `summed` if `can_sum`.

    `folded(operands, axes, **params)` may do a mapped call with no further batch axis. It returns
    the results and their mapped axes, or None.
    """

    by_primitive: ClassVar[dict[Primitive, "Operation"]] = {}

    def __init__(
        self,
        name: str,
        *,
        signature: Callable[[Any], Signature],
        portable: Callable[..., Sequence[jax.Array]],
        implementations: Mapping[str, Sequence[Implementation]] | None = None,
        can_sum: bool = False,
        folded: Callable[..., Any] = lambda *_, **__: None,
    ) -> None:
        self.name = name
        self.signature = signature
        self.portable = portable
        self.implementations = dict(implementations or {})
        self.can_sum = can_sum
        self.folded = folded
        self.primitive = primitive = Primitive(f"cann_{name}")
        primitive.multiple_results = True
        primitive.def_abstract_eval(self._abstract_eval)
        primitive.def_impl(self._run_eagerly)
        batching.primitive_batchers[primitive] = self._batch
        for platform in (None, *self.implementations):
            mlir.register_lowering(primitive, functools.partial(self._lower, platform), platform)
        self.by_primitive[primitive] = self
        self._compiled = jax.jit(
            primitive.bind, static_argnames=("spec", "choice", "dtype", "summed")
        )

    def __call__(
        self,
        *operands: jax.Array,
        spec: Any,
        choice: Choice,
        dtype: Any,
        summed: tuple[int, ...] = (),
    ) -> Sequence[jax.Array]:
        params = {"spec": spec, "choice": choice, "dtype": np.dtype(dtype), "summed": summed}

        def bind(*shards: jax.Array) -> Sequence[jax.Array]:
            return self.primitive.bind(*sharding.vary_alike(shards), **params)

        if sharding.is_explicitly_sharded(operands):
            return sharding.shard_by_shard(bind, self.signature(spec), summed, operands)
        return bind(*operands)

    def gradient_for(
        self, like: Any, *operands: jax.Array, spec: Any, choice: Choice, result: int = 0
    ) -> jax.Array:
        """A result in the dtype and batch shape of `like`, summed where that is shared."""
        batch = self.signature(spec).batch(operands)
        summed = tuple(axis for axis, size in enumerate(batch) if like.shape[axis] == 1 != size)
        call = functools.partial(self, *operands, spec=spec, choice=choice.for_gradient())
        if self.can_sum or not summed:
            gradient = call(dtype=like.dtype, summed=summed)[result]
        else:
            terms = call(dtype=accumulator_dtype(like.dtype))[result]
            gradient = terms.sum(summed, keepdims=True).astype(like.dtype)
        return jnp.broadcast_to(gradient, broadcast([like.shape, gradient.shape]))

    def in_pure_jax(
        self, *operands: jax.Array, spec: Any, dtype: Any, summed: tuple[int, ...], **_: Any
    ) -> list[jax.Array]:
        shape: Shape = self.signature(spec).result_shapes(operands, summed)[0]
        first, *others = self.portable(*operands, spec=spec, shape=shape)
        return [rounded_to(first, dtype), *others]

    def _abstract_eval(
        self, *avals: Any, spec: Any, dtype: Any, summed: tuple[int, ...], **_: Any
    ) -> list[jax.core.ShapedArray]:
        signature = self.signature(spec)
        shapes = signature.result_shapes(avals, summed)
        dtypes = [dtype if own is None else own for own in (None, *signature.other_dtypes)]
        return [sharding.local_aval(*pair, avals) for pair in zip(shapes, dtypes, strict=True)]

    def _run_eagerly(self, *operands: jax.Array, **params: Any) -> Sequence[jax.Array]:
        with jax.disable_jit(False):
            return self._compiled(*operands, **params)

    def _batch(
        self,
        operands: Sequence[jax.Array],
        axes: Sequence[int | None],
        *,
        summed: tuple[int, ...],
        **params: Any,
    ) -> tuple[Sequence[jax.Array], list[int]]:
        if shortcut := self.folded(operands, axes, **params):
            return shortcut
        leading = [
            jnp.expand_dims(operand, 0) if axis is None else jnp.moveaxis(operand, axis, 0)
            for operand, axis in zip(operands, axes, strict=True)
        ]
        results = self(*leading, summed=tuple(axis + 1 for axis in summed), **params)
        return results, [0] * len(results)

    def custom_call_for(self, platform: str | None, lowering: str) -> CustomCall | None:
        """None leaves the call to pure JAX."""
        calls = {
            name: [each for each in listed if isinstance(each, CustomCall)]
            for name, listed in self.implementations.items()
        }
        if lowering == "jax" or not any(calls.values()):
            return None
        reason: str | None = f"{self.name} has a kernel for {' and '.join(calls)} only"
        for call in calls.get(platform or "", []):
            if (reason := call.obstacle(lowering)) is None:
                return call
        if lowering == "native":
            raise ValueError(
                f"lowering='native' is unavailable on this platform: {reason}."
                " Use lowering='auto' or 'jax' for pure JAX"
            )
        return None

    def _lower(
        self, platform: str | None, context: mlir.LoweringRuleContext, *values: Any, **params: Any
    ) -> Any:
        spec = params["spec"]
        batch_rank = len(self.signature(spec).batch(context.avals_in))
        use = Use(
            context, values, spec, batch_rank, functools.partial(self.primitive.bind, **params)
        )
        if call := self.custom_call_for(platform, params["choice"].lowering):
            return call.lower(use)
        listed = (*self.implementations.get(platform or "", ()), PureJax(self.portable))
        return next(each for each in listed if isinstance(each, PureJax) and each.takes(use)).lower(
            use
        )
