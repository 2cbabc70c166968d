"""A report on one screen: the verdict, then the problems by kind."""

import collections
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from jax_cann._base.table import printable
from jax_cann.onnx._atc.quirks import MISREAD, REFUSED
from jax_cann.onnx._check.report import NodeReport, Precision, Report
from jax_cann.targets._rules import AI_CORE, AI_CPU, NONE, UNKNOWN

_WIDTH, _MOST_GROUPS, _MOST_NAMES, _LONGEST_NAME = 100, 3, 4, 70
_ROUTES = {
    AI_CORE: "on the AI Core",
    AI_CPU: "on the slow AI CPU",
    NONE: "with no kernel",
    UNKNOWN: "unknown",
}


def _count(number: int, noun: str = "node") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def _some(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(_short, names[:most])) + more


def _kinds(nodes: Iterable[NodeReport]) -> str:
    counts = collections.Counter(node.op for node in nodes).most_common()
    return _some([f"{count} {op}" for op, count in counts], 6)


def _percent(share: float) -> str:
    return "unbounded (inf, NaN or another shape)" if math.isinf(share) else f"{100 * share:.3g}%"


def _verdict(report: Report) -> str:
    counts = collections.Counter(node.parser for node in report.nodes)
    faults = [f"{_count(counts[kind])} {kind}" for kind in (REFUSED, MISREAD) if counts[kind]]
    precision = {True: "holds", False: "does not hold", None: "is not tested"}
    return (
        f"{'OK' if report.ok else 'NOT OK'}: {report.model} on {report.target}:"
        f" {', '.join(faults) or 'every node parses'}, and {report.precision.mode}"
        f" {precision[report.precision.holds]}."
    )


def _grouped(nodes: Sequence[NodeReport], *fields: str) -> Iterator[str]:
    """`fields` name the kind, the reason, the way out and perhaps the source."""
    groups: dict[tuple[str, ...], list[NodeReport]] = {}
    for node in nodes:
        groups.setdefault(tuple(getattr(node, field) for field in fields), []).append(node)
    ranked = sorted(groups.items(), key=lambda pair: -len(pair[1]))
    for (kind, reason, way_out, *source), own in ranked[:_MOST_GROUPS]:
        yield f"  {kind}: {_kinds(own)}, first {_short(own[0].name)}: {reason}."
        yield f"    The way out: {way_out}." + "".join(f" ({each})" for each in source)
    if rest := [node for _, own in ranked[_MOST_GROUPS:] for node in own]:
        yield f"  Also {_kinds(rest)}. The JSON has every node."


def _parsing(report: Report) -> Iterator[str]:
    faulty = [node for node in report.nodes if node.parser in (REFUSED, MISREAD)]
    yield f"Parsers: {len(report.nodes) - len(faulty):,} of {_count(len(report.nodes))} ok"
    yield from _grouped(faulty, "parser", "reason", "way_out", "source")


def _routes(report: Report) -> Iterator[str]:
    working = [node for node in report.nodes if node.needs_kernel]
    by_route = {route: [node for node in working if node.route == route] for route in _ROUTES}
    counts = [f"{len(own):,} {_ROUTES[route]}" for route, own in by_route.items() if own]
    if idle := len(report.nodes) - len(working):
        counts.append(f"{idle:,} constant or moving no data")
    is_public = report.tables == "public"
    yield f"Routes, by {'the public sources' if is_public else report.tables}: {', '.join(counts)}"
    yield from _grouped(by_route[NONE] + by_route[AI_CPU], "route", "route_reason", "route_way_out")
    if unknown := by_route[UNKNOWN]:
        hint = " These may well have kernels: --cann-home tells." * is_public
        yield f"  unknown: {_kinds(unknown)}.{hint}"


def _precision(precision: Precision, kept: Sequence[str]) -> Iterator[str]:
    if precision.problem or not precision.outputs:
        yield f"Precision: {precision.problem or 'this mode rounds nothing'}"
        return
    yield (
        f"Precision, on {precision.inputs} inputs: error over each output's largest value,"
        f" against {_percent(precision.tolerance)}"
    )
    outputs = sorted(precision.outputs, key=lambda output: -output.error)
    for output in outputs[:_MOST_GROUPS]:
        first = f", first wrong at {_short(output.first_wrong)}" if output.first_wrong else ""
        yield f"  {_short(output.name)}: {_percent(output.error)}{first}"
    if rest := outputs[_MOST_GROUPS:]:
        yield f"  {_count(len(rest), 'more output')}, up to {_percent(rest[0].error)}"
    if precision.error_when_kept is not None:
        error = _percent(precision.error_when_kept)
        yield f"  Keeping {_count(len(kept))} in float32 brings it to {error}: {_some(kept)}"
    elif not precision.holds:
        yield "  No nodes that --keep_dtype can name mend it: use must_keep_origin_dtype."


def as_text(report: Report) -> str:
    def wrapped(line: str) -> str:
        indent = " " * (len(line) - len(line.lstrip()) + 2)
        return textwrap.fill(
            printable(line),
            _WIDTH,
            subsequent_indent=indent,
            break_on_hyphens=False,
        )

    findings = *_parsing(report), *_routes(report), *_precision(report.precision, report.keep_dtype)
    parts = [wrapped(_verdict(report)), "", *map(wrapped, findings), "", printable(report.atc), ""]
    return "\n".join([*parts, *(wrapped(f"- {note}") for note in report.notes)])
