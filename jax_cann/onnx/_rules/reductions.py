"""Reductions and running totals."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann._core import jaxprs
from jax_cann._core.signature import over_batch
from jax_cann.onnx._convert import Graph, in_jax, rule
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._tracing.origin import DYNAMIC_BATCH, SEVERAL_DEVICES, Refusal

Combine = Callable[[Sequence[jax.Array], Sequence[jax.Array]], Sequence[jax.Array]]


def comparable(graph: Graph, x: Tensor) -> Tensor:
    """In a dtype that every node takes, and in the same order."""
    if x.dtype == np.uint64:
        raise Refusal("ordering uint64", "cast it to int64, which keeps the values below 2^63")
    return graph.widened(x)


def extreme(dtype: Any, is_lowest: bool) -> Any:
    if np.dtype(dtype).kind == "b":
        return not is_lowest
    if np.dtype(dtype).kind == "f":
        return -np.inf if is_lowest else np.inf
    return np.iinfo(dtype).min if is_lowest else np.iinfo(dtype).max


def _reduce(op: str, graph: Graph, x: Tensor, *, axes: Sequence[int]) -> Tensor:
    is_extreme = op in ("ReduceMax", "ReduceMin")
    if x.is_empty:
        start = extreme(x.dtype, op == "ReduceMax") if is_extreme else int(op == "ReduceProd")
        return graph.full(start, x.dtype, graph.wanted[0].shape)
    if op == "ReduceProd" and x.dtype.kind != "f" and sizes.is_fixed(x.shape[a] for a in axes):
        # onnxruntime's node saturates, where a product of integers soon wraps around.
        return graph.inline(
            lambda x: _in_halves(lambda a, b: [lax.mul(*a, *b)], [x], [1], axes), x
        )[0]
    wide = comparable(graph, x) if is_extreme else graph.widened(x)
    return graph.cast(graph.reduce(op, wide, axes), x.dtype)


for _name in ("sum", "prod", "max", "min"):
    rule(f"reduce_{_name}")(functools.partial(_reduce, f"Reduce{_name.capitalize()}"))


def _collective(op: str, graph: Graph, x: Tensor, *, axes: Sequence[Any]) -> Tensor:
    """`vmap` turns the name of its own axis into a position."""
    if not all(isinstance(axis, int) for axis in axes):
        raise SEVERAL_DEVICES()
    return _reduce(op, graph, x, axes=axes)


for _name in ("sum", "max", "min"):
    rule(f"p{_name}")(functools.partial(_collective, f"Reduce{_name.capitalize()}"))


def _reduce_logic(name: str, graph: Graph, x: Tensor, *, axes: Sequence[int]) -> Any:
    if x.dtype == bool and name != "xor":
        return _reduce("ReduceMin" if name == "and" else "ReduceMax", graph, x, axes=axes)
    if x.dtype == bool:
        return graph.inline(lambda x: x.sum(axes, np.int32) % 2 == 1, x)
    op, zero = getattr(lax, f"bitwise_{name}"), np.zeros((), x.dtype)
    start = ~zero if name == "and" else zero
    return graph.inline(lambda x: _in_halves(lambda a, b: [op(*a, *b)], [x], [start], axes), x)


for _name in ("and", "or", "xor"):
    rule(f"reduce_{_name}")(functools.partial(_reduce_logic, _name))


def elementwise(jaxpr: Any, consts: Sequence[Any] = ()) -> Combine:
    """A reducer of scalars as one of arrays."""

    def combine(first: Sequence[jax.Array], second: Sequence[jax.Array]) -> Sequence[jax.Array]:
        def of_scalars(*scalars: jax.Array) -> list[jax.Array]:
            return jaxprs.evaluate(jaxpr, [*consts, *scalars])

        arrays = jnp.broadcast_arrays(*first, *second)
        return over_batch(of_scalars, arrays[0].ndim, *arrays)

    return combine


def _in_halves(
    combine: Combine, operands: Sequence[jax.Array], starts: Sequence[Any], axes: Sequence[int]
) -> Sequence[jax.Array]:
    """Combines neighbours until one is left."""
    kept = [axis for axis in range(operands[0].ndim) if axis not in axes]
    count = math.prod(operands[0].shape[axis] for axis in axes)
    if not sizes.is_fixed([count]):
        raise DYNAMIC_BATCH()
    shape = [operands[0].shape[axis] for axis in kept]
    rows = [
        jnp.concatenate(
            [
                jnp.full((1, *shape), start, x.dtype),
                x.transpose(*axes, *kept).reshape(count, *shape),
            ]
        )
        for x, start in zip(operands, starts, strict=True)
    ]
    while (count := len(rows[0])) > 1:
        even = count - count % 2
        pairs = combine(*([lax.slice_in_dim(x, first, even, 2) for x in rows] for first in (0, 1)))
        rows = [jnp.concatenate([pair, x[even:]]) for pair, x in zip(pairs, rows, strict=True)]
    return [x[0] for x in rows]


@in_jax("reduce")
def _reduce_any_way(*arrays: jax.Array, jaxpr: Any, dimensions: Any, computation: Any) -> Any:
    count = len(arrays) // 2
    return _in_halves(elementwise(jaxpr), arrays[:count], arrays[count:], dimensions)


def _arg_extreme(
    op: str, graph: Graph, x: Tensor, *, axes: Sequence[int], index_dtype: Any
) -> Tensor:
    value, layout, (place,) = graph.along(comparable(graph, x), axes)
    stored = sizes.resized(value.meta["shape"], place, 1)
    index = graph.node(op, value, shape=stored, dtype=np.int64, axis=place, keepdims=1)
    return graph.cast(graph.view(index, layout, x.resized(axes[0], 1)).squeezed(axes), index_dtype)


rule("argmax")(functools.partial(_arg_extreme, "ArgMax"))
rule("argmin")(functools.partial(_arg_extreme, "ArgMin"))


@rule("cumsum")
def _cumsum(graph: Graph, x: Tensor, *, axis: int, reverse: bool) -> Tensor:
    value, layout, (place,) = graph.along(graph.widened(x), [axis])
    which = graph.initializer(np.array(place, np.int32))
    totals = graph.node("CumSum", value, which, shape=value.meta["shape"], reverse=int(reverse))
    return graph.cast(graph.view(totals, layout, x.shape), x.dtype)


def _running(op: Any, x: jax.Array, *, axis: int, reverse: bool) -> jax.Array:
    """Each step doubles the span that an element has seen."""
    x = jnp.moveaxis(jnp.flip(x, axis) if reverse else x, axis, 0)
    if sizes.is_fixed(x.shape[:1]):
        span = 1
        while span < len(x):
            x, span = jnp.concatenate([x[:span], op(x[:-span], x[span:])]), 2 * span
    else:
        _, rest = lax.scan(lambda total, row: (op(total, row),) * 2, x[0], jnp.roll(x, -1, 0))
        x = jnp.concatenate([x[:1], rest[:-1]])
    x = jnp.moveaxis(x, 0, axis)
    return jnp.flip(x, axis) if reverse else x


for _name, _op in {
    "prod": lax.mul,
    "max": lax.max,
    "min": lax.min,
    "logsumexp": jnp.logaddexp,
}.items():
    in_jax(f"cum{_name}")(functools.partial(_running, _op))
