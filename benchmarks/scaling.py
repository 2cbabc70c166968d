"""Call overhead, vmap, growth with size, and memory over many calls."""

import functools
import json
import resource
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import jax_cann
from benchmarks import case, grids, rows, timing
from benchmarks.case import Case, Contender
from jax_cann._base.table import format_table

_sample = functools.partial(jax_cann.grid_sample, lowering="native")


def _ratio(ours: Contender, baseline: Contender) -> str:
    seconds = timing.measure(Case("", "", "", {"ours": ours, "baseline": baseline}, 0), 9)
    return f"{seconds['ours'] / seconds['baseline']:.2f}x"


def _warp(batch: int, channels: int, lines: int) -> tuple[Any, Any]:
    grid = grids.make("smooth", batch, (128, 128), (lines, 128), False)
    return case.normal(0, (batch, channels, 128, 128), "float32"), grid


def _tiny_calls() -> Iterator[list[str]]:
    x, v, one = jnp.ones((1, 1, 4, 4)), jnp.ones(4), jnp.ones(1, int)
    calls: dict[str, tuple[Callable[..., Any], tuple[Any, ...]]] = {
        "grid_sample": (jax_cann.grid_sample, (x, jnp.zeros((1, 2, 2, 2)))),
        "drop_out_v3": (lambda x: jax_cann.drop_out_v3(x, 0.5, 1)[0], (x,)),
        "stack_group_points": (jax_cann.stack_group_points, (x[0, 0], one, one[None], one)),
        "extract_glimpse_v2": (
            lambda x, o: jax_cann.extract_glimpse_v2(x, (1, 2), o, noise="zero"),
            (x, v[None, :2]),
        ),
        "ger": (jax_cann.ger, (v, v)),
    }

    def called(function: Callable[..., Any], *arguments: Any) -> Contender:
        return Contender(lambda: function(*arguments).block_until_ready())

    add_one = called(jax.jit(lambda a: a + 1), x)
    for name, (function, arguments) in calls.items():
        ratios = [_ratio(called(f, *arguments), add_one) for f in (jax.jit(function), function)]
        yield [f"a tiny {name}, jitted and eager", "a jitted `a + 1`", ", ".join(ratios)]


def _growth() -> Iterator[list[str]]:
    x, grid = _warp(16, 3, 128)
    mapped = case.in_jax(jax.vmap(_sample), (x[:, None], grid[:, None]))
    yield [
        "`vmap` over 16 images",
        "one call on the batch",
        _ratio(mapped, case.in_jax(_sample, (x, grid))),
    ]

    def with_gradients(batch: int, lines: int) -> Contender:
        dy = case.normal(1, (batch, 3, lines, 128), "float32")
        return case.in_jax(_sample, _warp(batch, 3, lines), dy, 2)

    small = with_gradients(4, 128)
    for what, large in (("batch", with_gradients(40, 128)), ("points", with_gradients(4, 1280))):
        memory = (large.peak_bytes or 0) / (small.peak_bytes or 1)
        yield [
            f"ten times the {what}: time, memory",
            "the call itself",
            f"{_ratio(large, small)}, {memory:.2f}x",
        ]


def _growth_of_rows() -> Iterator[list[str]]:
    """Each operator's first row, with one size changed."""
    workloads = json.loads(Path(__file__).with_name("workloads.json").read_bytes())
    for operator, key, whole in (
        ("multi_scale_deformable_attn", "queries", 100000),
        ("roi_align", "boxes", 2000),
        ("nms", "boxes", 60000),
        ("stack_knn", "batch", 10),
    ):
        works = [
            rows.OPERATORS[operator](workloads[operator][0] | {key: n})
            for n in (whole, whole // 10)
        ]
        ratios = []
        for lowering in ("native", "jax"):
            large, small = (
                case.in_jax(functools.partial(work.function, lowering=lowering), work.arguments)
                for work in works
            )
            memory = (large.peak_bytes or 0) / (small.peak_bytes or 1)
            ratios.append(f"{lowering} {_ratio(large, small)}, {memory:.2f}x")
        yield [
            f"{operator}, ten times the {key}: time, memory",
            "the call itself",
            "; ".join(ratios),
        ]


def _memory_over_many_calls() -> list[str]:
    x, grid = (
        case.normal(0, (1, 16, 32, 32), "float32"),
        grids.make("random", 1, (32, 32), (64, 64), False),
    )
    run = case.in_jax(_sample, (x, grid), case.normal(1, (1, 16, 64, 64), "float32"), 2).run
    peaks = []
    for calls in (1000, 10_000):
        for _ in range(calls):
            run()
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return ["resident memory after 10,000 more calls", "after 1,000", f"{peaks[1] / peaks[0]:.3f}x"]


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    print(
        format_table(
            ["what", "against", "ratio"],
            [_memory_over_many_calls(), *_tiny_calls(), *_growth(), *_growth_of_rows()],
        )
    )
