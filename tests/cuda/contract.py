"""`pytest --cuda=gpu` and `--cuda=host`: the operators' own tests, where "native" is CUDA.

On the host, XLA's CPU backend calls the CUDA handlers, built on tests/kernels/gpu_on_host.h.
"""

import ctypes
import dataclasses
import fnmatch
import os
from pathlib import Path

import jax

from jax_cann._core import cuda, library
from jax_cann._core.implementations import CudaCall, PureJax
from jax_cann._core.operation import Operation

# The CPU's handlers have the plain names.
HOST_PREFIX = "on_host_"

_CONTRACT = [
    "tests/cuda/test_launches.py::*",
    "tests/grid_sample/test_edge_cases.py::*",
    "tests/test_dropout.py::*",
    "tests/test_neighbours.py::*",
    "tests/test_stack_group_points.py::*",
    "tests/detection/test_attention.py::*",
    "tests/detection/test_roi_align.py::*",
    "tests/detection/test_deform_conv.py::*",
    "tests/test_knn.py::*",
    "tests/test_handlers.py::*",
    "tests/grid_sample/test_against_pytorch.py::*",
    "tests/grid_sample/test_extensions.py::*",
    "tests/grid_sample/test_everyday.py::*",
    "tests/grid_sample/test_map_coordinates.py::*",
    "tests/transformations/test_batching.py::*",
    "tests/transformations/test_derivatives.py::*",
    "tests/transformations/test_staging.py::test_control_flow*",
    "tests/transformations/test_sharding.py::*",
    "tests/test_huge.py::*",
]
_OF_THE_CPU = [
    "*_thread*",
    "*is_not_copied*",
    "*stage*",
    "*test_large_results_equal_small_ones*",
    "*both_kinds_of_store*",
    "*cuts_into_bands*",
    "*larger_than_the_caches*",
    "*failed_allocation*",
    "*glimpse*",
    "*[[_-]ger[]_-]*",
    "*::test_ger",
    "*wrong_axis*",
    "*nms*",
    "*interpolate_points*",
]
# These need several devices.
_OF_THE_HOST = ["*shard*"]
# These test statistics, not kernels, and would take minutes under the sanitizers.
_OF_THE_GPU = ["*keep_rate*", "*independent*"]


class _OnHost(CudaCall):
    def obstacle(self, lowering):
        return None

    def name_for(self, spec):
        return HOST_PREFIX + super().name_for(spec)


def _run_on_host():
    built = ctypes.CDLL(os.environ["JAX_CANN_CUDA_ON_HOST"])
    for name, handler in cuda.handlers_in(built).items():
        jax.ffi.register_ffi_target(HOST_PREFIX + name, handler)
        jax.ffi.register_ffi_target_as_batch_partitionable(HOST_PREFIX + name)
    for operation in Operation.by_primitive.values():
        table = operation.implementations
        if "cuda" in table:
            calls = [_OnHost(**dataclasses.asdict(call)) for call in table["cuda"]]
            table["cpu"] = [*calls, *(each for each in table["cpu"] if isinstance(each, PureJax))]


def configure(where):
    # Every instruction set would be the same run again.
    best = library.extension.supported_instruction_sets()[:1]
    library.extension.supported_instruction_sets = best.copy
    if where == "host":
        _run_on_host()


def has_tests_in(path):
    return any(Path(pattern.partition("::")[0]).is_relative_to(path) for pattern in _CONTRACT)


def select(where, items):
    """In the contract's order, with pure JAX last, so that a run that is cut off tells most."""
    left_out = _OF_THE_CPU + (_OF_THE_HOST if where == "gpu" else _OF_THE_GPU)
    best = library.extension.supported_instruction_sets()[0]
    ranked = []
    for item in items:
        places = [i for i, each in enumerate(_CONTRACT) if fnmatch.fnmatchcase(item.nodeid, each)]
        params = item.callspec.params if hasattr(item, "callspec") else {}
        way = params.get("lowering", params.get("backend", "native"))
        # On a GPU, pure JAX is what "auto" gives.
        is_wanted = way in ("native", best) or (way, where) == ("jax", "gpu")
        if places and is_wanted and not any(fnmatch.fnmatchcase(item.nodeid, p) for p in left_out):
            ranked.append((way == "jax", places[0], len(ranked), item))
    return [item for *_, item in sorted(ranked)]
