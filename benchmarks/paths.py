"""What each of grid_sample's paths gains, on the rows that take it."""

import argparse
import functools
import os
import re
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax

from benchmarks import case, report, rows, timing
from benchmarks.case import Contender, Workload
from jax_cann._base.table import format_table
from jax_cann._core import library

KERNELS = ("forward", "grad_x", "grad_grid")


def verbose(run: Callable[[], Any]) -> tuple[Any, list[str]]:
    """The finished result of `run`, and the lines that JAX_CANN_VERBOSE would print for it."""
    stderr = os.dup(2)
    with tempfile.TemporaryFile("w+") as file:
        os.dup2(file.fileno(), 2)
        library.extension.set_verbose(True)
        try:
            result = jax.block_until_ready(run())
        finally:
            library.extension.set_verbose(False)
            os.dup2(stderr, 2)
            os.close(stderr)
        file.seek(0)
        return result, [line for line in file.read().splitlines() if line.startswith("jax_cann_")]


def paths_in(lines: Sequence[str]) -> dict[str, list[str]]:
    """By kernel."""
    pattern = r"_sample_(grad_x|grad_grid|)_?v1 .* path=(\w+)(?: also=([\w,]+))?"
    found = re.findall(pattern, "\n".join(lines))
    return {kernel or "forward": f"{a},{b}".rstrip(",").split(",") for kernel, a, b in found}


def _kernels(work: Workload) -> Iterator[Contender]:
    sample = functools.partial(work.function, lowering="native")
    y = jax.eval_shape(sample, *work.arguments)
    dy, everything = case.normal(2, y.shape, y.dtype), case.with_gradients(sample, 2)
    for index in range(len(KERNELS)):
        yield case.jitted(lambda *arrays, i=index: [everything(*arrays)[i]], dy, *work.arguments)


def _without(paths: list[str], contender: Contender) -> Callable[[], Any]:
    def run() -> Any:
        library.extension.override_paths(paths, [])
        return contender.run()

    return run


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paths", description=__doc__)
    rows.add_arguments(parser)
    options = parser.parse_args(arguments)
    jax.config.update("jax_platforms", "cpu")
    gains: dict[tuple[str, str], list[tuple[float, str]]] = {}
    for operator, row in rows.chosen(parser, options):
        if operator != "grid_sample":
            continue
        for kernel, call in zip(KERNELS, _kernels(rows.OPERATORS[operator](row)), strict=True):
            usual = _without([], call)
            for path in set(paths_in(verbose(usual)[1]).get(kernel, [])) - {"general"}:
                gain = timing.speed_up(usual, _without([path], call), options.rounds)
                gains.setdefault((path, kernel), []).append((gain, row["name"]))
    library.extension.override_paths([], [])

    body = []
    for path in library.extension.path_names():
        for kernel in KERNELS:
            if own := sorted(gains.get((path, kernel), []), reverse=True):
                mean = statistics.geometric_mean(gain for gain, _ in own)
                best = ", ".join(f"{name} {gain:.2f}x" for gain, name in own[:3])
                body.append([path, kernel, str(len(own)), f"{mean:.2f}x", best])
    print(report.machine()["cpu"])
    print(format_table(["path", "kernel", "rows", "geometric mean", "its best rows"], body))


if __name__ == "__main__":
    main()
