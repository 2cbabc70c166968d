import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_cann import export_safety_checks, ger
from tests.support import (
    DTYPES,
    assert_close,
    assert_independent_of_threads,
    assert_same_bits,
    custom_calls,
    normal,
    on_each_instruction_set,
    wide,
    with_gradients,
)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("m", "n"),
    [(1, 1), (5, 7), (3, 16), (31, 33), (2, 40_001), (1100, 70), (2051, 1), (0, 3), (3, 0), (0, 1)],
)
def test_values_and_gradients(backend, m, n, dtype):
    x1, x2, dy = normal(0, m, dtype), normal(1, n, dtype), normal(2, (m, n), dtype)
    y, *gradients = with_gradients(functools.partial(ger, lowering=backend), dy, x1, x2)
    assert_close(y, np.outer(wide(x1), wide(x2)))
    assert_close(gradients, (wide(dy) @ wide(x2), wide(x1) @ wide(dy)))


@pytest.mark.parametrize(("m", "n"), [(90_001, 3), (150_001, 1), (70, 19), (3, 50_001)])
def test_short_rows_and_ends_keep_holes_to_themselves(backend, m, n):
    x1, x2, dy = normal(0, m) / 100, normal(1, n), normal(2, (m, n))
    dy[1, 0] = np.nan
    results = with_gradients(functools.partial(ger, lowering=backend), dy, x1, x2)
    assert_close(results, (np.outer(x1, x2), wide(dy) @ wide(x2), wide(x1) @ wide(dy)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("n", range(1, 16))
def test_rows_of_every_length_below_a_vector(n, dtype):
    x1, x2 = normal(0, 37, dtype), normal(1, n, dtype)
    expected = np.outer(x1.astype(np.float32), x2.astype(np.float32)).astype(x1.dtype)
    for name, y in on_each_instruction_set(lambda: ger(x1, x2, lowering="native")):
        assert_same_bits(y, expected, name)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_every_half_value_is_rounded_to_the_nearest_even(backend, dtype):
    x2 = np.arange(2**16, dtype=np.uint16).view(jnp.dtype(dtype))
    x1 = np.array([1.5, 0.3333, -0.001, 1001], x2.dtype)
    with np.errstate(all="ignore"):
        exact = np.outer(x1.astype(np.float32), x2.astype(np.float32))
        is_flushed = np.minimum(abs(exact), abs(x2.astype(np.float32))) < np.finfo(np.float32).tiny
        y, expected = wide(ger(x1, x2, lowering=backend)), wide(exact.astype(x2.dtype))
    np.testing.assert_array_equal(y[~is_flushed], expected[~is_flushed])


def test_a_tangent_is_rounded_once(lowering):
    x1, x2 = np.float16([1001]), np.float16([1.001])
    tangents = np.float16([1000]), np.float16([-1])
    _, tangent = jax.jvp(functools.partial(ger, lowering=lowering), (x1, x2), tangents)
    assert tangent.item() == 1000 * float(x2[0]) - 1001


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("float16", "bfloat16"),
        ("int32", "float16"),
        ("int8", "uint8"),
        ("complex64", "float32"),
        ("bool", "bool"),
    ],
)
def test_dtypes_promote_as_in_jax(first, second):
    x1, x2 = jnp.array([0, 3, 100]).astype(first), jnp.array([2, 5]).astype(second)
    assert_same_bits(ger(x1, x2), jnp.outer(x1, x2))


def test_complex_gradients():
    x1, x2, dy = (normal(0, shape) + 1j * normal(1, shape) for shape in (3, 4, (3, 4)))
    for got, want in zip(
        with_gradients(ger, dy, x1, x2), with_gradients(jnp.outer, dy, x1, x2), strict=True
    ):
        np.testing.assert_allclose(got, want, rtol=2**-13)


def test_auto_leaves_the_product_for_xla_to_fuse():
    x = normal(0, 4)
    assert custom_calls(ger, x, x) == []
    assert custom_calls(functools.partial(ger, lowering="native"), x, x) == ["ger_v1"]
    gradient = jax.grad(lambda x1, lowering: ger(x1, x, lowering=lowering).sum())
    assert custom_calls(lambda x1: gradient(x1, "auto"), x) == []
    assert custom_calls(lambda x1: gradient(x1, "native"), x) == ["ger_grad_v1"]


def test_an_export_keeps_the_custom_calls_of_the_gradients():
    arguments = normal(2, (3, 4)), normal(0, 3), normal(1, 4)
    program = jax.jit(functools.partial(with_gradients, functools.partial(ger, lowering="native")))
    saved = jax.export.export(program, disabled_checks=export_safety_checks())(*arguments)
    assert "@jax_cann_ger_grad_v1" in saved.mlir_module()
    assert_close(saved.call(*arguments), program(*arguments))


@pytest.mark.parametrize(("m", "n"), [(3001, 50), (5, 30_001), (140_001, 1)])
def test_a_batch_whose_long_sums_are_cut_up(backend, m, n):
    x1, x2, dy = normal(0, (3, m)) / 10, normal(1, n) / 10, normal(2, (3, m, n))
    mapped = jax.vmap(functools.partial(ger, lowering=backend), (0, None))
    expected = x1[..., None] * x2, wide(dy) @ wide(x2), np.einsum("bi,bij->j", wide(x1), wide(dy))
    assert_close(with_gradients(mapped, dy, x1, x2), expected)


@pytest.mark.parametrize(("m", "n"), [(700, 20_001), (100_003, 5), (3, 200_003)])
def test_the_same_bits_on_any_number_of_threads(m, n):
    x1, x2, dy = normal(0, m), normal(1, n), normal(2, (m, n))
    native = functools.partial(ger, lowering="native")
    assert_independent_of_threads(lambda: with_gradients(native, dy, x1, x2))


def test_bad_arguments_name_the_cause():
    with pytest.raises(ValueError, match=r"x2 must be 1-D, got shape \(2, 2\).*vmap"):
        ger(np.ones(2), np.ones((2, 2)))
    with pytest.raises(TypeError, match="no native kernel for int32"):
        ger([1], [2], lowering="native")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_product_larger_than_the_caches(backend, dtype):
    x1, x2 = normal(0, 2100, dtype), normal(1, 3001, dtype)
    expected = np.outer(x1.astype(np.float32), x2.astype(np.float32)).astype(x1.dtype)
    assert (np.asarray(ger(x1, x2, lowering=backend)) == expected).all()


@pytest.mark.parametrize(
    ("m", "n", "dtype"),
    [(2100, 3001, "bfloat16"), (200_001, 32, "float16"), (61, 50_003, "float32")],
)
@pytest.mark.usefixtures("each_kind_of_store")
def test_a_large_product_with_each_kind_of_store(m, n, dtype):
    x1, x2 = normal(0, m, dtype), normal(1, n, dtype)
    expected = np.outer(x1.astype(np.float32), x2.astype(np.float32)).astype(x1.dtype)
    for name, y in on_each_instruction_set(lambda: ger(x1, x2, lowering="native")):
        assert_same_bits(y, expected, name)


def test_a_large_numpy_integer_does_not_wrap_around():
    with pytest.raises(ValueError, match=r"x2 holds int64 values.*jax_enable_x64"):
        ger([1], [2**32 + 1])
