"""`explain`: what each chip would do with each operator call in a function."""

import dataclasses
import html
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params

from jax_cann import targets as profiles
from jax_cann._analysis.arguments import arrays_in, on_a_copy
from jax_cann._base.table import format_table
from jax_cann._core import context, cuda, library
from jax_cann._core.operation import Operation
from jax_cann._core.select import Choice, Request, lowering_for
from jax_cann.targets._chips import HOST
from jax_cann.targets._routing import route, way_out
from jax_cann.targets._rules import AI_CPU, NONE

_SCOPE = (
    "Only jax-cann's operators are listed. For a whole model, export it and run jax-cann check."
)


@dataclasses.dataclass(frozen=True)
class Record:
    op: str
    direction: str  # "forward" or "backward"
    source: str  # "file:line"
    target: str
    route: str  # "ai_core", "ai_cpu", "none", "unknown" or "host"
    compute_dtype: str
    lowering: str  # what runs here under that target: "native" or "jax"
    reason: str
    suggestion: str  # for a call that misses the AI Core; else empty


class Explanation(tuple[Record, ...]):
    """A sequence of records that prints as one table for each call."""

    _HEADER = ("target", "route", "dtype", "lowering", "notes")

    def _sections(self) -> Iterator[tuple[str, list[list[str]], list[str]]]:
        """Each call's title, its rows, and the notes that the rows refer to by number."""
        calls: list[list[Record]] = []
        for record in self:
            if not calls or record.target == calls[-1][0].target:
                calls.append([])
            calls[-1].append(record)
        for records in calls:
            remarks = [
                [r.reason, *([f"The way out: {r.suggestion}"] if r.suggestion else [])]
                for r in records
            ]
            notes = list(dict.fromkeys(remark for each in remarks for remark in each))
            rows = [
                [
                    r.target,
                    r.route,
                    r.compute_dtype,
                    r.lowering,
                    ", ".join(str(notes.index(n) + 1) for n in each),
                ]
                for r, each in zip(records, remarks, strict=True)
            ]
            first = records[0]
            yield f"{first.op}, {first.direction}, at {Path(first.source).name}", rows, notes

    def __repr__(self) -> str:
        sections = [
            "\n".join(
                [
                    title,
                    "",
                    format_table(self._HEADER, rows),
                    "",
                    *(f"{i}. {note}" for i, note in enumerate(notes, 1)),
                ]
            )
            for title, rows, notes in self._sections()
        ]
        listed = sections or ["The function calls no jax-cann operator that has a route."]
        return "\n\n".join([*listed, _SCOPE])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: Iterable[str]) -> str:
            texts = (
                f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells
            )
            return f"<tr>{''.join(texts)}</tr>"

        header = row("th", (field.name for field in dataclasses.fields(Record)))
        rows = "".join(row("td", dataclasses.astuple(record)) for record in self)
        return f"<table>{header}{rows}</table><p>{_SCOPE}</p>"


def _calls(jaxpr: Any) -> list[tuple[Request, str, list[Operation]]]:
    """A call may come to several primitives, such as one gradient for each input. Lists each call
    once, with its direction and those."""
    calls: list[tuple[Request, str, list[Operation]]] = []
    seen: dict[tuple[Request, str], list[Operation]] = {}
    for equation in jaxpr.eqns:
        choice = equation.params.get("choice")
        if isinstance(choice, Choice) and choice.request is not None:
            if (key := (choice.request, choice.direction)) not in seen:
                calls.append((*key, seen.setdefault(key, [])))
            seen[key].append(Operation.by_primitive[equation.primitive])
        for inner in jaxprs_in_params(equation.params):
            calls += _calls(inner)
    return calls


def _record(
    request: Request, direction: str, operations: list[Operation], target: profiles.Target
) -> Record:
    question = (request.call, target, request.settings.precision_mode, direction)
    routing = route(*question)
    lowering = lowering_for(request.call, request.lowering, routing.route)
    if lowering == "auto":
        platform = "cuda" if jax.devices()[0] in cuda.devices() else jax.default_backend()
        can_run = library.extension and any(o.custom_call_for(platform, "auto") for o in operations)
        lowering = "native" if can_run else "jax"
    return Record(
        request.call.op,
        direction,
        f"{request.site.file}:{request.site.line}",
        target.name,
        routing.route,
        routing.compute_dtype,
        lowering,
        routing.reason,
        way_out(*question) if routing.route in (AI_CPU, NONE) else "",
    )


def explain(
    fn: Callable[..., Any],
    *args: Any,
    targets: str | profiles.Target | Iterable[str | profiles.Target] | None = None,
    precision_mode: str | None = None,
) -> Explanation:
    """Traces `fn(*args)`, without running it, and routes each call of our operators on each target.

    It says nothing of the rest of the function. `jax_cann.onnx.check` does, for its export.

    Args:
        fn: a function, or a Flax NNX model. Pass a model that draws random numbers as `fn` or
            in `args`, not in a closure: its state is then copied, and left as it was.
        args: pytrees. Arrays and `jax.ShapeDtypeStruct`s are traced; other leaves are static.
        targets: one or several. None means all eight chips. Every call is shown on every one,
            whatever its own `target` argument.
        precision_mode: as in `use_target`. None takes the context's.

    Returns:
        A sequence of records with the fields `op`, `direction`, `source`, `target`, `route`,
        `compute_dtype`, `lowering`, `reason` and `suggestion`. It prints as a table.

    >>> import jax, jax_cann
    >>> x = jax.ShapeDtypeStruct((1, 3, 480, 640), "float32")
    >>> grid = jax.ShapeDtypeStruct((1, 480, 640, 2), "float32")
    >>> (record,) = jax_cann.explain(jax_cann.grid_sample, x, grid, targets="ascend310p")
    >>> record.route, record.suggestion
    ('ai_cpu', 'sample 32 channels a call, splitting or padding them')
    """
    asked = profiles.names() if targets is None else targets
    chips = dict.fromkeys(
        map(profiles.get, [asked] if isinstance(asked, str | profiles.Target) else asked)
    )
    of_arrays, arrays = on_a_copy(fn, args)
    mode = context.checked_precision_mode(precision_mode)
    with context.changed(target=HOST, precision_mode=mode, explaining=True):
        traced = jax.make_jaxpr(lambda *values: arrays_in(of_arrays(*values)))(*arrays)
    calls = _calls(traced.jaxpr)
    return Explanation(_record(*call, chip) for call in calls for chip in chips)
