import gc
import hashlib
import importlib
import os

import jax
import pytest

from jax_cann._core import library
from tests.cuda import contract

jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_numpy_rank_promotion", "raise")

# Tracing makes many small objects, and full collections would walk all of JAX's caches.
gc.set_threshold(50_000, 50, 1000)

INSTRUCTION_SETS = library.extension.supported_instruction_sets() if library.extension else []
COMPILING_FOLDERS = ("grid_sample", "transformations", "export", "cuda", "detection")


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="every pure-JAX case, optimised")
    parser.addoption("--brief", action="store_true", help="a sample of the cases that compile")
    parser.addoption("--huge", action="store_true", help="arrays past 2^31 elements; needs 16 GB")
    parser.addoption(
        "--sample", type=int, default=0, metavar="SEED", help="which sample of cases to run"
    )
    parser.addoption("--cuda", choices=("gpu", "host"), help="the contract, on the CUDA kernels")


def pytest_configure(config):
    where = config.getoption("--cuda")
    jax.config.update("jax_platforms", "cuda,cpu" if where == "gpu" else "cpu")
    if where:
        contract.configure(where)


def pytest_ignore_collect(collection_path, config):
    # A GPU machine may lack what the other tests import.
    if config.getoption("--cuda") and collection_path != config.rootpath:
        return not contract.has_tests_in(collection_path.relative_to(config.rootpath)) or None


def rank(seed, name):
    return hashlib.sha256(f"{seed} {name}".encode()).digest()


def skip_all_but(fraction, items, reason, seed, fewest=2):
    """Of each test's cases, keeps the seed's sample, and returns the skipped ones."""
    cases, skipped = {}, set()
    for item in items:
        cases.setdefault(item.function, []).append(item)
    for group in cases.values():
        group.sort(key=lambda item: rank(seed, item.name))
        skipped.update(group[max(int(len(group) * fraction), fewest) :])
    for item in skipped:
        item.add_marker(pytest.mark.skip(reason=reason))
    return skipped


def pytest_collection_modifyitems(config, items):
    """Nearly all of the time goes into compiling, about a second for each pure-JAX case."""
    if where := config.getoption("--cuda"):
        items[:] = contract.select(where, items)
    if config.getoption("--exhaustive"):
        return
    seed = config.getoption("--sample")
    params = {item: item.callspec.params for item in items if hasattr(item, "callspec")}
    lowerings = {item: own.get("lowering", own.get("backend")) for item, own in params.items()}
    slow = [i for i, name in lowerings.items() if name == "jax" and i.get_closest_marker("sampled")]
    skipped = skip_all_but(1 / 4, slow, "needs --exhaustive", seed)
    if config.getoption("--brief"):
        # The two lowerings apart, so that the native one keeps cases of every test.
        for is_pure, fraction in ((False, 1 / 8), (True, 1 / 10)):
            compiled = [
                item
                for item, name in lowerings.items()
                if (name == "jax") == is_pure
                and item not in skipped
                and (name is not None or item.path.parent.name in COMPILING_FOLDERS)
            ]
            skip_all_but(fraction, compiled, "left out by --brief", seed, fewest=1)
        # These take seconds each, so each seed runs a quarter of their tests.
        for item in items:
            is_slow = lowerings.get(item) == "jax" or item.get_closest_marker("slow")
            if is_slow and rank(seed, item.nodeid.partition("[")[0])[0] % 4:
                item.add_marker(pytest.mark.skip(reason="left out by --brief"))


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("--exhaustive"):
        terminalreporter.write_line(f"cases sampled with --sample={config.getoption('--sample')}")


@pytest.fixture
def sample_seed(request):
    return request.config.getoption("--sample")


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
    library.extension.force_streaming(None)
    library.extension.override_paths([], [])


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


@pytest.fixture(params=[True, False], ids=["streamed", "cached"])
def each_kind_of_store(request):
    """Large results otherwise go whichever way has been faster."""
    library.extension.force_streaming(request.param)


@pytest.fixture(scope="session")
def torch():
    if os.environ.get("JAX_CANN_REQUIRE_TORCH"):
        return importlib.import_module("torch")
    return pytest.importorskip("torch")
