"""Warnings that point at the user's own line, once."""

import sys
import warnings
from types import FrameType
from typing import Any, NamedTuple

_LIBRARIES = ("jax", "jaxlib", "jax_cann", "flax", "contextlib", "functools")


class TargetFallbackWarning(UserWarning):
    """On the chosen chip, this call would not run on the AI Core."""

    __module__ = "jax_cann"


class UnsupportedOnTargetError(ValueError):
    """What a `TargetFallbackWarning` becomes under `strict=True`."""

    __module__ = "jax_cann"


class Site(NamedTuple):
    file: str
    line: int
    module: str


def call_site() -> Site:
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", ""))


def warn_at(site: Site, message: str, category: type[Warning]) -> None:
    warnings.warn_explicit(message, category, site.file, site.line, site.module)


# Python's own record of shown warnings is wiped whenever a library uses `catch_warnings`. Ours
# lasts as long as the list of filters, so a caller's `catch_warnings` block still starts afresh.
_shown: tuple[Any, set[tuple[Site, str]]] = (None, set())


def warn_once_at(site: Site, message: str, category: type[Warning]) -> None:
    global _shown
    if _shown[0] is not warnings.filters:
        _shown = (warnings.filters, set())
    if (site, message) not in _shown[1]:
        warn_at(site, message, category)
        _shown[1].add((site, message))
