"""From a row of workloads.json to its contenders."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import case, grid_sample, neighbours, operators
from benchmarks.case import Case, Contender, Workload
from jax_cann._core import context, library

OPERATORS: dict[str, Callable[[dict[str, Any]], Workload]] = {
    "grid_sample": grid_sample.workload,
    "stack_group_points": operators.stack_group_points,
    "drop_out_v3": operators.drop_out_v3,
    "extract_glimpse_v2": operators.extract_glimpse_v2,
    "ger": operators.ger,
    "stack_ball_query": neighbours.stack_ball_query,
    "stack_furthest_point_sample": neighbours.stack_furthest_point_sample,
}


def _lowerings() -> list[str]:
    target = context.current().target
    # On the host, "auto" is simply one of the other two.
    has_auto = target and target.name != "host"
    return [
        *(["auto"] if has_auto else []),
        *([] if case.on_gpu() or library.extension is None else ["native"]),
        "jax",
    ]


def _consumed(function: Callable[..., jax.Array], weights: jax.Array, *arguments: Any) -> jax.Array:
    """A consumer that XLA can fuse with a pure-JAX producer, so that its result is never stored."""
    return (function(*arguments).astype(jnp.float32) * weights).sum(-1)


def _peers(work: Workload, dy: np.ndarray | None) -> dict[str, Contender]:
    floating = work.arguments[: work.moving]
    peers = work.peers(dy, *floating)
    is_half = any(array.dtype != np.float32 for array in floating)
    if not is_half or all(peer.comparable for peer in peers.values()):
        return peers
    # Peers round every step in a half type, so their set-up is checked in float32 instead.
    wide = work.peers(*(None if a is None else a.astype(np.float32) for a in (dy, *floating)))
    return {
        name: dataclasses.replace(peer, comparable=wide[name].run) for name, peer in peers.items()
    }


def cases_of(operator: str, row: dict[str, Any], directions: Sequence[str]) -> Iterator[Case]:
    work = OPERATORS[operator](row)
    ours = {name: functools.partial(work.function, lowering=name) for name in _lowerings()}
    result = jax.eval_shape(ours["jax"], *work.arguments)
    y = case.normal(2, result.shape, result.dtype)
    for direction in directions if work.moving else {"forward"}.intersection(directions):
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
            contenders |= _peers(work, dy)
            contenders |= case.copy_floor(y, *([] if dy is None else work.arguments[: work.moving]))
        yield Case(operator, row["name"], direction, contenders, case.tolerance_for(y.dtype))
