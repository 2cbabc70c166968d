"""The CANN operators that a node becomes, where a chip runs them, and in which dtype."""

import math
from collections.abc import Callable
from typing import NamedTuple

from jax_cann.onnx._atc.nodes import Node
from jax_cann.onnx._atc.parsers import nearest_parser
from jax_cann.onnx._atc.quirks import is_large_pool
from jax_cann.targets import _routing
from jax_cann.targets._routing import FORCE_FLOAT16, FORWARD, KEEP_DTYPES
from jax_cann.targets._rules import AI_CORE, AI_CPU, NONE, UNKNOWN, Call
from jax_cann.targets._tables import Tables

_FLOATS = ("float16", "bfloat16", "float32")
_WORST_FIRST = (NONE, AI_CPU, UNKNOWN, AI_CORE)
# Beside other operators, these only arrange the inputs and results.
_HELPERS = frozenset(
    {"Cast", "Empty", "ExpandDims", "Flatten", "Identity", "Reshape", "Shape", "Squeeze"}
    | {"TensorMove", "Unsqueeze"}
)
# They move no data, so we infer that the graph compiler needs no kernel for them.
VIEWS = frozenset({"Constant", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
_SCATTERS = {"add": "ScatterNdAdd", "max": "ScatterNdMax", "min": "ScatterNdMin"}
# Where a parser picks one of several.
_CHOICES: dict[str, Callable[[Node], str]] = {
    "AveragePool": lambda n: "AvgPool3D" if n.window_rank == 3 else "AvgPoolV2",
    "Clip": lambda n: "ClipByValue",
    "Conv": lambda n: "Conv3D" if n.window_rank == 3 else "Conv2D",
    "ConvTranspose": lambda n: "Conv3DTranspose" if n.window_rank == 3 else "Conv2DTranspose",
    "Gemm": lambda n: "MatMulV2",
    "LayerNormalization": lambda n: "LayerNorm",
    "MaxPool": lambda n: "MaxPool3D" if n.window_rank == 3 else "MaxPoolV3",
    "OneHot": lambda n: "OneHot",
    "Resize": lambda n: "Resize" if n.differs(mode="nearest") else "ResizeNearestNeighborV2",
    "RoiAlign": lambda n: "ROIAlign",
    "ScatterND": lambda n: _SCATTERS.get(n.attributes.get("reduction", ""), "ScatterNdUpdate"),
    "Split": lambda n: "SplitV" if n.has_input(1) or "split" in n.attributes else "Split",
}
# The README of GridSampler2D leaves these out, and there aclnn runs it on the AI CPU
# (ops-cv/image/grid_sample/op_api/aclnn_grid_sampler2d.cpp:297-328).
_WITHOUT_GRID_SAMPLER_2D = ("ascend310p", "ascend310b")
_WITH_LARGE_POOLS = ("ascend950", "mc62")


class Placement(NamedTuple):
    route: str
    reason: str
    way_out: str = ""
    operators: tuple[str, ...] = ()
    # Whether it has a kernel in each, as far as is known.
    takes_float16: bool = True
    takes_float32: bool = True
    # The operators' flag PrecisionReduce.
    may_reduce: bool | None = None


def _operators_of(node: Node) -> tuple[str, ...]:
    if (parser := nearest_parser(node)) is None:
        return ()
    if node.op in _CHOICES and (chosen := _CHOICES[node.op](node)) in parser["becomes"]:
        return (chosen,)
    return tuple(op for op in parser["becomes"] if op not in _HELPERS) or tuple(parser["becomes"])


def _data_dtype(node: Node) -> str | None:
    values = node.outputs if node.op in ("Where", "ConstantOfShape", "OneHot") else node.inputs
    return values[0].dtype if values else None


def _usable(dtype: str | None, may_lower: bool) -> tuple[str | None, ...]:
    """The kernels that serve a node. ATC widens a half type where it must."""
    if dtype not in _FLOATS:
        return (dtype,)
    return dtype, "float32", *["float16"] * may_lower


def _of_operator(operator: str, dtype: str | None, tables: Tables, mode: str) -> Placement:
    listing, has_cpu = tables.ai_core(operator), tables.has_ai_cpu(operator)
    if listing is None and not tables.is_whole:
        also = ", only one for the AI CPU" * has_cpu
        return Placement(UNKNOWN, f"the public sources show no AI Core kernel for {operator}{also}")
    if listing is None:
        reason = f"the installed tables have no AI Core kernel for {operator}"
        way_out = "write it with other nodes, unless a graph pass of ATC's rewrites it"
        return Placement(AI_CPU if has_cpu else NONE, reason, way_out, takes_float16=not has_cpu)
    may_lower = mode == FORCE_FLOAT16 or (mode != KEEP_DTYPES and listing.reduce is not False)
    if any(map(listing.takes, _usable(dtype, may_lower))):
        half, single = listing.takes("float16"), listing.takes("float32")
        reason = f"{operator} is in {listing.source}"
        return Placement(AI_CORE, reason, takes_float16=half, takes_float32=single)
    taken = ", ".join(listing.dtypes or ())
    return Placement(
        AI_CPU if has_cpu else NONE if tables.is_whole else UNKNOWN,
        f"the AI Core kernel of {operator} takes {taken}, and not {dtype}",
        "cast its inputs to one of those, which may round them",
        takes_float16=False,
    )


def _of_own_sampler(node: Node, tables: Tables, mode: str) -> Placement | None:
    """The chips' profiles know the conditions of CANN's GridSample."""
    shape, is_last = node.input_shape(0) or (), node.differs(channel_last=0)
    sides = [size for size in (shape[1:-1] if is_last else shape[2:]) if isinstance(size, int)]
    if len(sides) != 2 or (dtype := node.inputs[0].dtype) is None:
        return None
    call = Call(
        "grid_sample",
        "grid_sample",
        dtype,
        channels=shape[-1 if is_last else 1],
        pixels=math.prod(sides),
        interpolation_mode=node.attributes.get("mode", "bilinear"),
        padding_mode=node.attributes.get("padding_mode", "zeros"),
        channel_last=is_last,
        scheduler_mode=node.attributes.get("scheduler_mode", 0),
    )
    question = call, tables.chip, mode, FORWARD
    route, computed_in, reason = _routing.route(*question)
    way_out = "" if route == AI_CORE else _routing.way_out(*question)
    return Placement(route, reason, way_out, takes_float16=computed_in == "float16")


def _by_exception(node: Node, tables: Tables, mode: str) -> Placement | None:
    chip, given = tables.chip.name, node.attributes
    if node.op == "GridSampleV2" and (tables.ai_core("GridSample") or not tables.is_whole):
        return _of_own_sampler(node, tables, mode)
    if node.op == "GridSample" and chip in _WITHOUT_GRID_SAMPLER_2D and not tables.is_whole:
        return Placement(
            AI_CPU,
            "ATC makes it GridSampler2D, which CANN's own code runs there (an inference)",
            "export from JAX with dialect='atc', whose node has an AI Core kernel for some calls",
            takes_float16=False,
        )
    is_large = node.op == "MaxPool" and is_large_pool(
        given.get("kernel_shape", ()), given.get("strides", ())
    )
    if is_large and chip not in _WITH_LARGE_POOLS:
        reason = "the parser sends it a window of over 255 cells, or a stride over 63"
        return Placement(AI_CPU, reason, "pool in several smaller steps", (), False)
    return None


def placement(node: Node, tables: Tables, precision_mode: str) -> Placement:
    """That of its worst operator."""
    try:
        operators = _operators_of(node)
        special = _by_exception(node, tables, precision_mode) if operators else None
    except (TypeError, ValueError):
        return Placement(UNKNOWN, "it is not valid ONNX")
    if not operators:
        return Placement(UNKNOWN, "no public parser says what it becomes")
    each = [_of_operator(op, _data_dtype(node), tables, precision_mode) for op in operators]
    worst = special or min(each, key=lambda place: _WORST_FIRST.index(place.route))
    if worst.route != AI_CORE and (node.is_folded or node.op in VIEWS or node.subgraphs):
        worst = Placement(UNKNOWN, "the graph compiler should need no kernel for it")
    flags = {tables.may_reduce(operator) for operator in operators}
    return worst._replace(
        operators=operators, may_reduce=False if False in flags else True in flags or None
    )
