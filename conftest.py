import gc
import importlib
import os
import zlib

import jax
import pytest

from jax_cann._core import library

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_numpy_rank_promotion", "raise")

# Tracing makes many small objects, and full collections would walk all of JAX's caches.
gc.set_threshold(50_000, 50, 1000)

INSTRUCTION_SETS = library.extension.supported_instruction_sets() if library.extension else []


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="every pure-JAX case, optimised")
    parser.addoption("--huge", action="store_true", help="arrays past 2^31 elements; needs 16 GB")


def pytest_collection_modifyitems(config, items):
    """Pure JAX takes a second or so to compile each case. Unless --exhaustive, a test that is
    marked `sampled` keeps a fixed quarter of its pure-JAX cases, and all of the others."""
    if config.getoption("--exhaustive"):
        return
    cases = {}
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if (
            item.get_closest_marker("sampled")
            and params.get("lowering", params.get("backend")) == "jax"
        ):
            cases.setdefault(item.function, []).append(item)
    for group in cases.values():
        group.sort(key=lambda item: zlib.crc32(item.name.encode()))
        for item in group[max(len(group) // 4, 2) :]:
            item.add_marker(pytest.mark.skip(reason="needs --exhaustive"))


@pytest.fixture
def exhaustive(request):
    return request.config.getoption("--exhaustive")


@pytest.fixture
def quick_compilation(exhaustive):
    """For tests that would spend their time in LLVM. It changes last bits, and jit's cache does
    not know, so their calls must not be ones that other tests compare bit for bit."""
    jax.config.update("jax_disable_most_optimizations", not exhaustive)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def pytest_sessionstart():
    if library.extension is None:
        pytest.exit(f"The tests need the extension: {library.why_unavailable}", returncode=1)


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    for name in ("JAX_CANN_LOWERING", "JAX_CANN_TARGET"):
        monkeypatch.delenv(name, raising=False)
    active = library.extension.active_instruction_set()
    yield
    library.extension.use_instruction_set(active)
    library.extension.force_thread_count(0)


@pytest.fixture(params=["jax", "native"])
def lowering(request):
    return request.param


@pytest.fixture(params=["jax", *INSTRUCTION_SETS])
def backend(request):
    """The value of `lowering`: "jax", then "native" on each instruction set that this CPU has."""
    if request.param == "jax":
        return "jax"
    library.extension.use_instruction_set(request.param)
    return "native"


@pytest.fixture(scope="session")
def torch():
    if os.environ.get("JAX_CANN_REQUIRE_TORCH"):
        return importlib.import_module("torch")
    return pytest.importorskip("torch")
