"""Sorting and the largest few. ONNX's TopK, like JAX, gives a tie to the lower index."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_cann.onnx._convert import Graph, rule
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Tensor, common_layout
from jax_cann.onnx._rules.reductions import comparable


def _top(graph: Graph, x: Tensor, axis: int, count: Any, is_largest: bool) -> list[Tensor]:
    wide = comparable(graph, x)
    value, layout, (place,) = graph.along(wide, [axis])
    stored = sizes.resized(value.meta["shape"], place, count)
    types = [(stored, wide.dtype), (stored, np.int64)]
    outputs = graph.outputs_of(
        "TopK", [value, [count]], types, axis=place, largest=int(is_largest), sorted=1
    )
    values, indices = (graph.view(output, layout, x.resized(axis, count)) for output in outputs)
    # The cast also settles the dtype under ATC, whose TopK gives int32.
    return [graph.cast(values, x.dtype), graph.cast(indices, np.int32)]


def padded_top_k(x: jax.Array, k: int, lowest: Any) -> Any:
    """For other rules. The last axis may be shorter than k, or symbolic."""
    missing = max(k - x.shape[-1], 0) if isinstance(x.shape[-1], int) else k
    widths = [(0, 0)] * (x.ndim - 1) + [(0, missing)]
    return lax.top_k(jnp.pad(x, widths, constant_values=lowest), k)


@rule("top_k")
def _top_k(graph: Graph, x: Tensor, *, k: Any, axis: int) -> list[Tensor]:
    return _top(graph, x, axis, k, is_largest=True)


@rule("approx_top_k")
def _approx_top_k(
    graph: Graph, x: Tensor, *, reduction_dimension: int, is_max_k: bool, **_: Any
) -> list[Tensor]:
    """The exact answer meets any target of recall."""
    count = graph.wanted[0].shape[reduction_dimension]
    return _top(graph, x, reduction_dimension % x.ndim, count, is_max_k)


def _permuted(graph: Graph, x: Tensor, order: Tensor, axis: int) -> Tensor:
    if (
        x.is_constant
        and x.varying == [axis]
        and np.array_equal(np.ravel(x.data), np.arange(x.shape[axis]))
    ):
        return graph.cast(order, x.dtype)
    layout, whole = common_layout([x, order], [axis]), {axis, *x.varying, *order.varying}
    value, indices = (graph.arrange(each, layout, whole) for each in (x, order))
    picked = graph.node(
        "GatherElements", value, indices, shape=value.meta["shape"], axis=layout.index(axis)
    )
    return graph.view(picked, layout, x.shape)


@rule("sort")
def _sort(graph: Graph, *operands: Tensor, dimension: int, num_keys: int) -> list[Tensor]:
    """One stable pass for each key, from the last to the first."""
    arrays = list(operands)
    for index in reversed(range(num_keys)):
        key = arrays[index]
        if key.dtype.kind == "f":
            # JAX puts NaN last, and ONNX does not say.
            finite = graph.map("Min", key, np.finfo(key.dtype).max)
            key = graph.map("Where", graph.map("IsNaN", key, dtype=bool), np.inf, finite)
        _, order = _top(graph, key, dimension, key.shape[dimension], is_largest=False)
        arrays = [_permuted(graph, x, order, dimension) for x in arrays]
    return arrays
