"""Complex arithmetic on pairs of real arrays, since ATC has no complex nodes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jax_cann._core import jaxprs
from jax_cann.onnx._tracing.origin import DYNAMIC_BATCH, Refusal

# A Fourier transform is a matrix product up to this length, and is split into shorter ones beyond.
_LONGEST_PRODUCT, _LARGEST_PRIME = 512, 4096
# These treat the two parts alike.
_LINEAR = (
    *("add", "add_any", "sub", "neg", "reduce_sum", "cumsum", "reduce_window_sum", "select_n"),
    *("broadcast_in_dim", "reshape", "transpose", "squeeze", "rev", "tile", "pad", "slice"),
    *("concatenate", "stack", "split", "unstack", "dynamic_slice", "dynamic_update_slice"),
    *("scatter", "copy", "stop_gradient", "optimization_barrier", "device_put", "stage", "name"),
)


class Pair(NamedTuple):
    re: Any
    im: Any

    def map(self, function: Callable[[Any], Any]) -> "Pair":
        return Pair(function(self.re), function(self.im))


def _pair(x: Any) -> Pair:
    return x if isinstance(x, Pair) else Pair(x, jnp.zeros_like(x))


def _product(a: Pair, b: Pair, times: Callable[[Any, Any], Any] = jnp.multiply) -> Pair:
    return Pair(times(a.re, b.re) - times(a.im, b.im), times(a.re, b.im) + times(a.im, b.re))


def _divide(a: Pair, b: Pair) -> Pair:
    scale = jnp.maximum(abs(b.re), abs(b.im))  # against overflow and underflow
    re, im = b.re / scale, b.im / scale
    return _product(a, Pair(re, -im)).map(lambda part: part / (re * b.re + im * b.im))


def _power(z: Pair, *, y: int) -> Pair:
    one = _pair(jnp.ones_like(z.re))
    power = functools.reduce(_product, [z] * abs(y), one)
    return _divide(one, power) if y < 0 else power


def _exp(z: Pair, **_: Any) -> Pair:
    return Pair(jnp.cos(z.im), jnp.sin(z.im)).map(lambda part: part * jnp.exp(z.re))


def _log(z: Pair, **_: Any) -> Pair:
    return Pair(jnp.log(jnp.hypot(*z)), jnp.arctan2(z.im, z.re))


def _cast(z: Any, *, new_dtype: Any, **_: Any) -> Any:
    z = _pair(z)
    if jax.dtypes.issubdtype(new_dtype, np.complexfloating):
        return z.map(lambda part: jnp.asarray(part, np.finfo(new_dtype).dtype))
    return (z.re != 0) | (z.im != 0) if np.dtype(new_dtype).kind == "b" else z.re.astype(new_dtype)


def _turns(rows: int, columns: int, size: int, sign: int, dtype: Any) -> Pair:
    angles = sign * math.tau / size * (np.outer(np.arange(rows), np.arange(columns)) % size)
    # Exact zeros keep the phase of a real term from jumping between pi and -pi.
    parts = Pair(np.cos(angles), np.sin(angles))
    return parts.map(lambda part: np.where(abs(part) < 1e-15, 0, part).astype(dtype))


def _dft(z: Any, sign: int, count: int) -> Pair:
    """The first `count` terms of the transform of a pair or a real array along its last axis."""
    like = z.re if isinstance(z, Pair) else z
    *batch, size = like.shape
    short = max(n for n in range(1, math.isqrt(size) + 1) if size % n == 0)
    if size <= _LONGEST_PRODUCT or short == 1:
        if size > _LARGEST_PRIME:
            raise Refusal(
                f"an FFT whose length has the prime factor {size}",
                "pad it to a rounder length, which moves the frequencies",
            )
        matrix = _turns(size, count, size, sign, like.dtype)
        return (
            _product(z, matrix, jnp.matmul) if isinstance(z, Pair) else matrix.map(lambda m: z @ m)
        )
    # One step of Cooley and Tukey's.
    long = size // short
    columns = _dft(jax.tree.map(lambda x: x.reshape(*batch, short, long).mT, z), sign, short)
    turned = _product(columns, _turns(long, short, size, sign, like.dtype))
    rows = _dft(turned.map(jnp.matrix_transpose), sign, long)
    return rows.map(lambda x: x.mT.reshape(*batch, size)[..., :count])


def _fft(z: Any, *, fft_type: Any, fft_lengths: Sequence[int]) -> Any:
    kind, (*outer, last) = lax.FftType(fft_type).name, fft_lengths
    if not all(isinstance(size, int | np.integer) for size in fft_lengths):
        raise DYNAMIC_BATCH()
    sign = 1 if kind.startswith("I") else -1
    if kind != "IRFFT":
        z = _dft(z, sign, last // 2 + 1 if kind == "RFFT" else last)
    for axis, size in enumerate(outer, -len(fft_lengths)):
        swap = functools.partial(jnp.swapaxes, axis1=axis, axis2=-1)
        z = _dft(z.map(swap), sign, size).map(swap)
    if kind == "IRFFT":
        # The terms that are left out mirror the others, and add as much to the real part.
        index = np.arange(last // 2 + 1)
        weights = np.where((index == 0) | (2 * index == last), 1, 2).astype(z.re.dtype)
        padding = [(0, 0)] * (z.re.ndim - 1) + [(0, last - len(index))]
        z = _dft(z.map(lambda x: jnp.pad(x * weights, padding)), sign, last).re
    return jax.tree.map(lambda x: x / math.prod(fft_lengths), z) if sign > 0 else z


def _eig(
    a: Any, *, compute_left_eigenvectors: bool, compute_right_eigenvectors: bool, **_: Any
) -> Any:
    if (
        isinstance(a, Pair)
        or a.shape[-1] > 2
        or compute_left_eigenvectors
        or compute_right_eigenvectors
    ):
        raise Refusal(
            "eig, beyond the eigenvalues of a real 2 x 2 matrix,",
            "use eigh, which agrees if the matrix is symmetric",
        )
    if a.shape[-1] == 1:
        return [_pair(a[..., 0])]
    half, cross = (a[..., :1, 0] - a[..., 1:, 1]) / 2, a[..., :1, 1] * a[..., 1:, 0]
    square = half * half + cross
    root = jnp.sqrt(abs(square)) * np.array([1, -1], a.dtype)
    # In LAPACK's order, which turns a lower triangular matrix over.
    is_turned = (half < 0) != ((a[..., :1, 1] == 0) & (a[..., 1:, 0] != 0))
    real = a[..., 1:, 1] + half + jnp.where(square < 0, 0, jnp.where(is_turned, -root, root))
    return [Pair(real, jnp.where(square < 0, root, 0))]


def _sort(*operands: Any, num_keys: int, **params: Any) -> Any:
    parts, tree = jax.tree.flatten(operands)
    keys = len(jax.tree.leaves(operands[:num_keys]))
    return jax.tree.unflatten(tree, lax.sort(parts, num_keys=keys, **params))


_RULES: dict[str, Callable[..., Any]] = {
    "complex": lambda re, im: Pair(*jnp.broadcast_arrays(re, im)),
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "conj": lambda z, **_: Pair(_pair(z).re, -_pair(z).im),
    "abs": lambda z: jnp.hypot(*z),
    "sign": lambda z: z.map(lambda part: jnp.where(part == 0, 0, part / jnp.hypot(*z))),
    "eq": lambda a, b: (a.re == b.re) & (a.im == b.im),
    "ne": lambda a, b: (a.re != b.re) | (a.im != b.im),
    "mul": lambda a, b, **_: _product(a, b),
    "div": _divide,
    "square": lambda z: _product(z, z),
    "integer_pow": _power,
    "exp": _exp,
    "log": _log,
    "sqrt": lambda z, **_: _exp(_log(z).map(lambda part: part / 2)),
    "iota": lambda *, dtype, shape, dimension, **_: _pair(
        lax.broadcasted_iota(np.finfo(dtype).dtype, shape, dimension)
    ),
    "convert_element_type": _cast,
    "sort": _sort,
    "fft": _fft,
    "eig": _eig,
}


def _part_by_part(equation: JaxprEqn, operands: list[Any]) -> list[Pair]:
    def of_part(index: int) -> Sequence[Any]:
        parts, params = [x[index] if isinstance(x, Pair) else x for x in operands], equation.params
        if equation.primitive.name == "scatter-add":
            return [lax.scatter_add(*parts, params["dimension_numbers"], mode=params["mode"])]  # type: ignore[call-arg]
        if params.get("fill_value") is not None:
            fill = complex(params["fill_value"])
            params = {**params, "fill_value": (fill.real, fill.imag)[index]}
        return jaxprs.bind(equation, parts, params)

    return list(map(Pair, of_part(0), of_part(1)))


def apply(equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    """The results of an equation that calls no jaxpr, with a pair for each complex array."""
    name, params = equation.primitive.name, equation.params
    if name in (*_LINEAR, "gather", "scatter-add"):
        return _part_by_part(equation, operands)
    if name in ("dot_general", "conv_general_dilated"):
        real = {
            **params,
            "preferred_element_type": np.finfo(jaxprs.result_avals(equation)[0].dtype).dtype,
        }
        a, b = map(_pair, operands)
        return [_product(a, b, lambda *parts: jaxprs.bind(equation, parts, real)[0])]
    if name not in _RULES:
        raise Refusal(f"{name} of complex numbers", "write it on their real and imaginary parts")
    result = _RULES[name](*operands, **params)
    return result if equation.primitive.multiple_results else [result]
