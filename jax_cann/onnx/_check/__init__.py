"""The stages of a check: load, parse, place, simulate, and write the command."""

import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx

from jax_cann import targets
from jax_cann._base import checks
from jax_cann.onnx._atc import parsers
from jax_cann.onnx._atc.nodes import Node, flattened, nodes_of
from jax_cann.onnx._atc.placement import VIEWS, Placement, placement
from jax_cann.onnx._atc.quirks import OK, REFUSED
from jax_cann.onnx._check import command, loading, preparing
from jax_cann.onnx._check import inputs as feeding
from jax_cann.onnx._check.precision import Simulation
from jax_cann.onnx._check.report import NodeReport, Precision, Report
from jax_cann.onnx._check.runner import RunError, Runner
from jax_cann.targets._chips import HOST
from jax_cann.targets._routing import KEEP_DTYPES, MIXED, PRECISION_MODES
from jax_cann.targets._rules import UNKNOWN
from jax_cann.targets._tables import InstalledTables, Tables

_FUNCTION_CALL = parsers.Finding(
    REFUSED,
    "ATC reads no local functions",
    "save onnx.inliner.inline_local_functions(model), whose nodes are checked here too",
    parsers.LOOKUP,
)
_LIMITS = (
    "This is from CANN's public sources and has not run in ATC. The simulation rounds between"
    " nodes: it leaves out fusion, the order and width of sums, and chips that saturate."
)


def _checked_tolerance(value: Any) -> float:
    tolerance = float(checks.one_number("tolerance", value).item())
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a share such as 0.01, got {value!r}")
    return tolerance


def _tables(chip: targets.Target, cann_home: Any, notes: list[str]) -> tuple[Tables, str]:
    if cann_home is not None:
        return InstalledTables(chip, Path(cann_home)), str(cann_home)
    if home := os.environ.get("ASCEND_HOME_PATH", "").strip():
        try:
            return InstalledTables(chip, Path(home)), home
        except FileNotFoundError:
            notes.append(f"ASCEND_HOME_PATH has no tables for {chip.name}, so it is not used.")
    return Tables(chip), "public"


