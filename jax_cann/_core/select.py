"""Settles, while tracing, how a call will run."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Iterable

import numpy as np

from jax_cann._core import checks, library

LOWERINGS = ("auto", "jax", "native")


@dataclasses.dataclass(frozen=True)
class Choice:
    """Frozen into a primitive's parameters, since its rules run after any context has ended."""

    # "auto" is left for the platform to settle: the custom call on a CPU, else pure JAX.
    lowering: str


@functools.cache
def _warn_once_of_missing_extension() -> None:
    warnings.warn(
        f"jax-cann is using its slower pure-JAX lowering, because {library.why_unavailable}."
        " Pass lowering='jax' or set JAX_CANN_LOWERING=jax to silence this.",
        RuntimeWarning,
        stacklevel=4,
    )


def select(op: str, dtypes: Iterable[np.dtype], lowering: str | None) -> Choice:
    if lowering is None:
        from_environment = os.environ.get("JAX_CANN_LOWERING", "").strip() or "auto"
        lowering = checks.option("JAX_CANN_LOWERING", from_environment, LOWERINGS)
    else:
        lowering = checks.option("lowering", lowering, LOWERINGS)
    if lowering == "jax":
        return Choice("jax")
    for dtype in dtypes:
        if dtype not in checks.HALF_AND_SINGLE:
            if lowering == "auto":
                return Choice("jax")
            raise TypeError(
                f"{op} has no native kernel for {dtype}: cast to float32, float16 or bfloat16,"
                " or use lowering='jax'"
            )
    if library.extension is None:
        if lowering == "native":
            raise RuntimeError(f"lowering='native' is unavailable: {library.why_unavailable}")
        _warn_once_of_missing_extension()
        return Choice("jax")
    return Choice(lowering)
