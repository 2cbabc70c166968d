"""Settles, while tracing, how a call will run: its route, compute dtype and lowering."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_cann import targets
from jax_cann._base import checks, messages
from jax_cann._core import context, library
from jax_cann.targets._chips import HOST
from jax_cann.targets._routing import BACKWARD, FORWARD, Routing, route, way_out
from jax_cann.targets._rules import AI_CORE, FATES, UNKNOWN, Call

_NATIVE_DTYPES = tuple(dtype.name for dtype in checks.HALF_AND_SINGLE)
# XLA fuses a pure-JAX outer product into its consumer, which beats writing it out at any speed.
_FASTER_IN_PURE_JAX = ("ger",)
# Their float kernels can take integers too, through `_core/moving.py`.
_ONLY_MOVE = ("extract_glimpse_v2", "stack_group_points")


@dataclasses.dataclass(frozen=True)
class Request:
    """A call with everything that routing it needs."""

    call: Call
    site: messages.Site
    target: targets.Target
    lowering: str
    settings: context.Settings
    # Tells `explain` which primitives come from one call.
    number: int = 0


@dataclasses.dataclass(frozen=True)
class Choice:
    """Frozen into a primitive's parameters, since its rules run after any context has ended."""

    # "auto" is left for the platform's implementations to settle.
    lowering: str
    # On a chip, floating inputs are cast to this, and the result back.
    compute_dtype: str | None = None
    # None on the host, so that calls from different lines share one compilation.
    request: Request | None = None
    direction: str = FORWARD

    def __repr__(self) -> str:
        return self.lowering + (f" on {self.request.target.name}" if self.request else "")

    def for_gradient(self) -> "Choice":
        """Gradients have routes of their own."""
        if self.request is None or self.direction == BACKWARD:
            return self
        if self.request.call.kernel == "ger":
            # Two matrix-vector products, which every chip has.
            return Choice(self.lowering)
        return _routed(self.request, BACKWARD)

    def cast_in(self, x: jax.Array) -> jax.Array:
        return cast(x, self.compute_dtype or x.dtype)

    def as_given_to_chip(self, x: jax.Array, dtype: Any) -> jax.Array:
        """In `dtype`, with no more precision than the compute dtype has."""
        return cast(self.cast_in(x.astype(dtype)), dtype)

    def run(self, function: Callable[..., jax.Array], *floats: jax.Array) -> jax.Array:
        """Calls `function` in the compute dtype, and casts its result like the first argument."""
        return cast(function(*map(self.cast_in, floats)), floats[0].dtype)


def cast(x: jax.Array, dtype: jnp.dtype | str) -> jax.Array:
    if x.dtype == dtype:
        return x
    # Without a barrier on the narrow side, XLA may skip a rounding to keep excess precision.
    growth = jnp.dtype(dtype).itemsize - x.dtype.itemsize
    y = (lax.optimization_barrier(x) if growth >= 0 else x).astype(dtype)
    return lax.optimization_barrier(y) if growth <= 0 else y


def lowering_for(call: Call, asked: str, route_name: str) -> str:
    """What `asked` comes to on a route, leaving the platform aside."""
    if asked != "auto":
        return asked
    wants_native = route_name == AI_CORE or (
        route_name in (HOST.name, UNKNOWN) and call.kernel not in _FASTER_IN_PURE_JAX
    )
    return "auto" if wants_native and call.dtype in _NATIVE_DTYPES else "jax"


@functools.cache
def _warn_once_of_missing_extension() -> None:
    message = (
        f"jax-cann is using its slower pure-JAX lowering, because {library.why_unavailable}."
        " Pass lowering='jax' or set JAX_CANN_LOWERING=jax to silence this."
    )
    messages.warn_at(messages.call_site(), message, RuntimeWarning)


def _available(call: Call, lowering: str) -> str:
    if library.environment_fault:
        raise ValueError(library.environment_fault)
    is_moved = call.kernel in _ONLY_MOVE and jnp.dtype(call.dtype).itemsize <= 4
    if lowering == "native" and call.dtype not in _NATIVE_DTYPES and not is_moved:
        raise TypeError(
            f"{call.op} has no native kernel for {call.dtype}: use lowering='auto' or 'jax'"
        )
    if lowering == "jax" or library.extension is not None:
        return lowering
    if lowering == "native":
        raise RuntimeError(f"lowering='native' is unavailable: {library.why_unavailable}")
    _warn_once_of_missing_extension()
    return "jax"


def report_fallback(site: messages.Site, message: str, settings: context.Settings) -> None:
    if settings.strict:
        raise messages.UnsupportedOnTargetError(f"{message} ({site.file}:{site.line})")
    messages.warn_once_at(site, message, messages.TargetFallbackWarning)


def _announce(request: Request, direction: str) -> Routing:
    """Routes a call, and warns or raises if it misses the AI Core."""
    call, settings = request.call, request.settings
    question = (call, request.target, settings.precision_mode, direction)
    routing = route(*question)
    if routing.route in FATES:
        subject = call.op if direction == FORWARD else f"the gradient of {call.op}"
        message = (
            f"{subject} {FATES[routing.route]} {request.target.name}: {routing.reason}."
            f" The way out: {way_out(*question)}."
        )
        report_fallback(request.site, message, settings)
    return routing


def _routed(request: Request, direction: str) -> Choice:
    if request.settings.explaining:
        return Choice("jax", None, request, direction)
    call, routing = request.call, _announce(request, direction)
    lowering = _available(call, lowering_for(call, request.lowering, routing.route))
    return Choice(lowering, routing.compute_dtype, request, direction)


_call_numbers = itertools.count(1)


def _target_of_environment() -> targets.Target:
    try:
        return targets.get(os.environ.get("JAX_CANN_TARGET", "").strip() or HOST)
    except ValueError as error:
        raise ValueError(f"JAX_CANN_TARGET: {error}") from None


def current_target() -> targets.Target:
    return context.current().target or _target_of_environment()


def _asked(lowering: str | None, settings: context.Settings) -> str:
    if lowering is not None:
        return checks.option("lowering", lowering, context.LOWERINGS)
    variable = os.environ.get("JAX_CANN_LOWERING", "").strip() or "auto"
    return settings.lowering or checks.option("JAX_CANN_LOWERING", variable, context.LOWERINGS)


def check_environment() -> None:
    """Raises a ValueError that names a variable of ours with a wrong value."""
    if library.environment_fault:
        raise ValueError(library.environment_fault)
    _target_of_environment()
    _asked(None, context.Settings())


def asked_lowering(lowering: str | None, target: str | targets.Target | None) -> str:
    """For a call that has no route, whose `target` must still exist."""
    if target is not None:
        targets.get(target)
    return _asked(lowering, context.current())


def select_unrouted(
    op: str, dtype: str, lowering: str | None, target: str | targets.Target | None
) -> Choice:
    """For a call that the profiles do not know: every target is like the host."""
    call = Call(op, op, dtype)
    wanted = lowering_for(call, asked_lowering(lowering, target), HOST.name)
    return Choice("jax" if context.current().explaining else _available(call, wanted))


def select(call: Call, lowering: str | None, target: str | targets.Target | None) -> Choice:
    """An argument beats the context, which beats the environment."""
    settings = context.current()
    asked = _asked(lowering, settings)
    chip = current_target() if target is None else targets.get(target)
    if chip == HOST and not settings.explaining:
        return Choice(_available(call, lowering_for(call, asked, HOST.name)))
    number = next(_call_numbers) if settings.explaining else 0
    return _routed(Request(call, messages.call_site(), chip, asked, settings, number), FORWARD)
