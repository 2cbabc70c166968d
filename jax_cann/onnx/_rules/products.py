"""Matrix products."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_cann.onnx._convert import Graph, in_jax, rule
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._rules.elementwise import convert
from jax_cann.onnx._tracing.origin import Refusal


class _Factor(NamedTuple):
    """An operand, with a label for each axis as in an einsum."""

    tensor: Tensor
    labels: list[Any]

    def stored(self, kind: str) -> list[Any]:
        """Its labels of one kind, in their stored order."""
        axes = dict.fromkeys([*self.tensor.varying, *range(self.tensor.ndim)])
        labels = [self.labels[axis] for axis in axes if self.labels[axis][0] == kind]
        # Those of size 1 can stand anywhere, and look best where they were.
        long = iter(label for label in labels if self.size([label]) != 1)
        return [next(long) if self.size([label]) != 1 else label for label in sorted(labels)]

    def size(self, labels: Sequence[Any]) -> Any:
        return math.prod(self.tensor.shape[self.labels.index(label)] for label in labels)

    def ordered(self, labels: Sequence[Any]) -> Tensor:
        return self.tensor.transposed([self.labels.index(label) for label in labels])

    @property
    def own(self) -> list[Any]:
        return self.stored("left") + self.stored("right")


def _labels(x: Tensor, summed: Sequence[int], batch: Sequence[int], side: str) -> list[Any]:
    shared = {
        axis: (kind, i)
        for kind, axes in (("sum", summed), ("batch", batch))
        for i, axis in enumerate(axes)
    }
    return [shared.get(axis, (side, axis)) for axis in range(x.ndim)]


def _moved_elements(a: _Factor, b: _Factor) -> int:
    """What `a @ b` would have to transpose."""
    batch, summed = a.stored("batch"), a.stored("sum")
    arranged = a.ordered(batch + a.own + summed), b.ordered(batch + summed + b.own)
    return sum(
        sizes.typical(math.prod(x.shape))
        for x in arranged
        if not x.is_constant and x.varying != sorted(x.varying)
    )


def _matmul(graph: Graph, a: _Factor, b: _Factor, labels: Sequence[Any]) -> Tensor:
    batch, summed = a.stored("batch"), a.stored("sum")
    leading = [a.size([label]) for label in batch]
    # Against one matrix, the left operand keeps its axes.
    rows = [a.size([label]) for label in a.own] if a.own and not batch else [a.size(a.own)]
    depth, columns = a.size(summed), b.size(b.own)
    left = graph.dense(a.ordered(batch + a.own + summed), [*leading, *rows, depth])
    right = graph.dense(b.ordered(batch + summed + b.own), [*leading, depth, columns])
    product = graph.node("MatMul", left, right, shape=(*leading, *rows, columns))
    size_of = {label: factor.size([label]) for factor in (a, b) for label in factor.labels}
    long = [[label for label in own if size_of[label] != 1] or [None] for own in (a.own, b.own)]
    stored = [*batch, *(a.own if len(rows) > 1 else long[0]), *long[1]]
    result = graph.tensor(graph.reshaped(product, [size_of.get(label, 1) for label in stored]))
    return result.relabelled(stored, labels, [size_of[label] for label in labels])


@rule("dot_general")
def _dot_general(
    graph: Graph, lhs: Tensor, rhs: Tensor, *, dimension_numbers: Any, preferred_element_type: Any
) -> Tensor:
    wanted = graph.wanted[0]
    if lhs.is_empty:
        return graph.full(0, wanted.dtype, wanted.shape)
    dtype = wanted.dtype
    if dtype.kind == "f":
        dtype = np.result_type(dtype, *(x.dtype for x in (lhs, rhs) if x.dtype.kind == "f"))
    a, b = (
        _Factor(graph.widened(convert(graph, x, new_dtype=dtype)), _labels(x, summed, batch, side))
        for x, side, summed, batch in zip(
            (lhs, rhs), ("left", "right"), *dimension_numbers, strict=True
        )
    )
    labels = sorted(label for label in {*a.labels, *b.labels} if label[0] != "sum")
    if a.size(a.stored("sum")) == 1:
        product = graph.map("Mul", *(x.relabelled(own, labels, wanted.shape) for x, own in (a, b)))
    else:
        # Weights go on the right, where Gemm and the chips expect them.
        pair = min((a, b), (b, a), key=lambda p: (p[0].tensor.is_constant, _moved_elements(*p)))
        product = _matmul(graph, *pair, labels)
    return graph.cast(product, wanted.dtype)


@in_jax("ragged_dot_general")
def _ragged_dot(
    lhs: jax.Array,
    rhs: jax.Array,
    counts: jax.Array,
    *,
    ragged_dot_dimension_numbers: Any,
    preferred_element_type: Any,
) -> jax.Array:
    numbers = ragged_dot_dimension_numbers
    (summed, batch) = (tuple(map(tuple, pair)) for pair in numbers.dot_dimension_numbers)
    if (lhs.ndim, summed, batch, tuple(numbers.lhs_ragged_dimensions)) != (
        2,
        ((1,), (1,)),
        ((), ()),
        (0,),
    ):
        raise Refusal("this form of ragged_dot_general", "use jax.lax.ragged_dot")
    rows, ends = jnp.arange(lhs.shape[0]), jnp.cumsum(counts)[:, None]
    is_own = (rows < ends) & (rows >= ends - counts[:, None])
    products = jnp.einsum("mk,gkn->gmn", lhs, rhs, preferred_element_type=preferred_element_type)
    return jnp.where(is_own[..., None], products, 0).sum(0, products.dtype)
