"""Sizes that may depend on the symbolic batch."""

import ast
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}
_ON_INTEGERS: dict[str, Callable[..., int]] = {
    "max": max,
    "min": min,
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod")},
}


def is_fixed(sizes: Iterable[Any]) -> bool:
    return all(hasattr(size, "__array_interface__") or isinstance(size, int) for size in sizes)


def resized(shape: Sequence[Any], axis: int, size: Any) -> tuple[Any, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def compute(size: Any, batch: Any, operations: Mapping[str, Callable[..., Any]]) -> Any:
    """Works a size out with `operations`, from its text: JAX has no public way to its terms."""

    def visit(term: ast.expr) -> Any:
        match term:
            case ast.Constant(value=number):
                return number
            case ast.Name():
                return batch
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return operations["sub"](0, visit(operand))
            case ast.BinOp(left=base, op=ast.Pow(), right=ast.Constant(value=int(power))):
                return functools.reduce(operations["mul"], [visit(base)] * power)
            case ast.BinOp(left=left, op=sign, right=right):
                return operations[_OPERATORS[type(sign)]](visit(left), visit(right))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return operations[name](*map(visit, arguments))
        raise ValueError(f"cannot read the symbolic size {size}")

    return visit(ast.parse(str(size).replace("^", "**"), mode="eval").body)


def at_batch(size: Any, batch: int) -> int:
    return int(size) if is_fixed([size]) else compute(size, batch, _ON_INTEGERS)


def typical(size: Any) -> int:
    """A stand-in for comparing sizes. The batch is a large prime, which no fixed size equals."""
    return at_batch(size, 1_000_003)
