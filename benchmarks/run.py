"""Times jax-cann's lowerings beside their peers."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

import jax_cann
from benchmarks import allocator, plot, report, timing
from benchmarks.case import peer
from benchmarks.rows import OPERATORS, cases_of


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="run only the rows whose name or operator contains one of these")
    add(
        "--direction",
        type=str.lower,
        choices=report.DIRECTIONS,
        help="backward includes forward; fused puts our lowerings inside a larger function",
    )
    add("--rounds", type=int, default=7, help="turns for each contender (default: 7)")
    add(
        "--workloads", type=Path, default=Path(__file__).with_name("workloads.json"), metavar="FILE"
    )
    add("--device", type=str.lower, choices=("cpu", "gpu"), default="cpu")
    add("--target", default="host", help='a chip, whose routing the contender "auto" then follows')
    add(
        "--malloc",
        type=str.lower,
        choices=allocator.MODES,
        default="reuse" if allocator.can_reuse() else "system",
        help="reuse (the default with glibc) spares every contender its page faults;"
        " system leaves malloc as it is",
    )
    add("--costs", action="store_true", help="also print compile time and peak memory")
    add("--json", type=Path, metavar="FILE", help="write the results here")
    add("--chart", type=Path, metavar="FILE", help="draw each row's speed-up here")
    return parser


def _chosen_rows(workloads: dict[str, Any], names: Sequence[str]) -> list[tuple[str, Any]]:
    return [
        (operator, row)
        for operator in OPERATORS
        for row in workloads.get(operator, [])
        if not names or any(name.lower() in f"{operator} {row['name']}".lower() for name in names)
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        workloads = json.loads(options.workloads.read_bytes())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.workloads}: {error}")
    rows = _chosen_rows(workloads, options.names)
    if not rows:
        known = ", ".join(row["name"] for _, row in _chosen_rows(workloads, []))
        parser.error(f"no row matches {' or '.join(options.names)}; the rows are {known}")
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {options.rounds}")
    for path in filter(None, (options.json, options.chart)):
        if not path.parent.is_dir():
            parser.error(f"cannot write {path}: its folder does not exist")
    try:
        target = jax_cann.targets.get(options.target)
    except ValueError as error:
        parser.error(str(error))
    if options.malloc == "reuse":
        if not allocator.can_reuse():
            parser.error("--malloc reuse needs glibc: pass --malloc system")
        # Before XLA starts its threads.
        allocator.reuse_freed_memory()
    if options.device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    elif jax.default_backend() != "gpu":
        parser.error("--device gpu needs a GPU and a build of JAX for it")
    for name in ("torch", "onnxruntime", "cv2"):
        if not peer(name):
            print(f"{name} is not installed, and is skipped", file=sys.stderr)

    directions = [options.direction] if options.direction else ["forward", "backward"]
    measured = []
    for operator, row in (progress := tqdm(rows, unit="row", leave=False, disable=None)):
        progress.set_description(row["name"])
        if progress.disable:
            print(row["name"], file=sys.stderr, flush=True)
        with jax_cann.use_target(target):
            for case in cases_of(operator, row, directions):
                timing.check_agreement(case)
                measured.append(report.row(case, timing.measure(case, options.rounds)))

    results = {
        "format": report.FORMAT_VERSION,
        "machine": report.machine(),
        "target": target.name,
        "malloc": options.malloc,
        "rows": measured,
    }
    print(report.to_text(results, options.costs))
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    if options.chart:
        plot.draw(results, options.chart)


if __name__ == "__main__":
    main()
