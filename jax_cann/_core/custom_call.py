"""Emits an XLA custom call that XLA can split over automatic mesh axes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jax_cann._core.signature import Shape, broadcast

_custom_call_p = Primitive("jax_cann_custom_call")
_custom_call_p.multiple_results = True
_custom_call_p.def_abstract_eval(lambda *_, results, **__: results)


def _automatic_devices(context: mlir.LoweringRuleContext) -> int:
    """How many devices XLA may spread this call over."""
    axes = context.module_context.axis_context
    if isinstance(axes, mlir.ShardingContext):
        return int(axes.num_devices)
    return math.prod(size for name, size in axes.mesh.shape.items() if name not in axes.manual_axes)


def _sharding_rule(operands: Sequence[Shape], results: Sequence[Shape], batch_rank: int) -> str:
    """Shardy's rule for arrays that share their batch axes and keep the others whole."""
    sizes: dict[str, int] = {}

    def factor(size: int) -> str:
        letters = "ijklmnopqrstuvwxyz"
        number = len(sizes)
        name = letters[number] if number < len(letters) else f"z_{number - len(letters) + 1}"
        sizes[name] = size
        return name

    batch_factors = []
    for axis in range(batch_rank):
        fewest, *_, whole = sorted(shape[axis] for shape in (*operands, *results))
        major = factor(fewest)
        batch_factors.append(
            {fewest: major} | ({whole: major + factor(whole // fewest)} if whole > fewest else {})
        )
    shared = len(sizes)

    def mapping(shape: Shape) -> str:
        leading = [factors[size] for factors, size in zip(batch_factors, shape, strict=False)]
        return f"[{', '.join(leading + [factor(size) for size in shape[batch_rank:]])}]"

    arrows = f"({', '.join(map(mapping, operands))})->({', '.join(map(mapping, results))})"
    listed = ", ".join(f"{name}={size}" for name, size in sizes.items())
    whole_axes = ", ".join(list(sizes)[shared:])
    return f"#sdy.op_sharding_rule<{arrows} {{{listed}}} need_replication={{{whole_axes}}}, custom>"


def _emit(
    context: mlir.LoweringRuleContext,
    *values: Any,
    target: str,
    attributes: tuple[tuple[str, Any], ...],
    results: Sequence[Any],
    split_rank: int,
) -> Any:
    # XLA's batch partitioner needs both: the rule to propagate shardings, the count to apply them.
    extra = {"mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(split_rank)})}
    if split_rank:
        operands: Sequence[Any] = context.avals_in
        rule = _sharding_rule([a.shape for a in operands], [a.shape for a in results], split_rank)
        extra["sdy.sharding_rule"] = mlir.ir.Attribute.parse(rule)
    # A primitive's parameters must be hashable, so an array comes as a tuple.
    named = {k: np.array(v, np.int64) if isinstance(v, tuple) else v for k, v in attributes}
    return jax.ffi.ffi_lowering(target, extra_attributes=extra)(context, *values, **named)


mlir.register_lowering(_custom_call_p, _emit)


def lower(
    context: mlir.LoweringRuleContext,
    values: Sequence[Any],
    target: str,
    attributes: Mapping[str, Any],
    batch_rank: int,
) -> Any:
    """The lowering of a primitive whose operands and results are those of the handler `target`."""
    results: Sequence[Any] = context.avals_out
    operands: Sequence[Any] = context.avals_in
    params: dict[str, Any] = {"target": target, "attributes": tuple(attributes.items())}
    devices = _automatic_devices(context)
    sizes = [size for aval in (*operands, *results) for size in aval.shape]
    if devices == 1 or not all(isinstance(size, int) and size > 0 for size in sizes):
        return _emit(context, *values, **params, results=results, split_rank=0)

    # An axis of size 1 cannot be sharded. A shared array therefore gets one copy for each device,
    # and the handler lets each copy serve a run of entries.
    batch = broadcast([aval.shape[:batch_rank] for aval in operands])
    copies = [devices if size % devices == 0 else size for size in batch]

    def spread(shape: Shape) -> Shape:
        return (*map(max, shape, copies), *shape[batch_rank:])

    def partial_sums(aval: Any) -> Any:
        shape = spread(aval.shape)
        return aval if shape == aval.shape else aval.update(shape=shape, dtype=jnp.dtype("float32"))

    def add_up(parts: jax.Array, aval: Any) -> jax.Array:
        axes = [axis for axis in range(batch_rank) if parts.shape[axis] != aval.shape[axis]]
        return parts.sum(axes, keepdims=True).astype(aval.dtype) if axes else parts

    def spread_call(*arrays: jax.Array) -> list[jax.Array]:
        outputs = _custom_call_p.bind(
            *(jnp.broadcast_to(array, spread(array.shape)) for array in arrays),
            **params,
            results=tuple(map(partial_sums, results)),
            split_rank=batch_rank,
        )
        return list(map(add_up, outputs, results))

    return mlir.lower_fun(spread_call, multiple_results=True)(context, *values)
