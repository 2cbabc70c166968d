"""What `check` found. As JSON it is a stored format, which docs/formats.md describes."""

import dataclasses
import json
import math
from typing import Any

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class NodeReport:
    name: str
    op: str
    parser: str  # "ok", "refused" or "misread"
    reason: str
    way_out: str
    source: str  # in CANN
    operators: tuple[str, ...]
    route: str  # "ai_core", "ai_cpu", "none" or "unknown"
    route_reason: str
    route_way_out: str
    # False for a node that the converter computes, or that moves no data.
    needs_kernel: bool


@dataclasses.dataclass(frozen=True)
class Output:
    name: str
    error: float  # as a share of its largest value. Infinite if it overflows or becomes NaN.
    first_wrong: str | None  # a node's name


@dataclasses.dataclass(frozen=True)
class Precision:
    mode: str
    tolerance: float
    inputs: str  # "given" or "seeded"
    holds: bool | None  # None if the model could not be run
    outputs: tuple[Output, ...] = ()
    # The largest error of an output with the report's `keep_dtype`, if there is such a set.
    error_when_kept: float | None = None
    problem: str = ""  # why the model could not be run


def _with_null_for_infinity(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: None if value == math.inf else value for name, value in fields}


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    ok: bool
    model: str
    target: str
    tables: str  # "public", or the installation's folder
    input_shapes: dict[str, tuple[int, ...]]
    precision: Precision
    keep_dtype: list[str]
    atc: str
    notes: tuple[str, ...]
    nodes: tuple[NodeReport, ...]

    def to_json(self) -> str:
        fields = dataclasses.asdict(self, dict_factory=_with_null_for_infinity)
        return json.dumps({"format": FORMAT_VERSION} | fields, indent=1, allow_nan=False)

    def __repr__(self) -> str:
        from jax_cann.onnx._check.text import as_text

        return as_text(self)
