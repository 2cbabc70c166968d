"""Show which chip has which kernel, or one chip in full."""

import argparse
import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from jax_cann import targets
from jax_cann._base.table import format_table
from jax_cann.targets._profile import DEFINED, OPERATORS
from jax_cann.targets._rules import CONDITIONS, NOTES

_SHORT = {"float16": "f16", "float32": "f32", "bfloat16": "bf16"}
_CAVEAT = "Read from CANN's sources and manuals, and not checked on a chip."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a chip's name or soc_version")
    parser.add_argument("--json", action="store_true", help="print JSON")


def _meaning(rule: str) -> str:
    return str((CONDITIONS.get(rule) or NOTES[rule]).__doc__)


def _cell(kernel: targets.Kernel) -> str:
    marks = ["R"] * kernel.precision_reduce + ["G"] * (kernel.gradient is not None)
    return ", ".join([" ".join(_SHORT[dtype] for dtype in kernel.dtypes), *marks])


def _rows(op: str) -> Iterator[list[str]]:
    chips: dict[str, list[str]] = {}
    for name in targets.names():
        if cell := _cell(targets.get(name).kernel(op)):
            chips.setdefault(cell, []).append(name.removeprefix("ascend"))
    for place, (cell, names) in enumerate(chips.items() or [("", [])]):
        others = "none" if op in DEFINED else "unknown"
        yield ["" if place else op, " ".join(names), cell, "" if place else others]


def matrix() -> str:
    rows = [row for op in OPERATORS for row in _rows(op)]
    return (
        f"{format_table(['operator', 'chips', 'AI Core kernels', 'other chips'], rows)}\n\n"
        "Most kernels have further conditions. R: marked PrecisionReduce. G: the gradient has a\n"
        "kernel too (ger's needs none)."
    )


def _kernel_lines(kernel: targets.Kernel) -> Iterator[str]:
    if kernel.dtypes:
        flags = {
            "DynamicShape": kernel.dynamic_shape,
            "DynamicRank": kernel.dynamic_rank,
            "DynamicFormat": kernel.dynamic_format,
            "PrecisionReduce": kernel.precision_reduce,
        }
        yield f"dtypes: {', '.join(kernel.dtypes)}"
        yield f"format: {kernel.format}; flags: {', '.join(name for name in flags if flags[name])}"
    else:
        yield "no kernel is registered" if kernel.op in DEFINED else "unknown"
    yield from (f"{_meaning(rule)} [{rule}]" for rule in kernel.conditions + kernel.notes)
    if kernel.dtypes and kernel.op in DEFINED and kernel.op != "ger":
        yield f"gradient: {'no kernel' if kernel.gradient is None else 'has a kernel'}"
    yield from (f"gradient: {_meaning(rule)} [{rule}]" for rule in kernel.gradient or ())
    if kernel.inferred:
        yield f"inferred: {kernel.inferred}"


def _details(chip: targets.Target) -> str:
    lines = [f"{chip.name}: {chip.product}", f"soc_version: {', '.join(chip.aliases) or '-'}"]
    for op in OPERATORS:
        lines += ["", op, *(f"  {line}" for line in _kernel_lines(chip.kernel(op)))]
    return "\n".join(lines)


def _as_json(chip: targets.Target) -> dict[str, Any]:
    kernels = {op: dataclasses.asdict(chip.kernel(op)) for op in OPERATORS}
    return dataclasses.asdict(chip) | {"kernels": kernels}


def run(options: argparse.Namespace) -> None:
    try:
        chips = [
            targets.get(name)
            for name in (targets.names() if options.name is None else [options.name])
        ]
    except ValueError as error:
        options.fail(str(error))
    if chips[0].name == "host":
        options.fail("host is this machine, and no chip: `jax-cann info` describes it")
    if options.json:
        described = [_as_json(chip) for chip in chips]
        print(json.dumps(described[0] if options.name else described, indent=2))
    else:
        print(f"{_details(chips[0]) if options.name else matrix()}\n\n{_CAVEAT}")
