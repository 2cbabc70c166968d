"""The speed targets on an H100, and the benchmark's verdict on each."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

# Operator, direction, the other contender, and our least speed over its speed.
_TARGETS = [
    ("grid_sample", "forward", "pytorch", 1.5),
    ("grid_sample", "backward", "pytorch", 2.0),
    ("drop_out_v3", "forward", "pytorch", 1.5),
    (None, "forward", "copy floor", 0.5),
]


def _gain(rows: Sequence[Any], operator: str | None, direction: str, over: str) -> list[float]:
    return [
        row["seconds"][over] / row["seconds"]["native"]
        for row in rows
        if operator in (None, row["operator"])
        and row["direction"] == direction
        and {over, "native"} <= row["seconds"].keys()
    ]


def verdicts(rows: Sequence[Any]) -> Iterator[str]:
    for operator, direction, over, least in _TARGETS:
        label = f"{operator or 'all rows'}, {direction}, over {over}"
        if gains := _gain(rows, operator, direction, over):
            mean = statistics.geometric_mean(gains)
            verdict = "meets" if mean >= least else "MISSES"
            yield f"{label}: {mean:.2f}x on {len(gains)} rows, which {verdict} {least}x"
        else:
            yield f"{label}: not measured"


def over_pure_jax(rows: Sequence[Any]) -> Iterator[str]:
    """What decides whether "auto" should take a kernel."""
    for operator, direction in dict.fromkeys((r["operator"], r["direction"]) for r in rows):
        if gains := _gain(rows, operator, direction, "jax"):
            mean, worst = statistics.geometric_mean(gains), min(gains)
            yield f"{operator}, {direction}, over pure JAX: {mean:.2f}x, at worst {worst:.2f}x"
