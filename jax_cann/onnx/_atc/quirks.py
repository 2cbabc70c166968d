"""Where ATC's parser for a node refuses it, or reads it as something else.

The facts are from CANN's public sources, at the commits in parsers.json. None has run in ATC.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

REFUSED, MISREAD = "refused", "misread"


class Node(NamedTuple):
    """What a parser sees of a node."""

    attributes: dict[str, Any]
    inputs: list[bool]  # whether each is given
    outputs: list[bool]

    def has_input(self, index: int) -> bool:
        return any(self.inputs[index : index + 1])

    def differs(self, **defaults: Any) -> bool:
        return any(self.attributes.get(name, value) != value for name, value in defaults.items())

    def has(self, name: str, *values: Any) -> bool:
        return self.attributes.get(name) in values

    @property
    def rank(self) -> int:
        """Of a window, or 0 if no attribute tells it."""
        lengths = (
            len(self.attributes.get(name, ())) for name in ("kernel_shape", "strides", "dilations")
        )
        return max(*lengths, len(self.attributes.get("pads", ())) // 2)


class Quirk(NamedTuple):
    ops: str  # separated by spaces
    applies: Callable[[Node], bool]
    verdict: str
    reason: str
    way_out: str
    source: str  # lines of the node's parser, whose file is in parsers.json


def is_large_pool(window: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether a MaxPool takes the parser's path for the AI CPU."""
    return len(window) < 3 and (math.prod(window) > 255 or max(strides, default=1) > 63)


def _is_large_and_padded(node: Node) -> bool:
    given = node.attributes
    is_padded = (
        any(given.get("pads", ())) or node.differs(ceil_mode=0) or node.has("auto_pad", *_SAME)
    )
    return is_padded and is_large_pool(given.get("kernel_shape", ()), given.get("strides", ()))


def _rounds_otherwise(node: Node) -> bool:
    """ATC rounds as TensorFlow does for each coordinate mode that it knows."""
    if node.differs(mode="nearest"):
        return False
    coordinates = node.attributes.get("coordinate_transformation_mode", "half_pixel")
    if coordinates == "asymmetric":
        return not node.has("nearest_mode", "floor")
    is_known = coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners")
    return not (is_known and node.has("nearest_mode", "round_prefer_ceil"))


_SAME = ("SAME_UPPER", "SAME_LOWER")
_PADS = "give explicit pads"

# fmt: off
QUIRKS = (
    Quirk("ArgMax ArgMin", lambda n: n.differs(select_last_index=0),
          REFUSED, "select_last_index=1", "reverse the axis first", "42"),
    Quirk("AveragePool", lambda n: n.has("auto_pad", "SAME_LOWER"),
          MISREAD, "SAME_LOWER is read as SAME_UPPER", _PADS, "119-125"),
    Quirk("AveragePool", lambda n: n.rank == 3 and n.has("auto_pad", *_SAME),
          MISREAD, "auto_pad is dropped in 3-D", _PADS, "233-258"),
    Quirk("Conv", lambda n: n.rank == 0,
          REFUSED, "no attribute tells its rank", "give kernel_shape", "95-100"),
    Quirk("Conv", lambda n: n.rank == 3 and n.has("auto_pad", *_SAME),
          REFUSED, "auto_pad in 3-D", _PADS, "190"),
    Quirk("ConvTranspose", lambda n: n.has("kernel_shape", None),
          REFUSED, "no kernel_shape", "give kernel_shape", "155"),
    Quirk("ConvTranspose", lambda n: not n.has("output_shape", None),
          MISREAD, "output_shape gives this and later nodes SAME_LOWER", _PADS, "26, 181"),
    Quirk("GatherND", lambda n: n.differs(batch_dims=0),
          REFUSED, "batch_dims other than 0", "put the batch into the indices", "29-37"),
    Quirk("GridSample", lambda n: n.has("mode", None) or n.has("padding_mode", None),
          MISREAD, "a missing mode or padding_mode is passed on empty", "write both out", "24-53"),
    Quirk("GridSampleV2", lambda n: n.differs(scheduler_mode=0) and not n.differs(channel_last=0),
          REFUSED, "scheduler_mode=1 needs channel_last=1", "use scheduler_mode=0", "58-103"),
    Quirk("MaxPool", lambda n: any(n.outputs[1:]) or n.differs(storage_order=0),
          REFUSED, "the Indices output or storage_order=1", "leave them out", "91, 124"),
    Quirk("MaxPool", lambda n: n.rank < 3 and max(n.attributes.get("dilations", [1])) > 1,
          MISREAD, "dilations are dropped in 1-D and 2-D", "take the maximum of slices", "342-349"),
    Quirk("MaxPool", lambda n: n.has("auto_pad", "SAME_LOWER"),
          MISREAD, "SAME_LOWER is read as SAME_UPPER", _PADS, "148"),
    Quirk("MaxPool", _is_large_and_padded,
          MISREAD, "a large window drops auto_pad and ceil_mode, and pads with -65504",
          "pool one axis at a time", "178, 236, 312-316"),
    Quirk("Mod", lambda n: not n.differs(fmod=0),
          MISREAD, "fmod=0 is read as 1, which differs where the signs do",
          "use fmod=1, and correct the sign", "26"),
    Quirk("Pad", lambda n: n.has_input(3),
          REFUSED, "the input axes (an inference)", "give pads for every axis", "29-36"),
    Quirk("ReduceSumSquare", lambda n: n.has_input(1),
          REFUSED, "the input axes (an inference)", "use Mul and ReduceSum", "96-107, 162-168"),
    Quirk("Resize", _rounds_otherwise,
          MISREAD, "nearest_mode is never read", "use asymmetric and floor, or Gather", "20-58"),
    Quirk("Resize",
          lambda n: n.differs(cubic_coeff_a=-0.75, exclude_outside=0, extrapolation_value=0),
          MISREAD, "cubic_coeff_a, exclude_outside and extrapolation_value are never read",
          "use matrix products", "44-58"),
    Quirk("Resize",
          lambda n: n.differs(antialias=0, axes=None, keep_aspect_ratio_policy="stretch"),
          MISREAD, "antialias, axes and keep_aspect_ratio_policy are dropped",
          "use matrix products", "228-241"),
    Quirk("RoiAlign", lambda n: n.differs(mode="avg"),
          MISREAD, "mode is ignored, so max pools as avg",
          "sample finely, then MaxPool, which only comes near", "34-44"),
    Quirk("ScatterElements", lambda n: n.has("reduction", "max", "min"),
          REFUSED, "it has no reduction max or min", "export with a fixed batch", "35-42"),
    Quirk("ScatterND", lambda n: n.differs(reduction="none"),
          MISREAD, "one of its two parsers ignores reduction", "use ScatterElements", "77-106"),
    Quirk("Shape", lambda n: n.differs(start=0, end=None),
          MISREAD, "start and end are ignored", "slice the whole shape", "20-23"),
)
# fmt: on

# The way out for nodes that have no parser.
WITHOUT_PARSER = {
    "Loop": "give the loop a fixed length that is short enough to unroll, or export its body alone",
    "Scan": "unroll it",
}
LAST_OPSET = 18

# ONNX's GridSample becomes GridSampler2D, and not the GridSample that the chips' profiles describe.
# Its README does not name these chips, where aclnn runs it on the AI CPU
# (ops-cv/image/grid_sample/op_api/aclnn_grid_sampler2d.cpp:297-328).
WITHOUT_GRID_SAMPLER_2D = ("ascend310p", "ascend310b")
