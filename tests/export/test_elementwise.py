"""Rules of single elements, at the values where JAX and ONNX part ways."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

from tests.export.support import check, kinds

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
EDGES = [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, -2.5, 0.49999997, 3, -7.25, np.inf, -np.inf, np.nan]


def pairs(values, dtype):
    return np.array(list(itertools.product(values, repeat=2)), dtype).T.copy()


def each(names, *operands):
    return {name: getattr(lax, name)(*operands) for name in names.split()}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_floats(dtype):
    def function(x, y):
        return (
            each(
                "abs neg sign floor ceil round sqrt rsqrt cbrt square is_finite exp exp2 expm1", x
            ),
            each("log log1p logistic erf erfc sin cos tan asin acos atan sinh cosh tanh", x),
            each("asinh acosh atanh", x),
            each("add sub mul div rem max min pow atan2 eq ne lt le gt ge", x, y),
            [lax.integer_pow(x, n) for n in (-3, 0, 1, 2, 5)],
            jnp.round(x),
            jnp.clip(x, -1, 2),
            jnp.where(x > y, x, y),
            jnp.mod(x, y),
            jnp.searchsorted(jnp.sort(y[:14]), x),
            jnp.argsort(x),
            lax.clamp(x, y, x + 1),
        )

    check(function, *pairs(EDGES, dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(dtype):
    limits = np.iinfo(dtype)
    values = {limits.min, limits.max, limits.max - 1, 0, 1, 2, 7, 31, 32, 100}
    values |= {-1, -2, -7} if limits.min else set()

    def function(x, y):
        return (
            each("neg sign bitwise_not clz population_count", x),
            each("add sub mul div rem max min eq ne lt le gt ge", x, y),
            each("bitwise_and bitwise_or bitwise_xor", x, y),
            each("shift_left shift_right_logical shift_right_arithmetic", x, y),
            (x // y, x % y, x // 3, x % 3, x**3, abs(x), jnp.where(x < y, x, y)),
            [
                op(x.reshape(-1, len(values)), [1])
                for op in (lax.reduce_and, lax.reduce_or, lax.reduce_xor)
            ],
            lax.select_n(lax.rem(y.astype("uint8"), np.uint8(3)).astype("int32"), x, y, x + y),
            [x.astype(other) for other in (*INTEGERS, "float32", "bool")],
            x.astype("uint8").astype("int32"),
        )

    check(function, *pairs(sorted(values), dtype))


def test_booleans():
    def function(x, y):
        return (
            each("bitwise_and bitwise_or bitwise_xor max min eq ne lt le gt ge", x, y),
            (~x, jnp.where(x, y, ~y), x.any(), x.all(), lax.reduce_xor(x[1:], [0]), x.argmax()),
            (jnp.sort(y), jnp.pad(x, 1), x[:, None] @ y[None], x @ y, x.at[y.astype(int)].max(y)),
        )

    check(function, *pairs([False, True], bool))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_cast_to_an_integer_saturates(dtype):
    with np.errstate(over="ignore"):
        x = np.array([*EDGES, 127.5, 255.9, 256, -129, 65504, 2**31, -(2**31), 2**32, 1e30], dtype)
    check(lambda x: [x.astype(other) for other in (*INTEGERS, "bool")], x)


def test_64_bits():
    def function(x, i):
        return x.astype("int64"), x @ x, jnp.sort(x), i // 3, i % 7, i.max(), x[i % 4], jnp.tanh(x)

    with jax.enable_x64():
        check(
            function, np.array([1e-12, 1e19, -3.5, 1 + 1e-12]), np.array([2**62 + 1, -(2**55) - 1])
        )


def test_small_arguments_and_far_tails_keep_their_digits():
    small, far = np.float32([1e-20, -1e-10, 1e-5, -1e-3]), np.float32([2, 4, 6, 9])
    check(
        lambda x, y: (jnp.log1p(x), jnp.expm1(x), lax.erfc(y), special.log_ndtr(-y)),
        small,
        far,
        scaled=False,
    )


def test_constants_that_are_nearly_neutral_stay():
    x = np.float32([0, 1e-12, 1])
    model = check(lambda x: (x + 1e-9, x * 1.000001), x, scaled=False)
    assert kinds(model) == ["Add", "Mul"]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_bits_of_floats(dtype):
    info, integer = np.finfo(dtype), f"int{np.finfo(dtype).bits}"
    x = np.array([*EDGES[:-1], info.max, 2 * info.tiny, 2 - info.eps, 1234.567, -1e-3], dtype)

    def function(x, bits):
        return (
            (x.view(integer), bits.view(dtype), bits.view(f"u{integer}"), jnp.signbit(x)),
            (jnp.copysign(1, x), jnp.frexp(x), jnp.nextafter(x[2:], 1).view(integer)),
            lax.reduce_precision(x, 4, 3),
        )

    check(function, x, x.view(integer), scaled=False)


def test_special_functions():
    def function(x, unit):
        return (
            each("lgamma digamma bessel_i0e bessel_i1e", x),
            [lax.erf_inv(sign * unit) for sign in (1, -1)],
            lax.zeta(1.5 + 3 * unit, abs(x)),
            [special.polygamma(n, abs(x)) for n in (0, 1, 3)],
        )

    x = np.float32([-20.3, -2.5, -0.7, 0.01, 0.5, 1, 2, 3.7, 12, 80])
    check(function, x, np.float32([0, 1e-6, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.9999, 1]))


def test_incomplete_functions_loop_until_they_converge():
    a, x = pairs([0.1, 0.9, 2, 7, 15], "float32")
    with pytest.warns(UserWarning, match="Loop"):
        check(
            lambda a, x: (each("igamma igammac igamma_grad_a", a, x), lax.betainc(a, x, x / 15)),
            a,
            x,
        )


ACTIVATIONS = """relu relu6 leaky_relu elu selu celu gelu silu mish softplus soft_sign squareplus
    sigmoid log_sigmoid hard_sigmoid hard_swish hard_tanh glu softmax log_softmax logsumexp
    standardize"""


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_activations_and_their_slopes(dtype):
    def function(x):
        slopes = [jax.grad(lambda x, f=f: f(x).sum())(x) for f in (jax.nn.softplus, jax.nn.elu)]
        values = [getattr(jax.nn, name)(x) for name in ACTIVATIONS.split()]
        return values, slopes, jax.nn.gelu(x, approximate=False), jax.nn.elu(x, 0.5)

    check(function, np.linspace(-9, 9, 24, dtype=dtype).reshape(2, 12))
