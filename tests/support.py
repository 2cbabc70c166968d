import re

import jax
import jax.numpy as jnp
import numpy as np

from jax_cann._core import library

DTYPES = ["float32", "float16", "bfloat16"]
TOLERANCES = {"float64": 1e-10, "float32": 2.0**-13, "float16": 2.0**-10, "bfloat16": 2.0**-7}


def normal(seed, shape, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(jnp.dtype(dtype))


def uniform(seed, shape, bound=1.0, dtype="float32"):
    return np.random.default_rng(seed).uniform(-bound, bound, shape).astype(jnp.dtype(dtype))


def wide(array):
    return np.asarray(array).astype(np.float64)


def assert_close(actual, expected, note=""):
    """Holds every element of each array to the contract's tolerance for its dtype."""
    for got, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert got.shape == np.shape(want), note
        tolerance = TOLERANCES.get(got.dtype.name, 0)
        np.testing.assert_allclose(wide(got), wide(want), tolerance, tolerance, err_msg=note)


def assert_same_bits(actual, expected, note=""):
    for got, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), note
        assert np.asarray(got).tobytes() == np.asarray(want).tobytes(), note


def with_gradients(function, dy, *arguments):
    y, pull_back = jax.vjp(function, *arguments)
    return (y, *pull_back(dy))


def on_each_instruction_set(run):
    """Yields each set's name and the finished result of `run` on it. One compilation serves all."""
    active = library.extension.active_instruction_set()
    for name in library.extension.supported_instruction_sets():
        library.extension.use_instruction_set(name)
        try:
            result = jax.block_until_ready(run())
        finally:
            library.extension.use_instruction_set(active)
        yield name, result


def assert_native_agrees(function, *arguments):
    """With pure JAX, on each instruction set. The function takes the lowering last."""
    expected = function(*arguments, "jax")
    for name, results in on_each_instruction_set(lambda: function(*arguments, "native")):
        assert_close(jax.tree.leaves(results), jax.tree.leaves(expected), name)


def assert_independent_of_threads(run):
    results = []
    for threads in (1, 2, 3, 7, 16):
        library.extension.force_thread_count(threads)
        results.append(jax.block_until_ready(run()))
        assert_same_bits(results[-1], results[0], f"{threads} threads")
    library.extension.force_thread_count(0)


def custom_calls(function, *arguments):
    """The names of our custom calls in the lowered module."""
    text = jax.jit(function).lower(*arguments).as_text()
    return sorted(re.findall(r"custom_call @\w*?jax_cann_(\w+)", text))
