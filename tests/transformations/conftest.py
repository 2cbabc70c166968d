import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compilation():
    """These tests are about JAX's rules, and spend their time in LLVM. The others optimise."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
