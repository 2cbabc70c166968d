"""From a row of workloads.json to its contenders."""

import argparse
import dataclasses
import functools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import attention, boxes, case, grid_sample, neighbours, operators
from benchmarks.case import Case, Contender, Workload
from jax_cann._core import context, cuda, library

OPERATORS: dict[str, Callable[[dict[str, Any]], Workload]] = {
    "grid_sample": grid_sample.workload,
    "stack_group_points": operators.stack_group_points,
    "drop_out_v3": operators.drop_out_v3,
    "extract_glimpse_v2": operators.extract_glimpse_v2,
    "ger": operators.ger,
    "stack_ball_query": neighbours.stack_ball_query,
    "stack_furthest_point_sample": neighbours.stack_furthest_point_sample,
    "stack_knn": neighbours.stack_knn,
    "multi_scale_deformable_attn": attention.workload,
    "roi_align": boxes.roi_align,
    "nms": boxes.nms,
    "grid_sample_uint8": grid_sample.photograph,
    "map_coordinates": grid_sample.drop_in,
}


_CPU_ONLY = ("extract_glimpse_v2", "ger", "nms")
# The sizes that grow with the batch. The searches are long at any size.
_BATCH_KEYS = {
    "grid_sample": ["x"],
    "drop_out_v3": ["x"],
    "stack_group_points": ["n", "m", "batch"],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", help="parts of the rows' names or operators, run in this order")
    add("--rounds", type=int, default=7, help="turns for each contender (default: 7)")
    add(
        "--workloads", type=Path, default=Path(__file__).with_name("workloads.json"), metavar="FILE"
    )


def chosen(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[tuple[str, Any]]:
    try:
        workloads = json.loads(options.workloads.read_bytes())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.workloads}: {error}")
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {options.rounds}")
    workloads["map_coordinates"] = [
        row for row in workloads.get("grid_sample", []) if grid_sample.suits_drop_in(row)
    ]
    every = [(operator, row) for operator in OPERATORS for row in workloads.get(operator, [])]
    names = [name.lower() for name in options.names] or [""]
    # A drop-in goes by its operator alone, or a row's name would pick it twice.
    labels = [op if op == "map_coordinates" else f"{op} {row['name']}".lower() for op, row in every]
    picked = (number for name in names for number, label in enumerate(labels) if name in label)
    rows = [every[number] for number in dict.fromkeys(picked)]
    if not rows:
        known = ", ".join(row["name"] for name, row in every if name != "map_coordinates")
        parser.error(f"no row matches {' or '.join(options.names)}; the rows are {known}")
    return rows


def _bytes_in(*arrays: Any) -> int:
    return sum(array.size * array.dtype.itemsize for array in arrays)


def enlarged(rows: Sequence[tuple[str, Any]], megabytes: float) -> Iterator[tuple[str, Any]]:
    """With batches whose arguments and result have at least that size."""
    for operator, row in rows:
        if operator in _BATCH_KEYS:
            work = OPERATORS[operator](row)
            y = jax.eval_shape(functools.partial(work.function, lowering="jax"), *work.arguments)
            # An odd factor keeps an odd size odd.
            factor = math.ceil(megabytes * 1e6 / _bytes_in(y, *work.arguments)) | 1
            grown = {
                key: [size[0] * factor, *size[1:]] if isinstance(size, list) else size * factor
                for key in _BATCH_KEYS[operator]
                for size in [row[key]]
            }
            yield operator, row | grown | {"name": f"{row['name']} x{factor}"}


def _lowerings(operator: str) -> list[str]:
    on_gpu = cuda.kernels is not None and operator not in _CPU_ONLY
    has_native = on_gpu if case.on_gpu() else library.extension is not None
    target = context.current().target
    # On the host, "auto" is simply one of the other two.
    has_auto = target and target.name != "host"
    return ["auto"] * bool(has_auto) + ["native"] * has_native + ["jax"]


def _consumed(function: Callable[..., jax.Array], weights: jax.Array, *arguments: Any) -> jax.Array:
    """A consumer that XLA can fuse with a pure-JAX producer, so that its result is never stored."""
    return (function(*arguments).astype(jnp.float32) * weights).sum(-1)


def _peers(work: Workload, dy: np.ndarray | None) -> dict[str, Contender]:
    floating = work.arguments[: work.moving]
    peers = work.peers(dy, *floating)
    is_half = any(array.dtype != np.float32 for array in floating)
    if not is_half or all(peer.comparable or peer.check_itself for peer in peers.values()):
        return peers
    # Peers round every step in a half type, so their set-up is checked in float32 instead.
    wide = work.peers(*(None if a is None else a.astype(np.float32) for a in (dy, *floating)))
    return {
        name: dataclasses.replace(peer, comparable=wide[name].run) for name, peer in peers.items()
    }


def cases_of(operator: str, row: dict[str, Any], directions: Sequence[str]) -> Iterator[Case]:
    work = OPERATORS[operator](row)
    ours = {name: functools.partial(work.function, lowering=name) for name in _lowerings(operator)}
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
            results = [y, *([] if dy is None else work.arguments[: work.moving])]
            if case.on_gpu():
                given = [*work.arguments, *([] if dy is None else [dy])]
                contenders |= case.device_copy(_bytes_in(*results, *given))
            else:
                contenders |= case.copy_floor(*results)
        yield Case(
            operator,
            row["name"],
            direction,
            contenders,
            work.tolerance or case.tolerance_for(y.dtype),
        )
