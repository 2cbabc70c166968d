"""The library that nvcc built, as far as it goes without a driver."""

import ctypes
import os

import jax
import numpy as np
import pytest

from jax_cann._core import cuda, library
from jax_cann._core.operation import Operation

pytestmark = pytest.mark.skipif(
    cuda.kernels is None and not os.environ.get("JAX_CANN_REQUIRE_CUDA"),
    reason="built without CUDA",
)


class Version(ctypes.Structure):
    _fields_ = (("header", ctypes.c_size_t * 2), ("major", ctypes.c_int), ("minor", ctypes.c_int))


class Metadata(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("version", Version),
        ("traits", ctypes.c_uint32),
        ("room", ctypes.c_size_t * 8),
    )


def traits_of(name):
    """Asks as XLA does when it registers a handler: see xla/ffi/api/c_api.h."""
    words, large, is_metadata, frame_size = ctypes.c_size_t * 32, 256, 1, 168
    metadata = Metadata(large, traits=0xFF)
    extension = words(large, is_metadata, 0, ctypes.addressof(metadata))
    handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)((name, cuda.kernels))
    assert handler(words(frame_size, ctypes.addressof(extension))) is None
    return metadata.traits


def test_it_has_a_handler_for_every_call_that_the_manual_lists():
    of_the_cpu = "glimpse", "_ger", "_nms", "interpolate"
    expected = {n for n in library.extension.handlers() if not any(w in n for w in of_the_cpu)}
    assert set(cuda.handlers_in(cuda.kernels)) == expected
    # The three of grid_sample have two names each.
    assert sum("cuda" in o.implementations for o in Operation.by_primitive.values()) == 15
    assert len(expected) == 18


def test_every_handler_without_scratch_may_be_in_a_command_buffer():
    unsafe = [name for name in cuda.handlers_in(cuda.kernels) if traits_of(name) != 1]
    assert unsafe == ["jax_cann_stack_furthest_point_sample_v1"]


def test_xla_accepts_a_handler_and_is_asked_for_its_stream():
    handler = cuda.handlers_in(cuda.kernels)["jax_cann_grid_sample_v1"]
    jax.ffi.register_ffi_target("cuda_handler_on_a_cpu", handler)
    call = jax.ffi.ffi_call("cuda_handler_on_a_cpu", jax.ShapeDtypeStruct((1,), np.float32))
    with pytest.raises(Exception, match="Failed to get platform stream"):
        call().block_until_ready()


def test_it_says_how_it_was_built():
    assert int(cuda.toolkit().split(".")[0]) >= 12
    assert min(cuda.architectures()) >= 80
