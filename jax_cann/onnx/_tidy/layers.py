"""Means, normalisations, and the scales and shifts that fold into a layer's weights."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx_ir import Value
from onnxscript.rewriter.pattern import OrValue

from jax_cann.onnx._tidy.patterns import (
    Fusion,
    are,
    array,
    constant,
    dtype_of,
    is_single_or_half,
    number,
    shape_of,
)

_EPSILON = 2.0**-17  # 1 minus this is a float32


def _attributes(value: Value) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in value.producer().attributes.items()}


def _mean(op: Any, x: Value, axes: Value, count: Value) -> Any:
    sizes = [shape_of(x)[axis] for axis in array(axes)]
    is_exact = all(isinstance(size, int) for size in sizes) and number(count) == math.prod(sizes)
    return op.ReduceMean(x, axes, keepdims=1) if is_exact and dtype_of(x).kind == "f" else None


def _global_pool(op: Any, x: Value, axes: Value) -> Any:
    is_exact = len(shape_of(x)) == 4 and array(axes).tolist() == [2, 3] and is_single_or_half(x)
    return op.GlobalAveragePool(x) if is_exact else None


def _average(op: Any, x: Value, cells: Value, divisor: Value) -> Any:
    """The rule for a window's sum multiplies an AveragePool by what the user then divides by."""
    source = x.producer()
    source = source.inputs[0].producer() if source and source.op_type == "Reshape" else source
    is_pool = source is not None and source.op_type == "AveragePool"
    return op.Identity(x) if is_pool and number(cells) and are((divisor, number(cells))) else None


def _gemm(op: Any, a: Value, b: Value, bias: Value) -> Any:
    if len(shape_of(a)) != 2 or len(shape_of(b)) != 2 or dtype_of(a).kind != "f":
        return None
    columns = _along(bias, (shape_of(a)[0], shape_of(b)[1]), [1])
    return None if columns is None else op.Gemm(a, b, constant(op, columns, dtype_of(a)))


def _along(value: Value, shape: Sequence[Any], axes: Sequence[int]) -> Any:
    """A finite constant that varies only along these axes of an array, in their sizes; or None."""
    elements, sizes = array(value), [shape[axis] for axis in axes]
    if elements is None or elements.ndim > len(shape) or not all(isinstance(n, int) for n in sizes):
        return None
    own = (1,) * (len(shape) - elements.ndim) + elements.shape
    if any(n != 1 and (axis not in axes or n != shape[axis]) for axis, n in enumerate(own)):
        return None
    elements = np.broadcast_to(elements.reshape([own[axis] for axis in axes]), sizes)
    return elements if np.isfinite(elements).all() else None


def _scaled(layer: Value, weights: np.ndarray, scale: np.ndarray) -> np.ndarray:
    kind = layer.producer().op_type
    if kind == "Conv":
        return weights * scale.reshape(-1, *[1] * (weights.ndim - 1))
    if kind == "ConvTranspose":
        groups = _attributes(layer)["group"]
        apart = weights.reshape(groups, -1, *weights.shape[1:])
        return (apart * scale.reshape(groups, 1, -1, *[1] * (weights.ndim - 2))).reshape(
            weights.shape
        )
    return weights * scale


def _fold_into_layer(
    how: str, op: Any, layer: Value, term: Value, turned: Value | None = None
) -> Any:
    """`layer + term` and the like, where `turned` is a transpose between the two."""
    node, attributes, rank = layer.producer(), _attributes(layer), len(shape_of(layer))
    axes = range(attributes["axis"] % rank, rank) if node.op_type == "LayerNormalization" else [1]
    order = _attributes(turned)["perm"] if turned else list(range(rank))
    elements = _along(term, shape_of(turned or layer), [order.index(axis) for axis in axes])
    x, weights, *given = node.inputs
    bias = array(given[0]) if given else 0
    if elements is None or (how == "Mul" and array(weights) is None):
        return None
    dtype, elements = dtype_of(layer), elements.astype(np.promote_types(elements.dtype, np.float32))
    with np.errstate(all="ignore"):
        bias = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}[how](bias, elements).astype(
            dtype
        )
        if how == "Mul":
            old = array(weights)
            new = _scaled(layer, old, elements).astype(dtype)
            # Float16 weights may overflow, or lose their digits below the normal range.
            faded = (abs(new) < np.finfo(dtype).tiny) & (old != 0)
            if not np.isfinite(new).all() or faded.mean() > 0.1:
                return None
            weights = constant(op, new, dtype)
    if not np.isfinite(bias).all():
        return None
    fused = getattr(op, node.op_type)(x, weights, constant(op, bias, dtype), **attributes)
    fused.producer().meta["scope"] = node.meta.get("scope")
    fused.shape, fused.type = layer.shape, layer.type
    return op.Transpose(fused, perm=order) if turned else fused


def _folding(how: str, kind: str, is_turned: bool = False) -> Fusion:
    def pattern(op: Any, term: Value) -> Any:
        layer = getattr(op, kind)(_allow_other_inputs=True, _outputs=["layer"])
        return getattr(op, how)(
            op.Transpose(layer, _outputs=["turned"]) if is_turned else layer, term
        )

    return Fusion(how, pattern, functools.partial(_fold_into_layer, how))


