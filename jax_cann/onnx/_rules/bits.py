"""Logic, shifts, and the bits of integers and floats."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann.onnx._convert import Graph, in_jax, rule
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._rules.elementwise import is_negative
from jax_cann.onnx._tracing.origin import Refusal


def _unsigned(dtype: Any) -> np.dtype:
    return np.dtype(f"u{np.dtype(dtype).itemsize}")


def _logic(op: str, graph: Graph, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype == bool:
        return graph.map(op, x, y)
    if graph.opset < 18:
        raise Refusal(f"bitwise logic on integers at opset {graph.opset}", "pass opset=18")
    return graph.map(f"Bitwise{op}", x, y)


for _op in ("And", "Or", "Xor"):
    rule(_op.lower())(functools.partial(_logic, _op))


@rule("not")
def _not(graph: Graph, x: Tensor) -> Tensor:
    if x.dtype == bool:
        return graph.map("Not", x)
    return graph.map("Sub", graph.cast(graph.full(-1, np.int8), x.dtype), x)


def _shift(direction: str, graph: Graph, x: Tensor, count: Tensor) -> Tensor:
    width, unsigned = 8 * x.dtype.itemsize, _unsigned(x.dtype)
    bits, count = graph.cast(x, unsigned), graph.cast(count, unsigned)
    # ONNX leaves a shift by the whole width undefined.
    shifted = graph.map("BitShift", bits, graph.map("Min", count, width - 1), direction=direction)
    return graph.map("Where", graph.map("Less", count, width), graph.cast(shifted, x.dtype), 0)


rule("shift_left")(functools.partial(_shift, "LEFT"))
rule("shift_right_logical")(functools.partial(_shift, "RIGHT"))


@in_jax("shift_right_arithmetic")
def _shift_right_arithmetic(x: jax.Array, count: jax.Array) -> jax.Array:
    has_top_bit = x.astype(f"i{x.dtype.itemsize}") < 0
    shifted = lax.shift_right_logical(jnp.where(has_top_bit, ~x, x), count)
    return jnp.where(has_top_bit, ~shifted, shifted)


def _prefixes(x: jax.Array) -> jax.Array:
    """x shifted right by each count, along a new last axis."""
    bits = x.astype(_unsigned(x.dtype))[..., None]
    return bits >> np.arange(8 * x.dtype.itemsize, dtype=bits.dtype)


in_jax("clz")(lambda x: (_prefixes(x) == 0).sum(-1, np.int32).astype(x.dtype))
in_jax("population_count")(
    lambda x: lax.rem(_prefixes(x), _unsigned(x.dtype).type(2)).sum(-1).astype(x.dtype)
)


def _powers_of_two(dtype: Any) -> np.ndarray:
    """By biased exponent. Subnormal numbers share the first normal one's."""
    info = np.finfo(dtype)
    return np.ldexp(1.0, np.maximum(np.arange(info.minexp - 1, info.maxexp), info.minexp)).astype(
        dtype
    )


def _leading_power(size: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The power of two of its leading digit, after that power's place among the normal ones."""
    normal = _powers_of_two(size.dtype)[1:]
    place = jnp.searchsorted(normal[1:], size, "right", method="scan_unrolled")
    return place, jnp.asarray(normal)[place]


def _float_to_bits(x: jax.Array) -> jax.Array:
    """By arithmetic, since these opsets cannot reinterpret. A NaN loses its sign and payload."""
    info, unsigned = np.finfo(x.dtype), _unsigned(x.dtype)
    size = jnp.where(jnp.isfinite(x), abs(x), 0)
    exponent, power = _leading_power(size)
    fraction = size / power * 2.0**info.nmant
    bits = exponent.astype(unsigned) * unsigned.type(2**info.nmant) + fraction.astype(unsigned)
    infinity, nan = np.array([np.inf, np.nan], x.dtype).view(unsigned)
    bits = jnp.where(jnp.isnan(x), nan, jnp.where(jnp.isinf(x), infinity, bits))
    return bits + is_negative(x).astype(unsigned) * unsigned.type(2 ** (info.bits - 1))


def _bits_to_float(bits: jax.Array, dtype: Any) -> jax.Array:
    info, powers = np.finfo(dtype), _powers_of_two(dtype)
    top, unit = (bits.dtype.type(2**n) for n in (info.bits - 1, info.nmant))
    exponent = lax.div(lax.rem(bits, top), unit).astype(np.int32)
    fraction = lax.rem(bits, unit).astype(dtype) / 2.0**info.nmant
    size = (fraction + (exponent > 0)) * jnp.asarray(powers).take(exponent, mode="clip")
    size = jnp.where(exponent < len(powers), size, jnp.where(fraction > 0, np.nan, np.inf))
    return size * (1 - 2 * (bits >= top).astype(dtype))


@in_jax("bitcast_convert_type")
def _bitcast(x: jax.Array, *, new_dtype: Any) -> jax.Array:
    if np.dtype(new_dtype).itemsize != x.dtype.itemsize:
        raise Refusal("a bitcast between sizes", "use shifts and astype")
    bits = _float_to_bits(x) if x.dtype.kind == "f" else x.astype(_unsigned(x.dtype))
    return (
        _bits_to_float(bits, new_dtype)
        if np.dtype(new_dtype).kind == "f"
        else bits.astype(new_dtype)
    )


@in_jax("nextafter")
def _nextafter(x: jax.Array, y: jax.Array) -> jax.Array:
    x, y = jnp.broadcast_arrays(x, y)
    bits = _float_to_bits(jnp.where(x == 0, 0 * jnp.sign(y), x))
    is_outward = (x == 0) | ((y > x) == (x > 0))
    size = abs(_bits_to_float(jnp.where(is_outward, bits + 1, bits - 1), x.dtype))
    moved = size * jnp.sign(jnp.where(x == 0, y, x))
    return jnp.where(jnp.isnan(x) | jnp.isnan(y), np.nan, jnp.where(x == y, y, moved))


@in_jax("reduce_precision")
def _reduce_precision(x: jax.Array, *, exponent_bits: int, mantissa_bits: int) -> jax.Array:
    info = np.finfo(x.dtype)
    if mantissa_bits < info.nmant:
        (_, power), steps = _leading_power(abs(x)), 2.0**mantissa_bits
        x = jnp.round(x / power * steps) / steps * power
    if exponent_bits < info.nexp:
        highest = 2 ** (exponent_bits - 1)
        x = jnp.where(abs(x) >= 2.0**highest, x * np.inf, x)
        x = jnp.where(abs(x) < 2.0 ** (2 - highest), 0, x)
    return x
