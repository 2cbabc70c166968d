"""A JAX primitive with a pure-JAX and a native lowering, and its batching and sharding rules."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jax_cann._core import custom_call, sharding
from jax_cann._core.checks import HALF_AND_SINGLE
from jax_cann._core.select import Choice
from jax_cann._core.signature import Shape, Signature, broadcast


@dataclasses.dataclass(frozen=True)
class Native:
    """A handler in the extension. Its name and attributes are a stored format."""

    target: str | Callable[[Any], str]  # or a function of the spec
    attributes: Callable[[Any], Mapping[str, Any]] = lambda _: {}
    # Given the choice and the first result's shape, whether jax.export gets pure JAX instead.
    # Callers name the custom calls that they allow, so an export must never gain one.
    exports_pure_jax: Callable[[Choice, Shape], bool] = lambda *_: False


def accumulator_dtype(*dtypes: Any) -> np.dtype:
    """Half types are computed in float32. Several dtypes must all be floating, or all the same."""
    return max(
        (np.dtype(np.float32 if d in HALF_AND_SINGLE else d) for d in dtypes),
        key=lambda d: d.itemsize,
    )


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
    `portable_on_cpu` is the same function in a form that suits XLA's CPU backend. It is never
    differentiated.
    Both lowerings must handle `summed` if `can_sum`.
    """

    def __init__(
        self,
        name: str,
        *,
        signature: Callable[[Any], Signature],
        portable: Callable[..., Sequence[jax.Array]],
        portable_on_cpu: Callable[..., Sequence[jax.Array]] | None = None,
        native: Native | None = None,
        can_sum: bool = False,
    ) -> None:
        self.name = name
        self.signature = signature
        self.portable = portable
        self.portable_on_cpu = portable_on_cpu or portable
        self.native = native
        self.can_sum = can_sum
        self.primitive = primitive = Primitive(f"cann_{name}")
        primitive.multiple_results = True
        primitive.def_abstract_eval(self._abstract_eval)
        primitive.def_impl(self._run_eagerly)
        batching.primitive_batchers[primitive] = self._batch
        mlir.register_lowering(primitive, functools.partial(self._lower, on_cpu=False))
        mlir.register_lowering(primitive, functools.partial(self._lower, on_cpu=True), "cpu")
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

    def gradient_for(self, like: Any, *operands: jax.Array, spec: Any, choice: Choice) -> jax.Array:
        """The result in the dtype and batch shape of `like`, summed where that is shared."""
        batch = self.signature(spec).batch(operands)
        summed = tuple(axis for axis, size in enumerate(batch) if like.shape[axis] == 1 != size)
        call = functools.partial(self, *operands, spec=spec, choice=choice.for_gradient())
        if self.can_sum or not summed:
            (gradient,) = call(dtype=like.dtype, summed=summed)
        else:
            (terms,) = call(dtype=accumulator_dtype(like.dtype))
            gradient = terms.sum(summed, keepdims=True).astype(like.dtype)
        return jnp.broadcast_to(gradient, broadcast([like.shape, gradient.shape]))

    def in_pure_jax(
        self,
        *operands: jax.Array,
        spec: Any,
        dtype: Any,
        summed: tuple[int, ...],
        on_cpu: bool = False,
        **_: Any,
    ) -> list[jax.Array]:
        shape: Shape = self.signature(spec).result_shapes(operands, summed)[0]
        portable = self.portable_on_cpu if on_cpu else self.portable
        first, *others = portable(*operands, spec=spec, shape=shape)
        return [first.astype(dtype), *others]

    def _abstract_eval(
        self, *avals: Any, spec: Any, dtype: Any, summed: tuple[int, ...], **_: Any
    ) -> list[jax.core.ShapedArray]:
        signature = self.signature(spec)
        shapes, dtypes = signature.result_shapes(avals, summed), (dtype, *signature.other_dtypes)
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
        leading = [
            jnp.expand_dims(operand, 0) if axis is None else jnp.moveaxis(operand, axis, 0)
            for operand, axis in zip(operands, axes, strict=True)
        ]
        results = self(*leading, summed=tuple(axis + 1 for axis in summed), **params)
        return results, [0] * len(results)

    def _lower(
        self, context: mlir.LoweringRuleContext, *values: Any, on_cpu: bool, **params: Any
    ) -> Any:
        lowering, spec = params["choice"].lowering, params["spec"]
        if self.native is not None and lowering == "native" and not on_cpu:
            raise ValueError(
                f"lowering='native' runs on the CPU only, and {self.name} is being compiled for"
                " another platform: use lowering='auto' or 'jax'"
            )
        result: Any = context.avals_out[0]
        is_export = context.is_forward_compat()
        if (
            is_export
            and self.native
            and self.native.exports_pure_jax(params["choice"], result.shape)
        ):
            lowering = "jax"
        if self.native is None or lowering == "jax" or not on_cpu:
            return mlir.lower_fun(self.in_pure_jax, multiple_results=True)(
                context, *values, on_cpu=on_cpu, **params
            )
        batch_rank = len(self.signature(spec).batch(context.avals_in))
        target = self.native.target(spec) if callable(self.native.target) else self.native.target
        return custom_call.lower(context, values, target, self.native.attributes(spec), batch_rank)
