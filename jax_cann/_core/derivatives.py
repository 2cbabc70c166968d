"""The jvp and transpose rules of an operation, from its gradient in each operand."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from jax_cann._core import sharding
from jax_cann._core.operation import Operation
from jax_cann._core.signature import Shape, Signature, broadcast, over_batch

# gradient(like, cotangent, *operands, spec=, choice=) returns an array like the aval `like`.
# It must not read an operand in which the operation is linear and that it is the gradient for.
Gradient = Callable[..., jax.Array]


@dataclasses.dataclass(frozen=True)
class _TangentSpec:
    """A tangent's operands are the operation's own, then a tangent for each index in `moving`."""

    of: Any
    moving: tuple[int, ...]


def zero_tangent(value: jax.Array) -> ad.Zero:
    return ad.Zero(jax.typeof(value).to_tangent_aval())


def transpose_of(
    linear: Callable[[jax.Array], jax.Array], shape: Shape, cotangent: jax.Array
) -> jax.Array:
    """Applies the transpose of a linear function of an array of `shape`, in cotangent's dtype.

    The cotangent's batch axes broadcast against those of the function's result.
    """

    def broadcast_like_cotangent(operand: jax.Array) -> jax.Array:
        result = linear(operand)
        return jnp.broadcast_to(result, broadcast([result.shape, cotangent.shape]))

    like = sharding.local_aval(shape, cotangent.dtype, [jax.typeof(cotangent)])
    whole = jnp.broadcast_to(cotangent, jax.eval_shape(broadcast_like_cotangent, like).shape)
    return jax.linear_transpose(broadcast_like_cotangent, like)(whole)[0]


def _pure_jax_tangent(
    function: Callable[..., Sequence[jax.Array]],
    operands: Sequence[jax.Array],
    moving: Sequence[int],
    tangents: Sequence[jax.Array],
) -> Sequence[jax.Array]:
    def of_moving(*values: jax.Array) -> Sequence[jax.Array]:
        replaced = dict(zip(moving, values, strict=True))
        return function(*(replaced.get(i, operand) for i, operand in enumerate(operands)))

    return jax.jvp(of_moving, [operands[i] for i in moving], list(tangents))[1]


def _define_jvp(
    operation: Operation,
    is_constant_in: Callable[[int, Any], bool],
    shortcut: Callable[..., Sequence[jax.Array] | None],
) -> None:
    def rule(operands: Sequence[Any], tangents: Sequence[Any], **params: Any) -> tuple[Any, Any]:
        results = operation(*operands, **params)
        moving = tuple(
            index
            for index, tangent in enumerate(tangents)
            if not isinstance(tangent, ad.Zero)
            and tangent.dtype != jax.dtypes.float0
            and not is_constant_in(index, params["spec"])
        )
        if not moving:
            return results, list(map(zero_tangent, results))
        given = [tangents[index] for index in moving]
        tangent = shortcut(operands, moving, given, **params)
        if tangent is None:
            function = functools.partial(operation.in_pure_jax, **params)
            tangent = _pure_jax_tangent(function, operands, moving, given)
        return results, tangent

    ad.primitive_jvps[operation.primitive] = rule


def _gradients(
    gradient_for: Callable[[int], jax.Array], cotangents: Sequence[Any], operands: Sequence[Any]
) -> list[Any]:
    is_zero = isinstance(cotangents[0], ad.Zero)
    return [
        gradient_for(index) if ad.is_undefined_primal(operand) and not is_zero else None
        for index, operand in enumerate(operands)
    ]


def _tangent_operation(operation: Operation, gradients: Mapping[int, Gradient]) -> Operation:
    """The whole tangent as one primitive. Its terms are added before they are rounded, and it
    transposes to the operation's own gradients, which keep nothing but the operands."""

    def signature(spec: _TangentSpec) -> Signature:
        own = operation.signature(spec.of)
        tangents = tuple(own.operands[index] for index in spec.moving)
        return dataclasses.replace(own, operands=own.operands + tangents)

    def portable(*arrays: jax.Array, spec: _TangentSpec, shape: Shape) -> list[jax.Array]:
        count = len(spec.moving)
        batch_rank = len(shape) - len(operation.signature(spec.of).results[0])
        function = functools.partial(operation.portable, spec=spec.of, shape=shape[batch_rank:])

        # Entry by entry, because under vmap a tangent and its operand may differ in batch shape.
        def of_entry(*entry: jax.Array) -> jax.Array:
            return _pure_jax_tangent(function, entry[:-count], spec.moving, entry[-count:])[0]

        return [over_batch(of_entry, batch_rank, *arrays)]

    def transpose(
        cotangents: Sequence[Any], *arrays: Any, spec: _TangentSpec, choice: Any, **_: Any
    ) -> list[Any]:
        operands = arrays[: -len(spec.moving)]

        def gradient_for(position: int) -> jax.Array:
            gradient = gradients[spec.moving[position - len(operands)]]
            like = arrays[position].aval
            return gradient(like, cotangents[0], *operands, spec=spec.of, choice=choice)

        return _gradients(gradient_for, cotangents, arrays)

    tangent = Operation(f"{operation.name}_tangent", signature=signature, portable=portable)
    _define_jvp(tangent, lambda *_: False, lambda *_, **__: None)
    ad.primitive_transposes[tangent.primitive] = transpose
    return tangent


def define(
    operation: Operation,
    *,
    gradients: Mapping[int, Gradient],
    linear: Collection[int],
    is_constant_in: Callable[[int, Any], bool] = lambda index, spec: False,
) -> None:
    """`linear` lists the operands in each of which the operation is linear. Derivatives in an
    operand that has no entry in `gradients` come from the pure-JAX lowering."""
    tangent = _tangent_operation(operation, gradients) if len(gradients) > 1 else None

    def shortcut(
        operands: Sequence[Any], moving: tuple[int, ...], given: Sequence[Any], **params: Any
    ) -> Sequence[jax.Array] | None:
        if len(moving) == 1 and moving[0] in linear:
            return operation(*operands[: moving[0]], *given, *operands[moving[0] + 1 :], **params)
        if tangent is not None and all(index in gradients for index in moving):
            params["spec"] = _TangentSpec(params["spec"], moving)
            return tangent(*operands, *given, **params)
        return None

    def transpose(
        cotangents: Sequence[Any], *operands: Any, spec: Any, choice: Any, **_: Any
    ) -> list[Any]:
        unknown = [i for i, operand in enumerate(operands) if ad.is_undefined_primal(operand)]
        if len(unknown) > 1 or unknown[0] not in linear:
            raise ValueError(
                f"{operation.name} is not linear in the arguments being transposed: use jax.vjp"
            )

        def gradient_for(index: int) -> jax.Array:
            like = operands[index].aval
            return gradients[index](like, cotangents[0], *operands, spec=spec, choice=choice)

        return _gradients(gradient_for, cotangents, operands)

    _define_jvp(operation, is_constant_in, shortcut)
    ad.primitive_transposes[operation.primitive] = transpose


def by_way_of(other: Operation) -> Gradient:
    """The gradient in the first operand, where `other` takes the cotangent in its place."""
    return lambda like, cotangent, _, *rest, **how: other.gradient_for(
        like, cotangent, *rest, **how
    )


def define_transposes(first: Operation, second: Operation) -> None:
    """For operations that are linear in their first operand, and each other's transpose."""
    define(first, gradients={0: by_way_of(second)}, linear=[0])
    define(second, gradients={0: by_way_of(first)}, linear=[0])
