"""Loads the CUDA kernels, if they were built, and says whether they can run here."""

import ctypes
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from jax_cann._core import library

_DETERMINISM = re.compile(
    r"--xla_gpu_(deterministic_ops|exclude_nondeterministic_ops)(?:=['\"]?(\w*))?(?![\w=])"
)


def handlers_in(built: ctypes.CDLL) -> dict[str, Any]:
    """A handler's C symbol is the name of its custom call."""
    names = [name for name in library.extension.handlers() if hasattr(built, name)]
    return {name: jax.ffi.pycapsule(getattr(built, name)) for name in names}


def _load() -> tuple[Any, str | None]:
    if library.extension is None:
        return None, library.why_unavailable
    path = Path(library.extension.__file__).with_name("libjax_cann_cuda.so")
    if not path.exists():
        return None, (
            "jax-cann was built without CUDA. Put nvcc 12.1 or newer on the PATH, then reinstall it"
            " with `pip install --force-reinstall --no-cache-dir`"
        )
    try:
        built = ctypes.CDLL(str(path))
    except OSError as error:
        return None, f"the CUDA kernels do not load ({error}). Reinstall jax-cann on this machine"
    # JAX holds these until its CUDA plugin starts, so nothing here needs a driver.
    for name, handler in handlers_in(built).items():
        jax.ffi.register_ffi_target(name, handler, platform="CUDA")
    return built, None


kernels, why_unavailable = _load()


def _built_with(symbol: str) -> str:
    return (ctypes.c_char_p.in_dll(kernels, symbol).value or b"").decode()


def toolkit() -> str:
    return _built_with("jax_cann_cuda_toolkit")


def architectures() -> list[int]:
    """As in 80 for sm_80. The newest also has PTX, which any later card can compile."""
    return sorted(map(int, _built_with("jax_cann_cuda_architectures").split()))


def devices() -> Sequence[Any]:
    try:
        return jax.local_devices(backend="cuda")
    except RuntimeError:
        return []


def why_unfit(gpus: Sequence[Any]) -> str | None:
    built = architectures()
    for gpu in gpus:
        own = int(gpu.compute_capability.replace(".", ""))
        if own < built[-1] and not any(own // 10 == each // 10 and own >= each for each in built):
            return f"the CUDA kernels were not built for the {gpu.device_kind}, which is sm_{own}"
    return None


def wants_determinism() -> bool:
    # A later mention of a flag overrides an earlier one.
    flags = dict(_DETERMINISM.findall(os.environ.get("XLA_FLAGS", "")))
    return any(value.lower() not in ("false", "0") for value in flags.values())
