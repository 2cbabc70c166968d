"""What the fusions share."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from onnxscript.rewriter import RewriteRule


class Fusion(NamedTuple):
    root: str  # the type of the pattern's last node
    pattern: Callable[..., Any]
    # Gets the pattern's variables, and returns None where the pattern is not exact.
    replacement: Callable[..., Any]


class _Rule(RewriteRule):
    """Looks at the root first, since matching is slow and an unrolled graph is long."""

    def __init__(self, fusion: Fusion) -> None:
        super().__init__(fusion.pattern, fusion.replacement)
        self._root = fusion.root

    def try_rewrite(self, model: Any, graph: Any, node: ir.Node, **options: Any) -> Any:
        if node.op_type != self._root:
            return None
        change = super().try_rewrite(model, graph, node, **options)
        for new in change.new_nodes if change else ():
            new.meta.setdefault("scope", node.meta.get("scope"))
        return change


def rules(fusions: Iterable[Fusion]) -> list[RewriteRule]:
    """New ones, since a rule holds the state of its match and threads may export at once."""
    return list(map(_Rule, fusions))


def array(value: ir.Value | None) -> Any:
    """A constant's elements, or None."""
    return None if value is None or value.const_value is None else value.const_value.numpy()


def number(value: ir.Value) -> Any:
    """A scalar constant, or None."""
    elements = array(value)
    return elements.item() if elements is not None and elements.ndim == 0 else None


def are(*pairs: tuple[ir.Value, float]) -> bool:
    """Whether each value is exactly that number, as its dtype rounds it."""
    with np.errstate(over="ignore"):
        return all(
            number(value) is not None and number(value) == array(value).dtype.type(wanted)
            for value, wanted in pairs
        )


def constant(op: Any, elements: Any, dtype: Any) -> ir.Value:
    return op.Constant(value=ir.tensor(np.asarray(elements, dtype)))


def dtype_of(value: ir.Value) -> np.dtype:
    assert value.dtype is not None
    return value.dtype.numpy()


def shape_of(value: ir.Value) -> tuple[Any, ...]:
    assert value.shape is not None
    return tuple(value.shape)


def is_single_or_half(value: ir.Value) -> bool:
    """Runtimes have few fused nodes for float64."""
    return dtype_of(value) in (np.float16, np.float32)
