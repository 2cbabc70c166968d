"""What ATC, Huawei's converter, makes of ONNX nodes. parsers.json and quirks.py hold the facts."""

import functools
import json
from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple

import onnx

from jax_cann.onnx._atc import quirks
from jax_cann.onnx._tidy.finish import all_nodes


class Finding(NamedTuple):
    node: str  # its name
    op: str
    verdict: str  # "refused" or "misread"
    reason: str
    way_out: str
    source: str  # in CANN; empty where it has no parser


@functools.cache
def _parsers() -> dict[tuple[str, str, int], str]:
    """The source file, by the key that ATC looks a parser up with."""
    table = json.loads(resources.files(__name__).joinpath("parsers.json").read_text("utf-8"))
    return {
        (parser["domain"], parser["op"], opset): parser["source"]
        for parser in reversed(table["parsers"])
        for opset in parser["opsets"]
    }


def _as_parsed(node: onnx.NodeProto) -> quirks.Node:
    values = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    texts = {name: v.decode(errors="replace") for name, v in values.items() if isinstance(v, bytes)}
    return quirks.Node(values | texts, list(map(bool, node.input)), list(map(bool, node.output)))


def findings(model: onnx.ModelProto) -> Iterator[Finding]:
    """Each node that ATC's public parsers would refuse or misread, in subgraphs too."""
    opsets = {each.domain or "ai.onnx": each.version for each in model.opset_import}
    for node in all_nodes(model.graph):
        domain, op = node.domain or "ai.onnx", node.op_type
        source = _parsers().get((domain, op, opsets[domain]))
        if source is None and op != "Constant":
            way_out = quirks.WITHOUT_PARSER.get(op, f"use another opset, up to {quirks.LAST_OPSET}")
            yield Finding(
                node.name,
                op,
                quirks.REFUSED,
                f"no public parser at opset {opsets[domain]}",
                way_out,
                "",
            )
            continue
        for quirk in quirks.QUIRKS:
            if op in quirk.ops.split() and quirk.applies(_as_parsed(node)):
                yield Finding(
                    node.name,
                    op,
                    quirk.verdict,
                    quirk.reason,
                    quirk.way_out,
                    f"{source}:{quirk.source}",
                )
