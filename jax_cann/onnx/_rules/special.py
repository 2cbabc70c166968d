"""Special functions, from their series."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import lax
from numpy.polynomial import Chebyshev

from jax_cann._core.operation import widen
from jax_cann.onnx._convert import Graph, in_jax, rule
from jax_cann.onnx._graph.tensor import Tensor
from jax_cann.onnx._rules.elementwise import cospi, sinpi

# The asymptotic series start this far out, and have this many of Bernoulli's numbers B2, B4, ...
_SHIFT = 10
_BERNOULLI = scipy.special.bernoulli(16)[2::2].tolist()
_MOST_TERMS = 100_000


def _special(*primitives: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a function that is computed in float32 or wider, on operands of one shape."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        in_jax(*primitives)(
            lambda *xs: function(*jnp.broadcast_arrays(*widen(*xs))).astype(xs[0].dtype)
        )
        return function

    return register


def _fitted(function: Callable[[np.ndarray], np.ndarray], end: float, t: jax.Array) -> jax.Array:
    """A smooth function on [0, end] as its Chebyshev series, cut off at the dtype's accuracy."""
    series = Chebyshev.interpolate(function, 120, [0, end])
    first, *rest = series.trim(max(float(np.finfo(t.dtype).eps) / 8, 3e-14)).coef.tolist()
    twice = t * (4 / end) - 2
    newer: Any = 0.0
    older: Any = 0.0
    for coefficient in reversed(rest):
        newer, older = twice * newer - older + coefficient, newer
    return 0.5 * twice * newer - older + first


def _on_half_line(function: Callable[[np.ndarray], np.ndarray], x: jax.Array) -> jax.Array:
    """For one that tends to a constant."""
    return _fitted(lambda t: function(3 / t - 3), 1, 3 / (3 + x))


def _erfc(x: jax.Array) -> jax.Array:
    size = abs(x)
    tail = (
        jnp.exp(-size * size)
        / (1 + size)
        * _on_half_line(lambda z: scipy.special.erfcx(z) * (1 + z), size)
    )
    return jnp.where(x < 0, 2 - tail, tail)


@rule("erfc")
def _erfc_rule(graph: Graph, x: Tensor) -> Any:
    # 1 - erf loses the far tail, which matters to a logarithm, but not to GELU.
    if "gelu" in graph.origin.through:
        return graph.map("Sub", 1, graph.map("Erf", x))
    return graph.inline(lambda x: _erfc(*widen(x)).astype(x.dtype), x)


@_special("erf_inv")
def _erf_inv(x: jax.Array) -> jax.Array:
    def ratio(depth: np.ndarray) -> np.ndarray:
        rest, size = np.exp(-depth * depth), np.sqrt(-np.expm1(-depth * depth))
        inverse = np.where(
            size < 0.5, scipy.special.erfinv(size), scipy.special.erfcinv(rest / (1 + size))
        )
        return inverse / size

    depth = jnp.sqrt(-jnp.log1p(-abs(x)) - jnp.log1p(abs(x)) + np.finfo(x.dtype).eps * abs(x))
    deepest = math.sqrt(-math.log(np.finfo(x.dtype).eps / 2))
    return x * jnp.where(abs(x) == 1, np.inf, _fitted(ratio, deepest, depth))


@_special("bessel_i0e")
def _bessel_i0e(x: jax.Array) -> jax.Array:
    return _on_half_line(lambda z: scipy.special.i0e(z) * np.sqrt(1 + z), abs(x)) * lax.rsqrt(
        1 + abs(x)
    )


@_special("bessel_i1e")
def _bessel_i1e(x: jax.Array) -> jax.Array:
    scaled = _on_half_line(lambda z: scipy.special.i1e(z) * (1 + z) ** 1.5 / z, abs(x))
    return jnp.where(jnp.isinf(x), 0, scaled * (x / (1 + abs(x))) * lax.rsqrt(1 + abs(x)))


def _steps(x: jax.Array) -> jax.Array:
    """x, x + 1, ... along a new last axis, up to where the asymptotic series start."""
    return x[..., None] + np.arange(_SHIFT, dtype=x.dtype)


def _in_inverse_squares(coefficients: list[float], z: jax.Array) -> jax.Array:
    return functools.reduce(lambda total, c: (total + c) / (z * z), reversed(coefficients), 0 * z)


@_special("lgamma")
def _lgamma(x: jax.Array) -> jax.Array:
    positive = jnp.where(x <= 0, 1 - x, x)
    z = positive + _SHIFT
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    # Stirling's formula at z, with the steps back to x folded into it so that little cancels.
    back = jnp.log(_steps(positive) / z[..., None]).sum(-1)
    result = (
        (positive - 0.5) * jnp.log(z)
        - z
        - back
        + math.log(math.tau) / 2
        + z * _in_inverse_squares(series, z)
    )
    result = jnp.where(x <= 0, jnp.log(np.pi / abs(sinpi(x))) - result, result)
    return jnp.where(jnp.isinf(x), np.inf, result)


