"""A run's results as JSON (format 1, see docs/formats.md) and as tables."""

import importlib.metadata
import itertools
import platform
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

import jax_cann
from benchmarks.case import COPY_FLOOR, OURS, Case, peer
from jax_cann._base.table import format_table
from jax_cann._core import library

FORMAT_VERSION = 1
DIRECTIONS = {
    "forward": "forward",
    "backward": "forward plus backward",
    "fused": "followed by a weighted sum",
}
Row = dict[str, Any]


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.+)$", info.read_text(), re.M)) if info.exists() else {}
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    return (
        f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"
    )


def machine() -> dict[str, Any]:
    native = library.extension
    peers = {name: peer(name) for name in ("torch", "onnxruntime", "cv2")}
    return {
        "cpu": _cpu_name(),
        "device": jax.devices()[0].device_kind,
        "instruction_set": native.active_instruction_set() if native else None,
        "threads": library.thread_count() if native else None,
        "versions": {"jax_cann": jax_cann.__version__, "jax": importlib.metadata.version("jax")}
        | {name: str(module.__version__) for name, module in peers.items() if module},
    }


def row(case: Case, seconds: dict[str, float]) -> Row:
    jitted = {name: c for name, c in case.contenders.items() if c.compile_seconds is not None}
    return {
        "operator": case.operator,
        "name": case.name,
        "direction": case.direction,
        "seconds": seconds,
        "compile_seconds": {name: c.compile_seconds for name, c in jitted.items()},
        "peak_bytes": {name: c.peak_bytes for name, c in jitted.items()},
    }


def speed_up(row: Row, over: str | None = None, ours: str | None = None) -> float | None:
    """Of our first lowering over the fastest peer, unless others are named."""
    seconds = row["seconds"]
    peers = [over] if over else [name for name in seconds if name not in (*OURS, COPY_FLOOR)]
    times = [seconds[name] for name in peers if name in seconds]
    return min(times) / seconds[ours or next(iter(seconds))] if times else None


def groups(rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    operators = dict.fromkeys(row["operator"] for row in rows)
    for operator, direction in itertools.product(operators, DIRECTIONS):
        if chosen := [r for r in rows if (r["operator"], r["direction"]) == (operator, direction)]:
            yield f"{operator}, {DIRECTIONS[direction]}", chosen


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x"


def _speed_table(rows: Sequence[Row]) -> str:
    names = sorted(
        dict.fromkeys(name for row in rows for name in row["seconds"]), key=COPY_FLOOR.__eq__
    )
    ratios = {
        "vs fastest peer": [speed_up(row) for row in rows],
        "vs jax": [speed_up(row, "jax") for row in rows if row["direction"] == "fused"],
        "vs pytorch": [speed_up(row, "pytorch") for row in rows],
        "jax vs map_coordinates": [speed_up(row, "map_coordinates", "jax") for row in rows],
    }
    ratios = {title: values for title, values in ratios.items() if any(values)}
    body = [
        [row["name"]]
        + [f"{row['seconds'][name] * 1e3:.3f}" if name in row["seconds"] else "-" for name in names]
        + [_ratio(values[index]) for values in ratios.values()]
        for index, row in enumerate(rows)
    ]
    means = [statistics.geometric_mean(filter(None, values)) for values in ratios.values()]
    body.append(["geometric mean", *[""] * len(names), *map(_ratio, means)])
    return format_table(["ms", *names, *ratios], body)


def _cost_table(rows: Sequence[Row]) -> str:
    names = [name for name in OURS if name in rows[0]["seconds"]]
    header = [f"{name} {unit}" for unit in ("compile ms", "peak MB") for name in names]
    body = [
        [row["name"]]
        + [f"{row['compile_seconds'][name] * 1e3:.0f}" for name in names]
        + [f"{row['peak_bytes'][name] / 1e6:.1f}" for name in names]
        for row in rows
    ]
    return format_table(["", *header], body)


def to_text(results: dict[str, Any], costs: bool = False) -> str:
    host = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in host["versions"].items())
    parts = [
        f"{host['cpu']}, {host['instruction_set']}, {host['threads']} threads,"
        f" device {host['device']}, target {results['target']},"
        f" malloc {results.get('malloc', 'system')}\n{versions}"
    ]
    for title, rows in groups(results["rows"]):
        parts += [title, _speed_table(rows), *([_cost_table(rows)] if costs else [])]
    return "\n\n".join(parts)
