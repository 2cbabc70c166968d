"""Loads the C++ extension and registers its handlers with XLA."""

import functools
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib.version

from jax_cann._base import checks

_NEWEST_TESTED_JAXLIB = (0, 12)
_TRIAL = """
import importlib.util, sys, jax
spec = importlib.util.spec_from_file_location("_native", sys.argv[1])
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
for name, handler in module.handlers().items():
    jax.ffi.register_ffi_target(name, handler, platform="cpu")
jax.devices("cpu")
"""


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


def _why_missing() -> str:
    package = Path(__file__).parent.parent
    if (package.parent / "CMakeLists.txt").exists():
        return (
            f"jax_cann was imported from the source folder {package}, which has no built extension"
            " and hides any installed copy. Run from another folder, or use `pip install -e .`"
        )
    return (
        "jax-cann was installed with no C++ compiler at hand. Install GCC or Clang, then"
        " reinstall it with `pip install --force-reinstall --no-cache-dir`"
    )


def _obey_environment(module: Any) -> None:
    if forced := os.environ.get("JAX_CANN_ISA", "").strip():
        supported = module.supported_instruction_sets()
        module.use_instruction_set(checks.option("JAX_CANN_ISA on this CPU", forced, supported))
    verbose = os.environ.get("JAX_CANN_VERBOSE", "").strip() or "0"
    verbose = checks.option("JAX_CANN_VERBOSE", verbose, ("1", "true", "0", "false"))
    module.set_verbose(verbose in ("1", "true"))
    paths = module.path_names()
    given = os.environ.get("JAX_CANN_DISABLE", "").replace(",", " ").split()
    disabled = [checks.option("JAX_CANN_DISABLE", name, (*paths, "all")) for name in given]
    module.override_paths(paths if "all" in disabled else disabled, [])


def _is_untested() -> bool:
    return _release(jaxlib.version.__version__)[:2] > _NEWEST_TESTED_JAXLIB


def _is_accepted_elsewhere(module: Any) -> bool:
    """XLA drops old handlers in time, and tells only by failing. So another process tries."""
    command = [sys.executable, "-P", "-c", _TRIAL, module.__file__]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


def _why_refused(module: Any) -> str:
    return (
        f"jaxlib {jaxlib.version.__version__} refuses the extension, which was built for"
        f" {module.jaxlib_version}. Upgrade jax-cann"
    )


def _load() -> tuple[Any, str | None]:
    try:
        module = importlib.import_module("jax_cann._native")
    except ModuleNotFoundError:
        return None, _why_missing()
    except ImportError as error:
        return None, f"the extension does not load ({error}). Reinstall jax-cann on this machine"
    # XLA refuses a handler that is newer than itself, and then the whole CPU backend fails.
    if _release(module.jaxlib_version) > _release(jaxlib.version.__version__):
        return None, (
            f"the extension was built for jaxlib {module.jaxlib_version}, and this is"
            f" {jaxlib.version.__version__}. Upgrade jaxlib, or reinstall jax-cann"
        )
    if _is_untested() and not _is_accepted_elsewhere(module):
        return None, _why_refused(module)
    try:
        for name, handler in module.handlers().items():
            jax.ffi.register_ffi_target(name, handler, platform="cpu")
            jax.ffi.register_ffi_target_as_batch_partitionable(name)
    except jax.errors.JaxRuntimeError:
        # A backend that has already started refuses at once, and lives on.
        return None, _why_refused(module)
    return module, None


def _configure() -> str | None:
    try:
        if extension:
            _obey_environment(extension)
    except ValueError as error:
        return str(error)
    return None


# Handlers are registered on import, so that a saved program needs nothing more to run.
extension, why_unavailable = _load()
# The first call raises this. Raised on import, it would keep `jax-cann info` from starting.
environment_fault = _configure()


@functools.cache
def thread_count() -> int:
    """How many threads a large native call uses."""
    name = "jax_cann_thread_count"
    jax.ffi.register_ffi_target(name, extension.thread_count_handler(), platform="cpu")
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        return int(jax.ffi.ffi_call(name, jax.ShapeDtypeStruct((), jnp.int32))())


def export_safety_checks() -> tuple[jax.export.DisabledSafetyCheck, ...]:
    """The checks that `jax.export` must skip to save a program with jax-cann's custom calls.

    The saved program runs wherever `jax_cann` is imported with its extension, in this release or
    any later one.

    >>> import jax, jax.numpy as jnp, jax_cann
    >>> save = jax.export.export(
    ...     jax.jit(jax_cann.grid_sample), disabled_checks=jax_cann.export_safety_checks()
    ... )
    >>> x, grid = jnp.ones((1, 1, 4, 4)), jnp.zeros((1, 1, 1, 2))
    >>> float(jax.export.deserialize(save(x, grid).serialize()).call(x, grid).sum())
    1.0
    """
    names = extension.handlers() if extension else ()
    return tuple(jax.export.DisabledSafetyCheck.custom_call(name) for name in names)
