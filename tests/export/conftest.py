from pathlib import Path

import jax
import pytest

import jax_cann.onnx._rules  # noqa: F401  (so that a test can replace a rule)


def pytest_collection_modifyitems(items):
    """A warning fails a test, so each export is also one that ATC's table takes."""
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.filterwarnings("error::UserWarning"), append=False)


@pytest.fixture(autouse=True)
def as_users_export(quick_compilation):
    with jax.numpy_rank_promotion("allow"):
        yield
