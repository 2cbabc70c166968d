"""Where in the user's program an equation comes from, and the errors that point there."""

import functools
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn

from jax_cann._base.messages import Site

_LIBRARIES = ("jax", "jax_cann", "flax", "equinox", "haiku", "jaxtyping", "einops", "optax")
_PLUMBING = ("contextlib.py", "functools.py")


class Origin(NamedTuple):
    site: Site
    # The enclosing `jax.named_scope`s, which Linen and Haiku open for each module.
    scopes: tuple[str, ...] = ()
    # The libraries' functions between the user's line and the equation.
    through: tuple[str, ...] = ()


class Refusal(Exception):
    """Raised where the cause is known, and turned into a ValueError where the line is."""

    def __init__(self, what: str, way_out: str) -> None:
        super().__init__(f"{what} cannot be exported to ONNX: {way_out}")

    def at(self, equation: JaxprEqn, origin: Origin) -> ValueError:
        site = origin.site
        return ValueError(
            f"{self} (the primitive {equation.primitive.name}, at {site.file}:{site.line})"
        )


SEVERAL_DEVICES = functools.partial(
    Refusal, "a program for several devices", "export the function of one device"
)
PRNG_KEY = functools.partial(
    Refusal, "a PRNG key", "an exported model draws nothing, so leave the key out"
)
DYNAMIC_BATCH = functools.partial(
    Refusal, "this use of a dynamic batch", "export with dynamic_batch=False"
)


@functools.cache
def _is_users(file: str) -> bool:
    folders = tuple(
        os.path.join(folder, "")
        for name in _LIBRARIES
        for folder in getattr(sys.modules.get(name), "__path__", ())
    )
    return not file.startswith(folders) and os.path.basename(file) not in _PLUMBING


def line_of(error: Exception, outer: Origin) -> str:
    """The user's last line on the way to an error."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [(frame.f_code.co_filename, line) for frame, line in frames]
    file, line = next((each for each in reversed(lines) if _is_users(each[0])), outer.site[:2])
    return f"{file}:{line}"


def origin_of(equation: JaxprEqn, outer: Origin) -> Origin:
    """`outer` is that of the enclosing call, since a traceback ends at the nearest `jit`."""
    source = equation.source_info
    # Without the transformations, as in vmap(Dense_0), and the scope that einsum opens.
    names = re.sub(r"\w+\(|\)", "", str(source.name_stack)).split("/")
    scopes = (*outer.scopes, *(name for name in names if name and "->" not in name))
    through: list[str] = []
    frames: list[Any] = source.traceback.frames if source.traceback else []
    for frame in frames:
        file = frame.file_name
        if frame.function_name == "Program._call":
            break
        if _is_users(file):
            return Origin(Site(file, frame.line_num, Path(file).stem), scopes, tuple(through))
        through.append(frame.function_name)
    return Origin(outer.site, scopes, (*through, *outer.through))
