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
from benchmarks import allocator, plot, report, rows, timing
from benchmarks.case import peer


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    add = parser.add_argument
    rows.add_arguments(parser)
    add(
        "--direction",
        type=str.lower,
        choices=report.DIRECTIONS,
        help="backward includes forward; fused puts our lowerings inside a larger function",
    )
    add("--megabytes", type=float, help="grow each batch until its call moves this much")
    add("--device", type=str.lower, choices=("cpu", "gpu"), default="cpu")
    add("--target", default="host", help='a chip, whose routing the contender "auto" then follows')
    add(
        "--malloc",
        type=str.lower,
        choices=allocator.MODES,
        default="system",
        help="system (the default) leaves malloc as it is; reuse spares every contender its page"
        " faults",
    )
    add("--costs", action="store_true", help="also print compile time and peak memory")
    add("--json", type=Path, metavar="FILE", help="write the results here")
    add("--chart", type=Path, metavar="FILE", help="draw each row's speed-up here")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    chosen = rows.chosen(parser, options)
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
    if options.megabytes:
        chosen = list(rows.enlarged(chosen, options.megabytes))
    results: dict[str, Any] = {
        "format": report.FORMAT_VERSION,
        "machine": report.machine(),
        "target": target.name,
        "malloc": options.malloc,
        "rows": [],
    }
    disagreements = []
    try:
        for operator, row in (progress := tqdm(chosen, unit="row", leave=False, disable=None)):
            progress.set_description(row["name"])
            if progress.disable:
                print(row["name"], file=sys.stderr, flush=True)
            with jax_cann.use_target(target):
                for case in rows.cases_of(operator, row, directions):
                    try:
                        timing.check_agreement(case)
                    except ValueError as error:
                        disagreements.append(str(error))
                        continue
                    results["rows"].append(report.row(case, timing.measure(case, options.rounds)))
            # After every row, so that a run that is cut off still reports.
            if options.json:
                options.json.write_text(json.dumps(results, indent=1) + "\n")
    finally:
        print(report.to_text(results, options.costs), *disagreements, sep="\n")
    if options.chart and results["rows"]:
        plot.draw(results, options.chart)
    if disagreements:
        sys.exit(f"{len(disagreements)} cases were not timed, because their contenders disagree")


if __name__ == "__main__":
    main()
