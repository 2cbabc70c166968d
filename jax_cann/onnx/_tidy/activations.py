"""Activations as single nodes. In a commuting node, the rules put a constant last."""

import functools
from typing import Any

from onnx_ir import DataType, Value
from onnxscript.rewriter.pattern import OrValue

from jax_cann.onnx._tidy.patterns import (
    Fusion,
    are,
    array,
    constant,
    dtype_of,
    is_single_or_half,
    number,
)

_FLOAT = int(DataType.FLOAT)


def _relu(op: Any, x: Value, zero: Value) -> Any:
    return op.Relu(x) if dtype_of(x).kind == "f" and are((zero, 0)) else None


def _clip(op: Any, x: Value, high: Value, low: Value | None = None) -> Any:
    lowest = 0 if low is None else number(low)
    if lowest is None or number(high) is None or not lowest <= number(high):
        return None
    return op.Clip(x, constant(op, lowest, dtype_of(x)), high)


def _leaky_relu(op: Any, x: Value, zero: Value, slope: Value) -> Any:
    is_exact = is_single_or_half(x) and are((zero, 0)) and number(slope) is not None
    return op.LeakyRelu(x, alpha=number(slope)) if is_exact else None


def _hard_sigmoid(op: Any, x: Value, shift: Value, low: Value, high: Value, divisor: Value) -> Any:
    is_exact = is_single_or_half(x) and are((shift, 3), (low, 0), (high, 6), (divisor, 6))
    return op.HardSigmoid(x, alpha=1 / 6, beta=0.5) if is_exact else None


def _gelu_pattern(op: Any, x: Value, half: Value, one: Value, scale: Value) -> Any:
    return op.Mul(op.Mul(x, half), op.Sub(one, op.Erf(op.Mul(op.Neg(x), scale))))


def _gelu(op: Any, x: Value, half: Value, one: Value, scale: Value) -> Any:
    """These opsets have no node for it, and converters know it in this form, which is PyTorch's."""
    if not are((half, 0.5), (one, 1), (scale, 0.5**0.5)):
        return None
    erf = op.Erf(op.Div(x, constant(op, 2**0.5, dtype_of(x))))
    return op.Mul(op.Mul(x, op.Add(erf, one)), half)


def _total(op: Any, x: Value, axes: Value) -> Any:
    """jax.numpy sums float16 in float32."""
    return OrValue([op.ReduceSum(x, axes), op.Cast(op.ReduceSum(op.Cast(x, to=_FLOAT), axes))])


def _softmax_pattern(op: Any, x: Value, axes: Value) -> Any:
    powers = op.Exp(op.Sub(x, op.ReduceMax(x, axes)))
    return op.Div(powers, _total(op, powers, axes))


def _log_softmax_pattern(op: Any, x: Value, axes: Value) -> Any:
    shifted = op.Sub(x, op.ReduceMax(x, axes))
    return op.Sub(shifted, op.Log(_total(op, op.Exp(shifted), axes)))


def _along_one_axis(name: str, op: Any, x: Value, axes: Value) -> Any:
    return getattr(op, name)(x, axis=array(axes).item()) if array(axes).size == 1 else None


FUSIONS = [
    Fusion("Max", lambda op, x, zero: op.Max(x, zero), _relu),
    Fusion("Min", lambda op, x, high: op.Min(op.Relu(x), high), _clip),
    Fusion("Min", lambda op, x, low, high: op.Min(op.Max(x, low), high), _clip),
    Fusion(
        "Where",
        lambda op, x, zero, slope: op.Where(op.GreaterOrEqual(x, zero), x, op.Mul(x, slope)),
        _leaky_relu,
    ),
    Fusion(
        "Div",
        lambda op, x, shift, low, high, divisor: op.Div(
            op.Clip(op.Add(x, shift), low, high), divisor
        ),
        _hard_sigmoid,
    ),
    # Every HardSigmoid is the one above.
    Fusion("Mul", lambda op, x: op.Mul(x, op.HardSigmoid(x)), lambda op, x: op.HardSwish(x)),
    Fusion("Mul", _gelu_pattern, _gelu),
    Fusion("Div", _softmax_pattern, functools.partial(_along_one_axis, "Softmax")),
    Fusion("Sub", _log_softmax_pattern, functools.partial(_along_one_axis, "LogSoftmax")),
]
