"""Arithmetic, comparisons and casts."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann.onnx._convert import Graph, in_jax, rule
from jax_cann.onnx._graph.tensor import Tensor

_NAMED_ALIKE = """abs floor ceil sqrt exp log erf add sub max min
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"""
_SAME = {
    **{name: name.capitalize() for name in _NAMED_ALIKE.split()},
    "add_any": "Add",
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
for _primitive, _op in _SAME.items():
    rule(_primitive)(lambda graph, *operands, _op=_op: graph.map(_op, *operands))


@rule("mul")
def _mul(graph: Graph, x: Tensor, y: Tensor, *, out_dtype: Any = None) -> Tensor:
    return graph.map("Mul", *(convert(graph, z, new_dtype=out_dtype or z.dtype) for z in (x, y)))


@rule("neg")
def _neg(graph: Graph, x: Tensor) -> Tensor:
    return graph.map("Sub", 0, x) if x.dtype.kind == "u" else graph.map("Neg", x)


@rule("sign")
def _sign(graph: Graph, x: Tensor) -> Tensor:
    # In float16, onnxruntime's loses NaN.
    wide = graph.cast(x, np.float32) if x.dtype == np.float16 else x
    return graph.cast(graph.map("Sign", wide), x.dtype)


@rule("ne")
def _ne(graph: Graph, x: Tensor, y: Tensor) -> Tensor:
    return graph.map("Not", graph.map("Equal", x, y))


@rule("square")
def _square(graph: Graph, x: Tensor) -> Tensor:
    return graph.map("Mul", x, x)


@rule("rsqrt")
def _rsqrt(graph: Graph, x: Tensor) -> Tensor:
    return graph.map("Reciprocal", graph.map("Sqrt", x))


@rule("exp2")
def _exp2(graph: Graph, x: Tensor) -> Tensor:
    return graph.map("Pow", 2, x)


@rule("pow")
def _pow(graph: Graph, x: Tensor, y: Tensor) -> Tensor:
    return graph.map("Pow", x, graph.cast(y, x.dtype))


@rule("integer_pow")
def _integer_pow(graph: Graph, x: Tensor, *, y: int) -> Tensor:
    if y < 0:
        return graph.map("Reciprocal", _integer_pow(graph, x, y=-y))
    if y < 2:
        return x if y else graph.full(1, x.dtype, x.shape)
    square = _square(graph, _integer_pow(graph, x, y=y // 2))
    return graph.map("Mul", square, x) if y % 2 else square


@rule("div")
def _div(graph: Graph, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "f":
        return graph.map("Div", x, y)
    # A runtime traps on a divisor of 0, and of -1 under the lowest integer. XLA gives -1 and -x.
    traps = [(0, lambda: graph.cast(graph.full(-1, np.int8), x.dtype))]
    if x.dtype.kind == "i":
        traps.append((-1, lambda: graph.map("Neg", x)))
    cases = [(graph.map("Equal", y, divisor), result) for divisor, result in traps]
    cases = [(is_hit, result) for is_hit, result in cases if is_hit.scalar is not False]
    for is_hit, _ in cases:
        y = graph.map("Where", is_hit, 1, y)
    quotient = graph.map("Div", x, y)
    for is_hit, result in cases:
        quotient = graph.map("Where", is_hit, result(), quotient)
    return quotient


@rule("rem")
def _rem(graph: Graph, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "f":
        return graph.map("Mod", x, y, fmod=1)
    # Mod with fmod=1 takes integers through a float in onnxruntime.
    return graph.map("Sub", x, graph.map("Mul", _div(graph, x, y), y))


@rule("clamp")
def _clamp(graph: Graph, low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    return graph.map("Min", graph.map("Max", x, low), high)


@rule("select_n")
def _select_n(graph: Graph, which: Tensor, *cases: Tensor) -> Tensor:
    if which.dtype == bool:
        return graph.map("Where", which, cases[-1], cases[0])
    result = cases[-1]
    for index in reversed(range(len(cases) - 1)):
        result = graph.map("Where", graph.map("Less", which, index + 1), cases[index], result)
    return result


@rule("is_finite")
def _is_finite(graph: Graph, x: Tensor) -> Tensor:
    return graph.map("Less", graph.map("Abs", x), np.inf)


@rule("round")
def _round(graph: Graph, x: Tensor, *, rounding_method: Any) -> Tensor:
    even = graph.map("Round", x)
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return even
    (away,) = graph.inline(
        lambda x, even: jnp.where(abs(x - even) == 0.5, x + 0.5 * jnp.sign(x), even), x, even
    )
    return away


@rule("convert_element_type")
def convert(graph: Graph, x: Tensor, *, new_dtype: Any) -> Tensor:
    if x.dtype.kind != "f" or np.dtype(new_dtype).kind not in "iu":
        return graph.cast(x, new_dtype)
    # XLA saturates, and makes NaN 0.
    limits, wide = np.iinfo(new_dtype), np.promote_types(x.dtype, np.float32)
    x, highest = graph.cast(x, wide), wide.type(limits.max)
    is_rounded_up = int(highest) > limits.max
    inside = graph.map(
        "Max", graph.map("Where", graph.map("IsNaN", x, dtype=bool), 0, x), limits.min
    )
    inside = graph.map(
        "Min", inside, np.nextafter(highest, wide.type(0)) if is_rounded_up else highest
    )
    result = graph.cast(inside, new_dtype)
    if not is_rounded_up:
        return result
    return graph.map("Where", graph.map("GreaterOrEqual", x, highest), limits.max, result)


@in_jax("lt_to")
def _precedes(x: jax.Array, y: jax.Array) -> jax.Array:
    """In the order of `sort`, where NaN is last."""
    return (x < y) | (jnp.isnan(y) & ~jnp.isnan(x))


in_jax("le_to")(lambda x, y: ~_precedes(y, x))
in_jax("eq_to")(lambda x, y: (x == y) | (jnp.isnan(x) & jnp.isnan(y)))
in_jax("fma", "fmuladd")(lambda x, y, z: x * y + z)
in_jax("one_minus_square")(lambda x: (1 + x) * (1 - x))
in_jax("log2")(lambda x: jnp.log(x) * (1 / np.log(2).item()))
in_jax("cbrt")(lambda x: jnp.sign(x) * abs(x) ** (1 / 3))
# Unlike exp(x) - 1, this keeps its digits near 0.
in_jax("expm1")(lambda x: jnp.tanh(0.5 * x) * (jnp.exp(x) + 1))


@in_jax("polynomial")
def _polynomial(x: jax.Array, *coefficients: jax.Array) -> jax.Array:
    return functools.reduce(lambda total, next_: total * x + next_, reversed(coefficients))


@in_jax("log1p")
def _log1p(x: jax.Array) -> jax.Array:
    # The last term is what rounding 1 + x lost.
    rounded = 1 + x
    return jnp.log(rounded) + jnp.where(abs(x) < 0.5, (x - (rounded - 1)) / rounded, 0)


def is_negative(x: jax.Array) -> jax.Array:
    """True for -0 too."""
    return (x < 0) | (1 / x < 0)


@in_jax("atan2")
def _atan2(y: jax.Array, x: jax.Array) -> jax.Array:
    is_level = abs(y) == abs(x)  # also at the origin and where both are infinite
    angle = jnp.arctan(jnp.where(is_level, jnp.sign(abs(y)), abs(y / x)))
    angle = jnp.where(is_negative(x), np.pi - angle, angle)
    return jnp.where(is_negative(y), -angle, angle)


@in_jax("sinpi")
def sinpi(x: jax.Array) -> jax.Array:
    whole = jnp.round(x)
    return jnp.sin(np.pi * (x - whole)) * (1 - 2 * abs(jnp.fmod(whole, 2)))


@in_jax("cospi")
def cospi(x: jax.Array) -> jax.Array:
    return sinpi(0.5 - abs(jnp.fmod(x, 2)))
