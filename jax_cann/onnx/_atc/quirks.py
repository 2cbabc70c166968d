"""Where ATC's parser for a node refuses it, or reads it as something else.

The facts are from CANN's public sources, at the commits in parsers.json. None has run in ATC.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jax_cann.onnx._atc.nodes import Node

OK, REFUSED, MISREAD = "ok", "refused", "misread"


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


def _resizes_otherwise_than_images(node: Node) -> bool:
    """False where the shapes are not known."""
    before, after = node.input_shape(0), node.outputs[0].shape
    if before is None or after is None:
        return False
    leading = zip(before[:2], after[:2], strict=False)
    return len(before) != 4 or any(a != b and type(a) is type(b) is int for a, b in leading)


_SAME = ("SAME_UPPER", "SAME_LOWER")
_PADS = "give explicit pads"

# fmt: off
QUIRKS = (
    Quirk("ArgMax ArgMin", lambda n: n.differs(select_last_index=0),
          REFUSED, "select_last_index=1", "reverse the axis first", "42"),
    Quirk("AveragePool", lambda n: n.has("auto_pad", "SAME_LOWER"),
          MISREAD, "SAME_LOWER is read as SAME_UPPER", _PADS, "119-125"),
    Quirk("AveragePool", lambda n: n.window_rank == 3 and n.has("auto_pad", *_SAME),
          MISREAD, "auto_pad is dropped in 3-D", _PADS, "233-258"),
    Quirk("Conv", lambda n: n.window_rank == 0,
          REFUSED, "no attribute tells its rank", "give kernel_shape", "95-100"),
    Quirk("Conv", lambda n: n.window_rank == 3 and n.has("auto_pad", *_SAME),
          REFUSED, "auto_pad in 3-D", _PADS, "190"),
    Quirk("ConvTranspose", lambda n: n.has("kernel_shape", None),
          REFUSED, "no kernel_shape", "give kernel_shape", "155"),
    Quirk("GatherND", lambda n: n.differs(batch_dims=0),
          REFUSED, "batch_dims other than 0", "put the batch into the indices", "29-37"),
    Quirk("GridSample", lambda n: n.has("mode", None) or n.has("padding_mode", None),
          MISREAD, "a missing mode or padding_mode is passed on empty", "write both out", "24-53"),
    Quirk("GridSampleV2", lambda n: n.differs(scheduler_mode=0) and not n.differs(channel_last=0),
          REFUSED, "scheduler_mode=1 needs channel_last=1", "use scheduler_mode=0", "58-103"),
    Quirk("MaxPool", lambda n: any(n.proto.output[1:]) or n.differs(storage_order=0),
          REFUSED, "the Indices output or storage_order=1", "leave them out", "91, 124"),
    Quirk("MaxPool", lambda n: n.window_rank < 3 and max(n.attributes.get("dilations", [1])) > 1,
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
    Quirk("Resize", lambda n: not n.differs(mode="nearest") and _resizes_otherwise_than_images(n),
          MISREAD, "nearest is taken to resize only H and W of (N, C, H, W)",
          "transpose or reshape to that, or use Gather", "90-109, 157-164"),
    Quirk("Resize", lambda n: n.differs(mode="nearest") and len(n.input_shape(0) or range(4)) != 4,
          REFUSED, "the operator is declared for 4-D only (an inference)",
          "reshape to 4-D, or use matrix products", "121-125"),
    Quirk("RoiAlign", lambda n: n.differs(mode="avg"),
          MISREAD, "mode is ignored, so max pools as avg",
          "sample finely, then MaxPool, which only comes near", "34-44"),
    Quirk("ScatterElements", lambda n: n.has("reduction", "max", "min"),
          REFUSED, "it has no reduction max or min",
          "export from JAX with a fixed batch, or do without the reduction", "35-42"),
    Quirk("ScatterND", lambda n: n.has("reduction", "mul"),
          REFUSED, "neither parser multiplies", "use ScatterElements", "77-106"),
    Quirk("ScatterND", lambda n: n.has("reduction", "add", "max", "min"),
          MISREAD, "one of its two parsers ignores reduction", "use ScatterElements", "77-106"),
    Quirk("Shape", lambda n: n.differs(start=0, end=None),
          MISREAD, "start and end are ignored", "slice the whole shape", "20-23"),
)
# fmt: on

# The way out for nodes that have no parser.
WITHOUT_PARSER = {
    "Loop": "give the loop a fixed length that is short enough to unroll, or export its body alone",
    "Scan": "unroll it",
    "RNN": "unroll it",
}
LAST_OPSET = 18
