import pytest


@pytest.fixture(autouse=True)
def compile_quickly(quick_compilation):
    """These tests are about JAX's rules, not about rounding."""
