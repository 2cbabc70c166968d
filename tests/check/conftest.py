import pytest

from jax_cann.onnx import _check
from tests.check.models import LastingRunner


@pytest.fixture(scope="package")
def runner():
    lasting = LastingRunner()
    yield lasting
    lasting.__exit__()


@pytest.fixture(autouse=True)
def one_child_process(monkeypatch, runner):
    """Starting it takes longer than the checks do. test_command.py has runs with their own."""
    monkeypatch.setattr(_check, "Runner", lambda: runner)
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
