"""A thin layer over jax2onnx's graph builder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from jax_cann._core.signature import Shape


class Operand(NamedTuple):
    value: ir.Value
    shape: Shape  # sizes may be symbolic
    dtype: np.dtype


class Graph:
    def __init__(self, context: Any) -> None:
        self._context = context
        self.opset: int = context.opset

    def constant(self, value: Any, dtype: Any = np.int64) -> ir.Value:
        # A node, since the builder would change the dtype of a float16 initializer.
        return self.node("Constant", value=ir.tensor(np.asarray(value, dtype)))

    def node(self, op_type: str, *inputs: Any, **attributes: Any) -> ir.Value:
        """Inputs that are not values become int64 constants."""
        values = [x if isinstance(x, ir.Value) else self.constant(x) for x in inputs]
        name = self._context.fresh_name(op_type)
        return getattr(self._context.builder, op_type)(*values, **attributes, _outputs=[name])

    def cast(self, value: ir.Value, given: Any, wanted: Any) -> ir.Value:
        if given == wanted:
            return value
        return self.node("Cast", value, to=int(ir.DataType.from_numpy(np.dtype(wanted))))

    def sizes(self, operand: Operand, start: int, end: int) -> ir.Value:
        """Part of a shape, as a constant where it can be."""
        sizes = operand.shape[start:end]
        if all(isinstance(size, int) for size in sizes):
            return self.constant(sizes)
        return self.node("Shape", operand.value, start=start, end=end)

    def join(self, *parts: Any) -> ir.Value:
        return self.node("Concat", *parts, axis=0)

    def with_one_batch(self, operands: Sequence[Operand], batch: Shape) -> list[Operand]:
        """Copies the operands that vmap shares along some batch axis."""
        rank = len(batch)

        def expanded(operand: Operand) -> Operand:
            value, core = operand.value, operand.shape[rank:]
            if operand.shape[:rank] != batch:
                whole = self.node("Max", *(self.sizes(each, 0, rank) for each in operands))
                value = self.node("Expand", value, self.join(whole, [1] * len(core)))
            return Operand(value, batch + core, operand.dtype)

        return [expanded(operand) for operand in operands]

    def is_below(self, index: ir.Value, limit: Any) -> ir.Value:
        """Where 0 <= index < limit."""
        return self.node(
            "And", self.node("GreaterOrEqual", index, 0), self.node("Less", index, limit)
        )

    def take_rows(
        self, table: ir.Value, batch_rank: int, index: ir.Value, is_valid: ir.Value
    ) -> ir.Value:
        """`table[*batch, index, :]`, and zeros where the index is not valid."""
        with_zeros = self.node("Pad", table, [0] * batch_rank + [1] + [0] * (batch_rank + 3))
        row = self.node("Where", is_valid, self.node("Add", index, 1), 0)
        if batch_rank == 0:
            return self.node("Gather", with_zeros, row, axis=0)
        return self.node(
            "GatherND", with_zeros, self.node("Unsqueeze", row, [-1]), batch_dims=batch_rank
        )
