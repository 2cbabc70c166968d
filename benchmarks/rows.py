"""From a row of workloads.json to its contenders."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks import case, grid_sample, operators
from benchmarks.case import Case, Workload
from jax_cann._core import context, library

OPERATORS: dict[str, Callable[[dict[str, Any]], Workload]] = {
    "grid_sample": grid_sample.workload,
    "stack_group_points": operators.stack_group_points,
    "drop_out_v3": operators.drop_out_v3,
    "extract_glimpse_v2": operators.extract_glimpse_v2,
    "ger": operators.ger,
}


def _lowerings() -> list[str]:
    target = context.current().target
    routed = ["auto"] if target and target.name != "host" else []
    return [*routed, *([] if case.on_gpu() or library.extension is None else ["native"]), "jax"]


def _consumed(function: Callable[..., jax.Array], weights: jax.Array, *arguments: Any) -> jax.Array:
    """A consumer that XLA can fuse with a pure-JAX producer, so that its result is never stored."""
    return (function(*arguments).astype(jnp.float32) * weights).sum(-1)


def cases_of(operator: str, row: dict[str, Any], directions: Sequence[str]) -> Iterator[Case]:
    work = OPERATORS[operator](row)
    ours = {name: functools.partial(work.function, lowering=name) for name in _lowerings()}
    result = jax.eval_shape(ours["jax"], *work.arguments)
    y = case.normal(2, result.shape, result.dtype)
    for direction in directions:
        if direction == "fused":
            contenders = {
                name: case.in_jax(functools.partial(_consumed, function), (y, *work.arguments))
                for name, function in ours.items()
            }
        else:
            dy = y if direction == "backward" else None
            contenders = {
                n: case.in_jax(f, work.arguments, dy, work.moving) for n, f in ours.items()
            }
            contenders |= work.peers(dy)
            contenders |= case.copy_floor(y, *([] if dy is None else work.arguments[: work.moving]))
        yield Case(operator, row["name"], direction, contenders, case.tolerance_for(y.dtype))
