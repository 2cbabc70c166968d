"""The conditions that a profile's kernels name, each a small rule about one call."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

AI_CORE, AI_CPU, NONE, UNKNOWN, HOST = "ai_core", "ai_cpu", "none", "unknown", "host"
# The routes that miss the AI Core, as words before a chip's name.
FATES = {AI_CPU: "falls onto the slow AI CPU of", NONE: "has no kernel on"}

_SMALL_IMAGE = 20480  # C·H·W, where CANN changes kernel


@dataclasses.dataclass(frozen=True)
class Call:
    """What routing knows of a call. An operator leaves the others' fields alone."""

    op: str  # the public function
    kernel: str  # the CANN operator behind it
    dtype: str  # of the floating inputs; the wider one of a mixed pair

    axes: int = 2
    channels: Any = 1
    pixels: int = 1
    interpolation_mode: str = "bilinear"
    padding_mode: str = "zeros"
    channel_last: bool = True
    scheduler_mode: int = 1

    noise: str = "zero"
    uniform_noise: bool = False
    is_empty_window: bool = False

    rank: int = 1
    has_noise_shape: bool = False

    has_int32_indices: bool = True

    count: Any = 1  # of the neighbours that are interpolated, or of the boxes that are kept


class Verdict(NamedTuple):
    route: str
    cause: str = ""
    # The dtype that an AI Core kernel computes in, where that is not the call's.
    computes_in: str | None = None


# A condition that returns None leaves the call to the next one, and at last to the dtype list.
CONDITIONS: dict[str, Callable[[Call], Verdict | None]] = {}
# A note is advice on a call that reaches the AI Core.
NOTES: dict[str, Callable[[Call], str | None]] = {}


def _condition(rule: Callable[[Call], Verdict | None]) -> Callable[[Call], Verdict | None]:
    return CONDITIONS.setdefault(rule.__name__, rule)


def _note(rule: Callable[[Call], str | None]) -> None:
    NOTES[rule.__name__] = rule


def _is_plain(call: Call) -> bool:
    return (call.axes, call.interpolation_mode, call.padding_mode) == (2, "bilinear", "zeros")


def _symbolic_channels(call: Call, taken: str) -> Verdict | None:
    if isinstance(call.channels, int):
        return None
    return Verdict(
        AI_CPU, f"the AI Core takes {taken}; the channel count {call.channels} is symbolic"
    )


@_condition
def float64_on_ai_cpu(call: Call) -> Verdict | None:
    """float64 runs on the AI CPU, which has no bicubic."""
    if call.dtype != "float64":
        return None
    if call.interpolation_mode == "bicubic":
        return Verdict(NONE, "float64 needs the AI CPU, which has no bicubic")
    return Verdict(AI_CPU, "the AI Core has no float64 kernel")


@_condition
def no_bfloat16_bicubic_or_3d(call: Call) -> Verdict | None:
    """bfloat16, bicubic and 3-D have no kernel."""
    lacking = {
        "bfloat16": call.dtype == "bfloat16",
        "bicubic": call.interpolation_mode == "bicubic",
        "3-D": call.axes == 3,
    }
    causes = [name for name, applies in lacking.items() if applies]
    return Verdict(NONE, f"no kernel takes {' or '.join(causes)}") if causes else None


@_condition
def bilinear_zeros_or_ai_cpu(call: Call) -> Verdict | None:
    """The AI Core takes only bilinear with zeros padding. Other modes run on the AI CPU."""
    if _is_plain(call):
        return None
    return Verdict(AI_CPU, "the AI Core takes only bilinear with zeros padding")


@_condition
def small_image_or_32_channels(call: Call) -> Verdict:
    """The AI Core takes C*H*W < 20480 (float16 is computed in float32), or C = 32 in float32."""
    if verdict := _symbolic_channels(call, f"C*H*W < {_SMALL_IMAGE}, or C = 32 in float32"):
        return verdict
    size = call.channels * call.pixels
    if size < _SMALL_IMAGE or (call.channels == 32 and call.dtype == "float32"):
        return Verdict(AI_CORE, computes_in="float32")
    return Verdict(
        AI_CPU,
        f"the AI Core takes C*H*W < {_SMALL_IMAGE}, or C = 32 in float32; this is C*H*W = {size}"
        f" and C = {call.channels} in {call.dtype}",
    )


