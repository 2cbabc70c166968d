"""Functions of JAX that ONNX has one node for, though no primitive stands for them.

A name only says what a call may be. It is that function if its jaxpr is the function's own.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jax_cann._core import jaxprs
from jax_cann.onnx._convert import Graph, rule
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Tensor, stored_order

_ACTIVATIONS = {"softplus": (jax.nn.softplus, "Softplus"), "elu": (jax.nn.elu, "Elu")}


def _is_call_of(function: Callable[..., Any], jaxpr: Any) -> bool:
    calls = jaxprs.live(function, *jaxpr.in_avals).jaxpr.eqns
    return [str(call.params.get("jaxpr")) for call in calls] == [str(jaxpr)]


def _resize(graph: Graph, x: Tensor, jaxpr: Any) -> Tensor | None:
    """Only where ATC, which skips several of the node's attributes, computes the same."""
    shape = jaxpr.out_avals[0].shape
    changed = [axis for axis in range(x.ndim) if shape[axis] != x.shape[axis]]
    order = stored_order(x)
    if x.ndim != 4 or len(changed) not in (1, 2) or 0 in (*shape, *x.shape):
        return None
    if not set(changed) <= set(order[2:]):
        order.sort(key=changed.__contains__)
    old, new = ([each[axis] for axis in order[2:]] for each in (x.shape, shape))
    if not sizes.is_fixed(old + new):
        return None

    def is_resize(method: str, antialias: bool = True) -> bool:
        return _is_call_of(
            functools.partial(jax.image.resize, shape=shape, method=method, antialias=antialias),
            jaxpr,
        )

    if not np.mod(new, old).any() and is_resize("nearest"):
        how = {
            "mode": "nearest",
            "coordinate_transformation_mode": "asymmetric",
            "nearest_mode": "floor",
        }
    elif (np.greater_equal(new, old).all() and is_resize("linear")) or is_resize("linear", False):
        how = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}
    else:
        return None
    stored, scales = (
        tuple(shape[axis] for axis in order),
        np.array([1, 1, *np.divide(new, old)], "f4"),
    )
    is_exact = np.array_equal(scales[2:].astype(np.float64) * old, new)
    extent = [graph.initializer(scales)] if is_exact else [None, stored]
    resized = graph.node(
        "Resize", graph.dense(x.transposed(order)), None, *extent, shape=stored, **how
    )
    return graph.view(resized, tuple(order), shape)


@rule("jit")
def _jit(
    graph: Graph, *operands: Tensor, jaxpr: Any, name: str, **_: Any
) -> Tensor | Sequence[Tensor]:
    if len(operands) == len(jaxpr.out_avals) == 1 and operands[0].dtype in (np.float16, np.float32):
        if name in _ACTIVATIONS and _is_call_of(_ACTIVATIONS[name][0], jaxpr):
            return graph.map(_ACTIVATIONS[name][1], *operands)
        if name == "_resize" and (resized := _resize(graph, operands[0], jaxpr)):
            return resized
    return graph.call(jaxpr, operands)
