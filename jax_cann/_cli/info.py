"""Show versions, and whether and how the native kernels run."""

import argparse
import importlib.metadata
import platform

import jax

from jax_cann import __version__
from jax_cann._core import cuda, library
from jax_cann._core.operation import Operation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has none."""


def _on_cuda() -> dict[str, str]:
    if cuda.kernels is None:
        return {"cuda kernels": f"not available, because {cuda.why_unavailable}."}
    built = ", ".join(f"sm_{number}" for number in cuda.architectures())
    facts = {"cuda kernels": f"built by nvcc {cuda.toolkit()} for {built} and later"}
    gpus = cuda.devices()
    if obstacle := cuda.why_unfit(gpus) if gpus else "JAX sees no NVIDIA GPU":
        return facts | {"cuda runs": f"nothing, because {obstacle}"}
    operations = [o for o in Operation.by_primitive.values() if "cuda" in o.implementations]
    chosen = ", ".join(o.name for o in operations if o.custom_call_for("cuda", "auto"))
    return facts | {
        "cuda runs": f"on {gpus[0].device_kind}, for lowering='native'",
        "auto on cuda": f"native for {chosen}, else pure JAX" if chosen else "pure JAX",
    }


def run(options: argparse.Namespace) -> None:
    facts = {"jax-cann": __version__, "python": platform.python_version()}
    facts |= {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "numpy")}
    facts["default device"] = jax.devices()[0].device_kind
    if native := library.extension:
        supported = ", ".join(native.supported_instruction_sets())
        facts["extension"] = f"loaded, built for jaxlib {native.jaxlib_version}"
        facts["instruction set"] = f"{native.active_instruction_set()} (this CPU runs {supported})"
        facts["threads"] = str(library.thread_count())
        facts |= _on_cuda()
    else:
        facts["extension"] = f"not loaded, because {library.why_unavailable}."
    for name, value in facts.items():
        print(f"{name:16} {value}")