@_special("digamma")
def _digamma(x: jax.Array) -> jax.Array:
    positive = jnp.where(x <= 0, 1 - x, x)
    z = positive + _SHIFT
    series = [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]
    result = jnp.log(z) - 0.5 / z - _in_inverse_squares(series, z) - (1 / _steps(positive)).sum(-1)
    reflected = jnp.where(x == jnp.round(x), np.nan, result - np.pi * cospi(x) / sinpi(x))
    return jnp.where(x <= 0, reflected, result)


@_special("zeta")
def _zeta(s: jax.Array, q: jax.Array) -> jax.Array:
    """By the Euler-Maclaurin formula."""
    z = q + _SHIFT
    tail, factor = z / (s - 1) + 0.5, s / z
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        tail += bernoulli / math.factorial(2 * k) * factor
        factor *= (s + 2 * k - 1) * (s + 2 * k) / (z * z)
    return jnp.where(s < 1, np.nan, (_steps(q) ** -s[..., None]).sum(-1) + z**-s * tail)


@_special("polygamma")
def _polygamma(n: jax.Array, x: jax.Array) -> jax.Array:
    n = jnp.where((n < 0) | (n != jnp.floor(n)), np.nan, n)
    return jnp.where(
        n == 0, _digamma(x), (2 * (n % 2) - 1) * jnp.exp(_lgamma(n + 1)) * _zeta(n + 1, x)
    )


def _continued_fraction(first: jax.Array, terms: Callable[[jax.Array], Any]) -> jax.Array:
    """first + a1 / (b1 + a2 / (b2 + ...)), where terms(n) is (an, bn), by Lentz's method."""
    eps, tiny = np.finfo(first.dtype).eps, np.sqrt(np.finfo(first.dtype).tiny)

    def nonzero(x: jax.Array) -> jax.Array:
        return jnp.where(x == 0, tiny, x)

    def step(state: Any) -> Any:
        n, value, up, down, is_open = state
        a, b = terms(n)
        up, down = nonzero(b + a / up), 1 / nonzero(b + a * down)
        value = jnp.where(is_open, value * up * down, value)
        return n + 1, value, up, down, is_open & (abs(up * down - 1) > eps)

    start = jnp.ones((), first.dtype), nonzero(first), nonzero(first), 0 * first, ~jnp.isnan(first)
    return lax.while_loop(lambda state: state[-1].any() & (state[0] < _MOST_TERMS), step, start)[1]


def _incomplete_gammas(a: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The lower and the upper one. Each point takes the fraction that converges for it."""
    is_upper = x > a + 1

    def terms(n: jax.Array) -> Any:
        lower = jnp.where(n % 2 == 1, -(a + (n - 1) / 2) * x, n / 2 * x)
        return jnp.where(is_upper, n * (a - n), lower), jnp.where(
            is_upper, x + 2 * n + 1 - a, a + n
        )

    fraction = _continued_fraction(jnp.where(is_upper, x + 1 - a, a), terms)
    part = jnp.where(x == np.inf, 0, jnp.exp(a * jnp.log(x) - x - _lgamma(a)) / fraction)
    part = jnp.where(a < 0, np.nan, part)
    return jnp.where(is_upper, 1 - part, part), jnp.where(is_upper, part, 1 - part)


_special("igamma")(lambda a, x: _incomplete_gammas(a, x)[0])
_special("igamma_grad_a")(
    lambda a, x: jax.jvp(lambda a: _incomplete_gammas(a, x)[0], [a], [jnp.ones_like(a)])[1]
)
_special("igammac")(lambda a, x: _incomplete_gammas(a, x)[1])


@_special("regularized_incomplete_beta")
def _incomplete_beta(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    is_mirrored = x > (a + 1) / (a + b + 2)
    a, b, x = (jnp.where(is_mirrored, new, old) for new, old in ((b, a), (a, b), (1 - x, x)))

    def terms(n: jax.Array) -> Any:
        m = jnp.floor(n / 2)
        above = jnp.where(n % 2 == 1, -(a + m) * (a + b + m), m * (b - m))
        return above * x / ((a + n - 1) * (a + n)), 1

    front = a * jnp.log(x) + b * jnp.log1p(-x) + _lgamma(a + b) - _lgamma(a) - _lgamma(b)
    part = jnp.exp(front) / (a * _continued_fraction(jnp.ones_like(x), terms))
    return jnp.where((a < 0) | (b < 0), np.nan, jnp.where(is_mirrored, 1 - part, part))