@_condition
def float16_with_32_channels(call: Call) -> Verdict | None:
    """The AI Core takes C = 32 in float16. The rest runs on the AI CPU."""
    if call.channels == 32 and call.dtype == "float16":
        return None
    return _symbolic_channels(call, "C = 32 in float16") or Verdict(
        AI_CPU, f"the AI Core takes C = 32 in float16; this is C = {call.channels} in {call.dtype}"
    )


@_condition
def only_2d_bilinear(call: Call) -> Verdict | None:
    """Only 2-D bilinear has a kernel."""
    if (call.axes, call.interpolation_mode) == (2, "bilinear"):
        return None
    return Verdict(NONE, "only 2-D bilinear has a kernel")


def _too_many_channels(call: Call) -> Verdict | None:
    if verdict := _symbolic_channels(call, "C <= 2048 here"):
        return verdict
    if call.channels <= 2048:
        return None
    return Verdict(AI_CPU, f"the AI Core takes C <= 2048 here; this is C = {call.channels}")


@_condition
def up_to_2048_channels(call: Call) -> Verdict | None:
    """C > 2048 runs on the AI CPU."""
    return _too_many_channels(call)


@_condition
def up_to_2048_channels_in_3d(call: Call) -> Verdict | None:
    """In 3-D, C > 2048 runs on the AI CPU."""
    return _too_many_channels(call) if call.axes == 3 else None


@_condition
def large_float32_only(call: Call) -> Verdict | None:
    """In float32, only the kernel for C*H*W > 20480 with scheduler_mode=1 is built."""
    is_large = isinstance(call.channels, int) and call.channels * call.pixels > _SMALL_IMAGE
    if call.dtype != "float32" or (is_large and call.scheduler_mode == 1):
        return None
    return Verdict(
        NONE, f"in float32 only the kernel for C*H*W > {_SMALL_IMAGE}, scheduler_mode=1 is built"
    )


@_condition
def zero_fill_only(call: Call) -> Verdict | None:
    """The kernel fills with zeros only, refuses uniform_noise=True, and takes no size of 0."""
    if call.noise != "zero":
        return Verdict(NONE, f"the kernel fills with zeros only, not with {call.noise} noise")
    if call.uniform_noise:
        return Verdict(NONE, "the kernel refuses uniform_noise=True, even with noise='zero'")
    return Verdict(NONE, "the kernel takes no size of 0") if call.is_empty_window else None


@_condition
def unpublished_check(call: Call) -> Verdict | None:
    """A check that is not public vets each call. Beyond what the 950 takes, it is unknown."""
    if call.dtype != "float32" or zero_fill_only(call) is None:
        return None
    return Verdict(UNKNOWN, "a check that is not public decides, and the 950 refuses this call")


@_condition
def three_neighbours(call: Call) -> Verdict | None:
    """The kernel takes three neighbours."""
    return None if call.count == 3 else Verdict(NONE, "the kernel takes three neighbours")


@_condition
def up_to_700_boxes(call: Call) -> Verdict | None:
    """The kernel keeps up to 700 boxes of a class."""
    return None if call.count <= 700 else Verdict(NONE, "the kernel keeps up to 700 boxes")


@_condition
def no_noise_shape(call: Call) -> Verdict | None:
    """The kernel takes no noise_shape."""
    return Verdict(NONE, "the kernel takes no noise_shape") if call.has_noise_shape else None


@_condition
def no_noise_shape_up_to_rank_8(call: Call) -> Verdict | None:
    """The kernel refuses noise_shape, and ranks above 8."""
    return no_noise_shape(call) or (
        Verdict(NONE, f"the kernel takes ranks up to 8, not {call.rank}") if call.rank > 8 else None
    )


_TRANSPOSE = "aclnn first transposes x to channels last"


@_note
def transposes_channels_first(call: Call) -> str | None:
    """aclnn transposes a channels-first x before the kernel."""
    return None if call.channel_last else _TRANSPOSE


@_note
def transposes_unless_bilinear(call: Call) -> str | None:
    """aclnn transposes a channels-first x before the kernel, except for bilinear."""
    return None if call.channel_last or call.interpolation_mode == "bilinear" else _TRANSPOSE


@_note
def int32_indices(call: Call) -> str | None:
    """Indices and counts are int32."""
    return None if call.has_int32_indices else "indices and counts need a cast to int32"
