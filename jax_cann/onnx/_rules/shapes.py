"""Primitives that rearrange elements in a way that is known beforehand."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from jax_cann._core.signature import Shape
from jax_cann.onnx._convert import Graph, rule
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._tracing.origin import Refusal


@rule(
    *("copy", "stop_gradient", "optimization_barrier", "name", "stage", "pvary"),
    *("device_put", "sharding_constraint", "layout_constraint", "reshard", "mesh_cast"),
)
def _identity(graph: Graph, *operands: Tensor, **_: Any) -> Sequence[Tensor]:
    return operands


@rule("dim_as_value")
def _dim_as_value(graph: Graph, *, dim: Any) -> Tensor:
    return graph.full(dim, graph.wanted[0].dtype)


@rule("iota")
def _iota(graph: Graph, *, dtype: Any, shape: Shape, dimension: int) -> Tensor:
    return graph.iota(shape, dimension, dtype)


@rule("empty")
def _empty(graph: Graph, *, dtype: Any, shape: Shape) -> Tensor:
    return graph.full(0, dtype, shape)


@rule("broadcast_in_dim")
def _broadcast(graph: Graph, x: Tensor, *, shape: Shape, broadcast_dimensions: Any) -> Tensor:
    return x.broadcast(shape, broadcast_dimensions)


@rule("transpose")
def _transpose(graph: Graph, x: Tensor, *, permutation: Sequence[int]) -> Tensor:
    return x.transposed(permutation)


@rule("squeeze")
def _squeeze(graph: Graph, x: Tensor, *, dimensions: Sequence[int]) -> Tensor:
    return x.squeezed(dimensions)


@rule("reshape")
def _reshape(graph: Graph, x: Tensor, *, new_sizes: Shape, dimensions: Any) -> Tensor:
    if math.prod(x.shape) != math.prod(new_sizes):  # which JAX lets pass for symbolic sizes
        raise Refusal(
            f"a reshape from {x.shape} to {new_sizes}, which needs a fixed batch size,",
            "take that size from x.shape, or export with dynamic_batch=False",
        )
    return graph.reshape(x if dimensions is None else x.transposed(dimensions), new_sizes)


@rule("tile")
def _tile(graph: Graph, x: Tensor, *, reps: Shape) -> Tensor:
    pairs = list(zip(reps, x.shape, strict=True))
    repeated = x.broadcast([size for pair in pairs for size in pair], range(1, 2 * x.ndim, 2))
    return graph.reshape(repeated, [count * size for count, size in pairs])


@rule("rev")
def _rev(graph: Graph, x: Tensor, *, dimensions: Sequence[int]) -> Tensor:
    return graph.reversed(x, dimensions)


@rule("slice")
def _slice(
    graph: Graph, x: Tensor, *, start_indices: Shape, limit_indices: Shape, strides: Any
) -> Tensor:
    counts = graph.wanted[0].shape
    ranges = zip(start_indices, counts, strides or [1] * x.ndim, strict=True)
    return graph.slice(x, dict(enumerate(ranges)))


@rule("pad")
def _pad(graph: Graph, x: Tensor, fill: Tensor, *, padding_config: Any) -> Tensor:
    return graph.pad(x, fill, padding_config)


@rule("concatenate")
def _concatenate(graph: Graph, *parts: Tensor, dimension: int) -> Tensor:
    return graph.concatenate(parts, dimension)


@rule("stack")
def stack(graph: Graph, *parts: Tensor, axis: int) -> Tensor:
    return graph.concatenate([part.unsqueezed(axis) for part in parts], axis)


@rule("split")
def _split(graph: Graph, x: Tensor, **params: Any) -> list[Tensor]:
    return split(graph, x, params["sizes"], params["axis"])


def split(graph: Graph, x: Tensor, counts: Shape, axis: int) -> list[Tensor]:
    is_plain = sizes.is_fixed(counts) and 0 not in counts and len(counts) > 1
    if x.is_constant or axis not in x.varying or not is_plain:
        starts = itertools.accumulate(counts, initial=0)
        return [graph.part(x, axis, *span) for span in zip(starts, counts, strict=False)]
    value, layout, (place,) = graph.along(x, [axis])
    types = [(sizes.resized(value.meta["shape"], place, int(n)), x.dtype) for n in counts]
    parts = graph.outputs_of("Split", [value, counts], types, axis=place)
    return [
        graph.view(part, layout, x.resized(axis, int(count)))
        for part, count in zip(parts, counts, strict=True)
    ]


@rule("unstack")
def _unstack(graph: Graph, x: Tensor, *, axis: int) -> list[Tensor]:
    return [part.squeezed([axis]) for part in split(graph, x, (1,) * x.shape[axis], axis)]
