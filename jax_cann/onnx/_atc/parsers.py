"""Whether ATC's public parsers take a node, and read it rightly."""

import functools
import json
from collections.abc import Iterable, Iterator
from importlib import resources
from typing import Any, NamedTuple

from jax_cann.onnx._atc import quirks
from jax_cann.onnx._atc.nodes import DEFAULT_DOMAIN, Node
from jax_cann.onnx._atc.quirks import LAST_OPSET, MISREAD, REFUSED

# Where ATC looks a parser up.
LOOKUP = "ge/parser/parser/onnx/onnx_parser.cc:412-456"


class Finding(NamedTuple):
    verdict: str
    reason: str
    way_out: str
    source: str


@functools.cache
def _parsers() -> dict[tuple[str, str], list[dict[str, Any]]]:
    table = json.loads(resources.files(__package__).joinpath("parsers.json").read_bytes())
    by_op: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for parser in table["parsers"]:
        by_op.setdefault((parser["domain"], parser["op"]), []).append(parser)
    return by_op


def parser_of(node: Node) -> dict[str, Any] | None:
    """Its entry in parsers.json. ATC tries no neighbouring opset."""
    if (node.domain, node.op) == (DEFAULT_DOMAIN, "Constant"):
        return {"becomes": ["Constant"], "source": "ge/parser/parser/onnx/onnx_parser.cc"}
    listed = _parsers().get((node.domain, node.op), ())
    return next((parser for parser in listed if node.opset in parser["opsets"]), None)


def nearest_parser(node: Node) -> dict[str, Any] | None:
    """The one that the node would get at another opset, if not at its own."""
    listed = _parsers().get((node.domain, node.op), ())
    return parser_of(node) or max(listed, key=lambda parser: max(parser["opsets"]), default=None)


def _without_parser(node: Node) -> Finding:
    if node.opset is None:
        reason = f"the model imports no opset for the domain {node.domain}"
        return Finding(REFUSED, reason, "add it to opset_import", LOOKUP)
    domain = "" if node.domain == DEFAULT_DOMAIN else f" of {node.domain}"
    if nearest := nearest_parser(node):
        way_out = f"export at opset {max(nearest['opsets'])}"
    elif node.op in quirks.WITHOUT_PARSER:
        way_out = quirks.WITHOUT_PARSER[node.op]
    elif not domain and node.opset > LAST_OPSET:
        way_out = f"export at opset {LAST_OPSET}"
    else:
        way_out = "write it with other nodes, or see whether your release of CANN parses it"
    return Finding(REFUSED, f"no public parser at opset {node.opset}{domain}", way_out, LOOKUP)


def _quirks_of(node: Node, source: str) -> list[Finding]:
    try:
        return [
            Finding(quirk.verdict, quirk.reason, quirk.way_out, f"{source}:{quirk.source}")
            for quirk in quirks.QUIRKS
            if node.op in quirk.ops.split() and quirk.applies(node)
        ]
    except (TypeError, ValueError, IndexError):
        return [Finding(REFUSED, "it is not valid ONNX", "run onnx.checker to see why", source)]


def findings(nodes: Iterable[Node]) -> Iterator[tuple[Node, Finding]]:
    """For each node that ATC would refuse or misread, the gravest cause."""
    # The parser of ConvTranspose keeps this from one node to the next.
    is_same_lower = False
    for node in nodes:
        if (parser := parser_of(node)) is None:
            yield node, _without_parser(node)
            continue
        found = _quirks_of(node, parser["source"])
        if node.op == "ConvTranspose":
            given = {attribute.name for attribute in node.proto.attribute}
            is_same_lower = "output_shape" in given or (is_same_lower and "auto_pad" not in given)
            if is_same_lower:
                reason = "output_shape gives its node and later ones SAME_LOWER"
                way_out = "give explicit pads in its place"
                found.append(Finding(MISREAD, reason, way_out, f"{parser['source']}:26, 181"))
        if found:
            yield node, max(found, key=lambda finding: finding.verdict == REFUSED)
