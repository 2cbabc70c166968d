"""Where a chip runs a call, in which dtype, and what would move it to the AI Core."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from jax_cann.targets._chips import CHIPS, HOST
from jax_cann.targets._profile import DEFINED, Kernel, Target
from jax_cann.targets._rules import AI_CORE, CONDITIONS, NONE, NOTES, UNKNOWN, Call, Verdict

PRECISION_MODES = ("must_keep_origin_dtype", "force_fp16", "allow_mix_precision")
KEEP_DTYPES, FORCE_FLOAT16, MIXED = PRECISION_MODES
FORWARD, BACKWARD = "forward", "backward"
_WITHIN_FLOAT16 = ("bool", "int8", "uint8")
_WITHIN_FLOAT32 = (*_WITHIN_FLOAT16, "int16", "uint16", "float16", "bfloat16")


class Routing(NamedTuple):
    route: str
    compute_dtype: str
    reason: str


class Change(NamedTuple):
    field: str  # of Call
    value: Any
    advice: str


def _first_verdict(conditions: tuple[str, ...], call: Call) -> Verdict | None:
    return next(filter(None, (CONDITIONS[name](call) for name in conditions)), None)


def _forward(kernel: Kernel, call: Call) -> Verdict:
    if not kernel.dtypes and kernel.op not in DEFINED:
        return Verdict(UNKNOWN, "CANN's public sources show no kernel for this chip")
    if not kernel.dtypes:
        return Verdict(NONE, "its definition registers no kernel for this chip")
    if call.padding_mode == "wrap":
        return Verdict(NONE, "padding_mode='wrap' is jax-cann's own extension")
    if (call.axes, call.interpolation_mode) == (3, "bicubic"):
        return Verdict(NONE, "bicubic in 3-D is jax-cann's own extension")
    if verdict := _first_verdict(kernel.conditions, call):
        return verdict
    if call.dtype in kernel.dtypes:
        return Verdict(AI_CORE)
    return Verdict(NONE, f"its definition registers {', '.join(kernel.dtypes)}, not {call.dtype}")


def _backward(kernel: Kernel, call: Call, forward: Verdict) -> Verdict:
    if kernel.gradient is None and kernel.op not in DEFINED:
        return Verdict(UNKNOWN, "the profile knows no kernel for the gradient")
    if kernel.gradient is None:
        return Verdict(NONE, "the gradient has no kernel on this chip")
    return forward if forward.route != AI_CORE else _first_verdict(kernel.gradient, call) or forward


def _is_reduced(kernel: Kernel, call: Call, precision_mode: str) -> bool:
    allowed = precision_mode == FORCE_FLOAT16 or (
        precision_mode == MIXED and kernel.precision_reduce
    )
    if not allowed or call.dtype not in ("float32", "bfloat16"):
        return False
    in_half = _forward(kernel, dataclasses.replace(call, dtype="float16"))
    return in_half.route == AI_CORE and in_half.computes_in in (None, "float16")


@functools.lru_cache(maxsize=4096)
def route(call: Call, target: Target, precision_mode: str, direction: str) -> Routing:
    if target == HOST:
        return Routing("host", call.dtype, "no restrictions")
    kernel = target.kernel(call.kernel)
    remarks = []
    if _is_reduced(kernel, call, precision_mode):
        remarks.append(f"{precision_mode} rounds {call.dtype} to float16")
        call = dataclasses.replace(call, dtype="float16")
    verdict = _forward(kernel, call)
    compute_dtype = verdict.computes_in or call.dtype
    if compute_dtype != call.dtype:
        remarks.append(f"{call.dtype} is computed in {compute_dtype}")
    if direction == BACKWARD:
        verdict = _backward(kernel, call, verdict)
    elif verdict.route == AI_CORE:
        remarks += filter(None, (NOTES[name](call) for name in kernel.notes))
    cause = verdict.cause or f"has a {compute_dtype} kernel"
    return Routing(verdict.route, compute_dtype, "; ".join([cause, *remarks]))


def _without_padding(call: Call) -> str:
    if call.padding_mode == "border" and call.interpolation_mode != "bicubic":
        return (
            "clip the grid to the edge pixels' centres and use padding_mode='zeros' (the same"
            " values)"
        )
    return "use padding_mode='zeros' (which changes the values at and beyond the image's edges)"


def _candidates(call: Call) -> Iterator[Change]:
    """Changes that keep the call's meaning come first. The others say what they change."""
    yield Change("uniform_noise", False, "pass uniform_noise=False")
    yield Change("scheduler_mode", 1, "pass scheduler_mode=1")
    for dtype, keeps in (("float32", _WITHIN_FLOAT32), ("float16", _WITHIN_FLOAT16)):
        loss = "" if call.dtype in keeps else " (which rounds them)"
        yield Change("dtype", dtype, f"cast the inputs to {dtype}{loss}")
    if call.kernel == "grid_sample":
        yield Change("channels", 32, "sample 32 channels a call, splitting or padding them")
    yield Change("rank", 1, "reshape x to 8 axes or fewer")
    yield Change("padding_mode", "zeros", _without_padding(call))
    yield Change(
        "interpolation_mode",
        "bilinear",
        "use interpolation_mode='bilinear' (which changes the values between pixels)",
    )
    yield Change("noise", "zero", "use noise='zero' (which fills with zeros instead)")
    if call.kernel == "nms":
        yield Change("count", 700, "use max_output_size=700 (which may keep fewer boxes)")
    if call.kernel == "stack_interpolate_points":
        yield Change("count", 3, "interpolate three neighbours a call, splitting or padding them")
    yield Change("has_noise_shape", False, "leave out noise_shape (so no elements share a mask)")
    yield Change("is_empty_window", False, "use a size of at least 1 (so the result is not empty)")


def changes_to_reach_ai_core(
    call: Call, target: Target, precision_mode: str, direction: str
) -> tuple[Change, ...]:
    """The fewest that do, or none if there is no way."""
    candidates = [c for c in _candidates(call) if getattr(call, c.field) != c.value]
    for count in range(1, len(candidates) + 1):
        for changes in itertools.combinations(candidates, count):
            changed = dataclasses.replace(call, **{c.field: c.value for c in changes})
            if route(changed, target, precision_mode, direction).route == AI_CORE:
                return changes
    return ()


@functools.lru_cache(maxsize=4096)
def way_out(call: Call, target: Target, precision_mode: str, direction: str) -> str:
    """Advice for a call that misses the AI Core."""
    if changes := changes_to_reach_ai_core(call, target, precision_mode, direction):
        return ", and ".join(change.advice for change in changes)
    others = [c.name for c in CHIPS if route(call, c, precision_mode, direction).route == AI_CORE]
    if others:
        return f"{'train' if direction == BACKWARD else 'run'} on {' or '.join(others)}"
    if direction == BACKWARD:
        return "train off the chip, or stop the gradient at this call (so nothing before it learns)"
    return "compute this call off the chip"
