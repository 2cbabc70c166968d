"""How the CPU kernels speed up from 1 to 16 threads."""

import argparse
import functools
import statistics
from collections.abc import Sequence
from typing import Any

import jax

from benchmarks import case, report, rows, timing
from benchmarks.case import Case, Contender
from jax_cann._core import library


def _on_threads(count: int, contender: Contender) -> Contender:
    def run() -> Sequence[Any]:
        library.extension.force_thread_count(count)
        return contender.run()

    return Contender(run)


def _line(label: str, milliseconds: str, cells: Sequence[str]) -> None:
    # Each line as it comes, so that a run that is cut off still reports.
    print(f"{label:32}{milliseconds:>10}", *(f"{cell:>7}" for cell in cells), flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cores", description=__doc__)
    rows.add_arguments(parser)
    options = parser.parse_args(arguments)
    chosen = rows.chosen(parser, options)
    jax.config.update("jax_platforms", "cpu")
    counts = [count for count in (1, 2, 4, 8, 16) if count <= library.thread_count()]
    print(report.machine()["cpu"])
    _line("threads", "1, in ms", [str(count) for count in counts])

    gains: dict[str, list[list[float]]] = {}
    try:
        for operator, row in chosen:
            work = rows.OPERATORS[operator](row)
            native = functools.partial(work.function, lowering="native")
            y = jax.eval_shape(native, *work.arguments)
            for suffix in ("", ", backward")[: 1 + bool(work.moving)]:
                dy = case.normal(2, y.shape, y.dtype) if suffix else None
                call = case.in_jax(native, work.arguments, dy, work.moving)
                contenders = {str(count): _on_threads(count, call) for count in counts}
                seconds = timing.measure(Case(operator, "", "", contenders, 0), options.rounds)
                own = [seconds["1"] / time for time in seconds.values()]
                gains.setdefault(operator + suffix, []).append(own)
                _line(row["name"] + suffix, f"{seconds['1'] * 1e3:.3f}", [f"{g:.2f}x" for g in own])
    finally:
        library.extension.force_thread_count(0)
    print("\ngeometric means")
    for label, each in gains.items():
        _line(label, "", [f"{statistics.geometric_mean(g):.2f}x" for g in zip(*each, strict=True)])


if __name__ == "__main__":
    main()