def _batch_norm(op: Any, x: Value, mean: Value, scale: Value, shift: Value) -> Any:
    if dtype_of(x) != np.float32 or len(shape_of(x)) not in (2, 4):
        return None
    terms = [_along(term, shape_of(x), [1]) for term in (scale, shift, mean)]
    if any(term is None for term in terms) or not array(scale).ndim:
        return None
    inputs = [
        constant(op, term, np.float32) for term in (*terms, np.full_like(terms[0], 1 - _EPSILON))
    ]
    return op.BatchNormalization(x, *inputs, epsilon=_EPSILON)


def _padded_convolution(op: Any, x: Value, pads: Value, layer: Value) -> Any:
    amounts = None if array(pads) is None else array(pads).reshape(2, -1)
    if amounts is None or amounts[:, :2].any():
        return None
    attributes = _attributes(layer)
    attributes["pads"] = (amounts[:, 2:].ravel() + attributes["pads"]).tolist()
    return op.Conv(x, *layer.producer().inputs[1:], **attributes)


def _layer_norm(op: Any, x: Value, axes: Value, epsilon: Value, scale: Value | None = None) -> Any:
    shape, along = shape_of(x), array(axes).tolist()
    sizes = [shape[axis] for axis in along]
    if number(epsilon) is None or not all(isinstance(size, int) for size in sizes):
        return None
    # The attribute and the statistics are float32.
    if not is_single_or_half(x) or (scale is not None and len(shape_of(scale)) > len(shape)):
        return None
    gain = None if scale is None else _along(scale, shape, along)
    order = [axis for axis in range(len(shape)) if axis not in along] + along
    is_turned = order != sorted(order)
    terms = [
        constant(op, term, dtype_of(x))
        for term in (np.ones(sizes) if gain is None else gain, np.zeros(sizes))
    ]
    y = op.LayerNormalization(
        op.Transpose(x, perm=order) if is_turned else x,
        *terms,
        axis=-len(along),
        epsilon=number(epsilon),
    )
    y.type, y.shape = x.type, type(x.shape)([shape[axis] for axis in order])
    if is_turned:
        y = op.Transpose(y, perm=np.argsort(order).tolist())
        y.type, y.shape = x.type, x.shape
    return op.Mul(y, scale) if scale is not None and gain is None else y


def _normalising(root: str, finish: Callable[..., Any]) -> Fusion:
    """`finish(op, x - mean, deviation, scale)` is one of the ways in which people end it."""

    def pattern(op: Any, x: Value, axes: Value, epsilon: Value, scale: Value) -> Any:
        mean = op.ReduceMean(x, axes)
        centred = op.Sub(x, mean)

        def variances() -> list[Any]:
            return [
                op.Sub(op.ReduceMean(op.Mul(x, x), axes), op.Mul(mean, mean)),
                op.ReduceMean(op.Mul(centred, centred), axes),
            ]

        variance = OrValue([op.Relu(OrValue(variances())), *variances()])
        return finish(op, centred, op.Sqrt(op.Add(variance, epsilon)), scale)

    return Fusion(root, pattern, _layer_norm)


LAYER_NORMS = [
    _normalising(
        "Mul", lambda op, centred, std, scale: op.Mul(centred, op.Mul(op.Reciprocal(std), scale))
    ),
    _normalising("Mul", lambda op, centred, std, _: op.Mul(centred, op.Reciprocal(std))),
    _normalising("Mul", lambda op, centred, std, _: op.Mul(op.Reciprocal(std), centred)),
    _normalising("Div", lambda op, centred, std, _: op.Div(centred, std)),
    _normalising("Div", lambda op, centred, std, scale: op.Div(op.Mul(centred, scale), std)),
]
FUSIONS = [
    Fusion("Div", lambda op, x, axes, count: op.Div(op.ReduceSum(x, axes), count), _mean),
    Fusion("Div", lambda op, x, cells, divisor: op.Div(op.Mul(x, cells), divisor), _average),
    Fusion("Add", lambda op, a, b, bias: op.Add(op.MatMul(a, b), bias), _gemm),
    Fusion(
        "Conv",
        lambda op, x, pads: op.Conv(op.Pad(x, pads), _allow_other_inputs=True, _outputs=["layer"]),
        _padded_convolution,
    ),
    *(
        _folding(how, kind)
        for how in ("Add", "Sub", "Mul")
        for kind in ("Conv", "ConvTranspose", "Gemm", "LayerNormalization")
    ),
    *(_folding(how, "LayerNormalization", is_turned=True) for how in ("Add", "Mul")),
    Fusion(
        "Add",
        lambda op, x, mean, scale, shift: op.Add(op.Mul(op.Sub(x, mean), scale), shift),
        _batch_norm,
    ),
]


def _cancelled(op: Any, x: Value, inner: Value, outer: Value) -> Any:
    order = [_attributes(inner)["perm"][axis] for axis in _attributes(outer)["perm"]]
    return op.Identity(x) if order == sorted(order) else op.Transpose(x, perm=order)


# These would hide the patterns above, or follow from them.
LAST = [
    Fusion("ReduceMean", lambda op, x, axes: op.ReduceMean(x, axes), _global_pool),
    Fusion(
        "Transpose",
        lambda op, x: op.Transpose(op.Transpose(x, _outputs=["inner"]), _outputs=["outer"]),
        _cancelled,
    ),
]
