"""Show versions, and whether and how the native kernels run."""

import argparse
import importlib.metadata
import platform

import jax

from jax_cann import __version__
from jax_cann._core import library


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has none."""


def run(options: argparse.Namespace) -> None:
    facts = {"jax-cann": __version__, "python": platform.python_version()}
    facts |= {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "numpy")}
    facts["default device"] = jax.devices()[0].device_kind
    if native := library.extension:
        supported = ", ".join(native.supported_instruction_sets())
        facts["extension"] = f"loaded, built for jaxlib {native.jaxlib_version}"
        facts["instruction set"] = f"{native.active_instruction_set()} (this CPU runs {supported})"
        facts["threads"] = str(library.thread_count())
    else:
        facts["extension"] = f"not loaded, because {library.why_unavailable}."
    for name, value in facts.items():
        print(f"{name:16} {value}")