def _check_destination(path: Path, read: Sequence[Any]) -> None:
    """Before the search, which may be long."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: name a file in a folder that exists")
    if path.exists() and any(path.samefile(each) for each in read):
        raise ValueError(f"writing the nodes to keep would overwrite {path}: name another file")


def _node_report(node: Node, finding: parsers.Finding | None, place: Placement) -> NodeReport:
    parser = parsers.parser_of(node)
    return NodeReport(
        node.name or node.op,
        node.op,
        *(finding or (OK, "", "", parser["source"] if parser else "")),
        place.operators,
        place.route,
        place.reason,
        place.way_out,
        needs_kernel=not (node.is_folded or node.op in VIEWS or node.subgraphs),
    )


def _simulate(simulation: Simulation, plan: Precision, notes: list[str]) -> tuple[Precision, Any]:
    outputs = tuple(simulation.measure())
    holds = all(output.error <= plan.tolerance for output in outputs)
    result = dataclasses.replace(plan, holds=holds, outputs=outputs)
    if not simulation.is_finite_as_it_is():
        problem = f"on the {plan.inputs} inputs the model gives NaN even in float32: give others"
        return dataclasses.replace(result, holds=None, problem=problem), []
    if holds:
        return result, []
    kept, error, has_ended = simulation.mend()
    if not has_ended:
        notes.append("The search ran out of time, so fewer nodes may do.")
    return dataclasses.replace(result, error_when_kept=error), kept


def _remarks(nodes: Sequence[Node]) -> Iterator[str]:
    """Doubts that are too slight for a verdict."""
    unread = {
        f"{name} of {node.op}"
        for node in nodes
        if node.op in ("GRU", "LSTM", "Unique")
        for name in (parsers.parser_of(node) or {}).get("attributes_not_named", ())
        if any(attribute.name == name for attribute in node.proto.attribute)
    }
    if unread:
        yield f"The parsers' source never names {', '.join(sorted(unread))}, so ATC may ignore it."


def _borrowed_flags(nodes: Sequence[NodeReport], tables: Tables, mode: str) -> Iterator[str]:
    operators = {op for node in nodes if node.needs_kernel for op in node.operators}
    unlisted = (op for op in operators if tables.ai_core(op) is None)
    if mode == MIXED and (count := sum(tables.may_reduce(op) is not None for op in unlisted)):
        yield f"For {count} of the operators, another chip's flag PrecisionReduce stands in."


def _typed_nodes(model: onnx.ModelProto, weights: set[str], runner: Runner) -> list[Node]:
    preparing.add_types(model, runner)
    nodes = nodes_of(model, weights)
    for node in flattened(nodes):
        for name, value in zip(node.proto.output, node.outputs, strict=True):
            loading.check_elements(name, value.shape)
    return nodes


def check(
    given: Any,
    target: Any,
    inputs: Any,
    precision_mode: Any,
    tolerance: Any,
    keep_dtype: Any,
    cann_home: Any,
) -> Report:
    if (chip := targets.get(target)) == HOST:
        raise ValueError(f"target must be a chip, not the host: {', '.join(targets.names())}")
    mode = checks.option("precision_mode", precision_mode, PRECISION_MODES)
    origin = "seeded" if inputs is None else "given"
    precision = Precision(mode, _checked_tolerance(tolerance), origin, holds=True)
    notes: list[str] = []
    tables, tables_name = _tables(chip, cann_home, notes)
    model, files = loading.load(given)
    keep_file = None if keep_dtype is None else Path(keep_dtype)
    weights, weight_names = loading.take_weights(model)
    wanted = feeding.declared(model, weight_names)
    feeds = None if inputs is None else feeding.given(inputs, wanted)
    if keep_file:
        _check_destination(keep_file, files + [inputs] * isinstance(inputs, str | os.PathLike))
    shapes = (
        feeding.typical_shapes(wanted) if feeds is None else {k: a.shape for k, a in feeds.items()}
    )
    for name, shape in shapes.items():
        loading.check_elements(name, shape)
    feeding.fix_shapes(model, shapes)

    calls, kept = preparing.calls_of_functions(model), list[str]()
    with Runner() as runner:
        model = preparing.inlined(model, runner)
        loading.name_as_atc_does(model)
        nodes = _typed_nodes(model, weight_names, runner)
        try:
            if mode != KEEP_DTYPES:
                feeds = feeding.seeded(model, wanted, shapes) if feeds is None else feeds
                runner("keep_weights", weights)
                del weights
                if preparing.ask_runtime_for_types(model, nodes, runner):
                    nodes = nodes_of(model, weight_names)
                places = {node: placement(node, tables, mode) for node in flattened(nodes)}
                simulation = Simulation(
                    model, nodes, places, mode, precision.tolerance, feeds, runner
                )
                precision, kept = _simulate(simulation, precision, notes)
        except RunError as error:
            problem = f"onnxruntime cannot run the model on the {origin} inputs: {error}"
            precision = dataclasses.replace(precision, holds=None, problem=problem)

    every = list(flattened(nodes))
    found = dict(parsers.findings(every))
    reports = [
        _node_report(n, _FUNCTION_CALL, Placement(UNKNOWN, _FUNCTION_CALL.reason)) for n in calls
    ]
    reports += [_node_report(n, found.get(n), placement(n, tables, mode)) for n in every]
    if keep_file and precision.holds is not None:
        keep_file.write_text("".join(f"{name}\n" for name in kept), "utf-8")
    elif kept:
        notes.append(
            "--keep-dtype FILE writes the nodes to keep, and adds that file to the command."
        )
    path = files[0] if files else Path("model.onnx")
    atc, caveats = command.atc(path, target, shapes, wanted, mode, keep_file if kept else None)
    return Report(
        ok=not (found or calls) and bool(precision.holds),
        model=str(path),
        target=chip.name,
        tables=tables_name,
        input_shapes=shapes,
        precision=precision,
        keep_dtype=kept,
        atc=atc,
        notes=(
            *notes,
            *caveats,
            *_remarks(every),
            *_borrowed_flags(reports, tables, mode),
            _LIMITS,
        ),
        nodes=tuple(reports),
    )
