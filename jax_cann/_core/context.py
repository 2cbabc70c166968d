"""`use_target`: the settings that a call takes where its arguments are silent."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import jax

from jax_cann import targets
from jax_cann._base import checks
from jax_cann.targets._routing import PRECISION_MODES

LOWERINGS = ("auto", "jax", "native")


@dataclasses.dataclass(frozen=True)
class Settings:
    # None leaves these two to the environment.
    target: targets.Target | None = None
    lowering: str | None = None
    precision_mode: str = PRECISION_MODES[0]
    strict: bool = False
    # While `explain` or the ONNX export traces, calls describe themselves and are not routed.
    explaining: bool = False


# Thread-local, and part of the key of jit's caches.
_settings = jax.make_user_context(Settings())


def current() -> Settings:
    return _settings.value


@contextlib.contextmanager
def changed(**changes: Any) -> Iterator[None]:
    """None keeps a setting as it is."""
    given = {name: value for name, value in changes.items() if value is not None}
    with _settings(dataclasses.replace(current(), **given)):
        yield


def checked_precision_mode(value: str | None) -> str | None:
    return None if value is None else checks.option("precision_mode", value, PRECISION_MODES)


def use_target(
    target: str | targets.Target,
    *,
    precision_mode: str | None = None,
    strict: bool | None = None,
    lowering: str | None = None,
) -> contextlib.AbstractContextManager[None]:
    """Makes this thread's calls behave as CANN would route them on a chip.

    Contexts nest, and what is left None keeps the outer context's value. A jitted function is
    traced once for each combination of settings.

    Args:
        target: "host", a chip's name or `soc_version`, or a `targets.Target`.
        precision_mode: "must_keep_origin_dtype" (the default), "force_fp16" (the default of
            Huawei's ATC converter) or "allow_mix_precision".
        strict: whether a call that misses the AI Core raises instead of warning.
        lowering: "auto", "jax" or "native", for calls that name none.

    >>> import jax.numpy as jnp, jax_cann
    >>> with jax_cann.use_target("ascend950", precision_mode="force_fp16"):
    ...     jax_cann.ger(jnp.array([2049.0]), jnp.array([1.0])).item()
    2048.0
    """
    return changed(
        target=targets.get(target),
        precision_mode=checked_precision_mode(precision_mode),
        strict=None if strict is None else checks.flag("strict", strict),
        lowering=None if lowering is None else checks.option("lowering", lowering, LOWERINGS),
    )
