"""Branches and loops. ATC has no parser for a loop, so one of known length is unrolled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jax_cann._core import jaxprs
from jax_cann.onnx._convert import Graph, rule
from jax_cann.onnx._graph import sizes
from jax_cann.onnx._graph.builder import Type
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._rules.shapes import stack

MOST_UNROLLED_NODES = 20_000
# A Loop's body takes the number of the iteration and whether to go on, and then the carry.
_COUNTER_AND_FLAG: list[Type] = [((), np.int64), ((), bool)]


def _types(arrays: Sequence[Any]) -> list[Type]:
    return [(x.shape, x.dtype) for x in arrays]


@rule("cond")
def _cond(
    graph: Graph, index: Tensor, *operands: Tensor, branches: Any, branches_platforms: Any = None
) -> Sequence[Tensor]:
    types, last = _types(graph.wanted), len(branches) - 1
    if index.scalar is not None:
        chosen = index.scalar if 0 <= index.scalar < last else last
        return graph.call(branches[chosen], operands, chosen)

    def from_branch(first: int) -> Sequence[Tensor]:
        if first == last:
            return graph.call(branches[last], operands)
        is_this = graph.dense(graph.map("Equal", index, first))
        this = graph.subgraph([], lambda: graph.call(branches[first], operands))
        later = graph.subgraph([], lambda: from_branch(first + 1))
        outputs = graph.outputs_of("If", [is_this], types, then_branch=this, else_branch=later)
        return list(map(graph.tensor, outputs))

    graph.expect_below(index, len(branches))
    return from_branch(0) if types else []


def _unrolled_scan(
    graph: Graph,
    jaxpr: Any,
    constants: list[Tensor],
    carry: list[Tensor],
    xs: list[Tensor],
    steps: range,
) -> list[Tensor] | None:
    """None if it would be too long. The nodes written until then are unused, and get removed."""
    ys: dict[int, list[Tensor]] = {}
    start = graph.node_count
    for done, step in enumerate(steps, 1):
        rows = [graph.part(x, 0, step, 1).squeezed([0]) for x in xs]
        results = graph.call(jaxpr, constants + carry + rows, step)
        carry, ys[step] = results[: len(carry)], results[len(carry) :]
        if max((graph.node_count - start) / done, 1) * len(steps) > MOST_UNROLLED_NODES:
            return None
    columns = zip(*(ys[step] for step in sorted(ys)), strict=True)
    return carry + [stack(graph, *column, axis=0) for column in columns]


@rule("scan")
def _scan(
    graph: Graph, *operands: Tensor, jaxpr: Any, length: Any, reverse: bool, **params: Any
) -> list[Tensor]:
    types = _types(graph.wanted)
    constants, carry, xs = jaxprs.scan_operands(operands, params)
    if length == 0 or not types:
        return carry + [graph.full(0, dtype, shape) for shape, dtype in types[len(carry) :]]
    if sizes.is_fixed([length]):
        steps = range(length)[:: -1 if reverse else 1]
        if results := _unrolled_scan(graph, jaxpr, constants, carry, xs, steps):
            return results

    def body(counter: Tensor, go_on: Tensor, *state: Tensor) -> list[Tensor]:
        step = graph.map("Sub", length - 1, counter) if reverse else counter
        return [
            go_on,
            *graph.call(jaxpr, [*constants, *state, *(graph.take(x, step, 0) for x in xs)]),
        ]

    given = [graph.full(length, np.int64), graph.full(True, bool), *carry]
    results = _loop(graph, list(map(graph.dense, given)), carry, body, types)
    ys = results[len(carry) :]
    return results[: len(carry)] + [graph.reversed(y, [0]) if reverse else y for y in ys]


def _loop(
    graph: Graph, inputs: list[Any], carry: list[Tensor], body: Any, types: list[Type]
) -> list[Tensor]:
    subgraph = graph.subgraph(_COUNTER_AND_FLAG + _types(carry), body)
    return list(map(graph.tensor, graph.outputs_of("Loop", inputs, types, body=subgraph)))


@rule("while")
def _while(
    graph: Graph,
    *operands: Tensor,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Tensor]:
    for_test, for_body, first = jaxprs.split(operands, cond_nconsts, body_nconsts)

    def test(carry: Sequence[Tensor]) -> Tensor:
        with graph.unseen():
            return graph.call(cond_jaxpr, [*for_test, *carry])[0]

    def goes_on(carry: Sequence[Tensor]) -> Tensor:
        # Under vmap there is a test for each entry, and the loop runs until all have failed.
        each = test(carry)
        return (
            graph.cast(graph.reduce("ReduceMax", graph.widened(each), range(each.ndim)), bool)
            if each.ndim
            else each
        )

    carry, start = first, graph.node_count
    for step in range(MOST_UNROLLED_NODES):
        verdict = test(carry).scalar
        graph.has_open_loop |= verdict is None and not graph.is_in_rule
        if verdict is None or graph.node_count - start > MOST_UNROLLED_NODES:
            break
        if not verdict:
            return carry
        carry = graph.call(body_jaxpr, for_body + carry, step)

    def body(counter: Tensor, go_on: Tensor, *old: Tensor) -> list[Tensor]:
        new = graph.call(body_jaxpr, [*for_body, *old])
        if cond_jaxpr.out_avals[0].shape:
            each = test(old)
            new = [
                graph.map("Where", each.broadcast(x.shape, range(each.ndim)), x, y)
                for x, y in zip(new, old, strict=True)
            ]
        return [goes_on(new), *new]

    inputs = [None, *map(graph.dense, [goes_on(first), *first])]
    return _loop(graph, inputs, first, body, _types(first))
