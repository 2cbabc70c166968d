"""`compare`: what a chip's precision does to a function's results."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_cann import targets
from jax_cann._analysis.arguments import on_a_copy
from jax_cann._analysis.float16 import in_float16
from jax_cann._base import deviation
from jax_cann._base.table import format_table
from jax_cann._core import context
from jax_cann._core.context import use_target
from jax_cann.targets._chips import HOST
from jax_cann.targets._routing import KEEP_DTYPES

# Shares of an output's largest value, by the coarsest dtype that it was computed in. Half types get
# about ten roundings, as a whole model gathers them.
_TOLERANCES = {"float16": 0.01, "bfloat16": 0.08}
_FLOAT32_TOLERANCE = 2.0**-13


@dataclasses.dataclass(frozen=True)
class Difference:
    output: str  # its place in the result, such as "result[0]['loss']"
    dtype: str
    max_abs_error: float
    max_rel_error: float  # over the elements that are not 0 on the host
    tolerance: float  # a share of the output's largest value on the host
    within_tolerance: bool


class Comparison(tuple[Difference, ...]):
    """One `Difference` for each output. It prints as a table."""

    @property
    def within_tolerance(self) -> bool:
        return all(difference.within_tolerance for difference in self)

    def __repr__(self) -> str:
        rows = [
            [
                d.output,
                d.dtype,
                *(f"{e:.3g}" for e in (d.max_abs_error, d.max_rel_error, d.tolerance)),
                "yes" if d.within_tolerance else "no",
            ]
            for d in self
        ]
        return format_table(
            ["output", "dtype", "max abs error", "max rel error", "tolerance", "within it"], rows
        )


def _tolerance(dtype: np.dtype, is_rounded: bool) -> float:
    if not jnp.issubdtype(dtype, jnp.inexact):
        return 0.0
    return _TOLERANCES.get(dtype.name, _TOLERANCES["float16"] if is_rounded else _FLOAT32_TOLERANCE)


def _difference(name: str, on_host: Any, on_chip: Any, is_rounded: bool) -> Difference:
    if isinstance(on_host, jax.Array) and jnp.issubdtype(on_host.dtype, jax.dtypes.prng_key):
        on_host, on_chip = jax.random.key_data(on_host), jax.random.key_data(on_chip)
    dtype, errors = np.asarray(on_host).dtype, deviation.errors(on_chip, on_host)
    sizes, tolerance = deviation.finite_sizes(on_host), _tolerance(dtype, is_rounded)
    return Difference(
        name,
        dtype.name,
        float(errors.max(initial=0)),
        float((errors[sizes > 0] / sizes[sizes > 0]).max(initial=0)),
        tolerance,
        deviation.share_of_largest(on_chip, on_host) <= tolerance,
    )


def compare(
    fn: Callable[..., Any],
    *args: Any,
    target: str | targets.Target,
    precision_mode: str | None = None,
) -> Comparison:
    """Runs `fn(*args)` on the host profile and on a chip's, and measures each output's error.

    Under a precision mode that lowers float32, every step of `fn` is rounded as ATC would round
    it, so `fn` must be one that `jax.jit` can trace.

    Args:
        fn: a function, or a Flax NNX model. Both runs start from a copy of its state.
        args: pytrees of its arguments.
        target: a chip, as in `use_target`.
        precision_mode: as in `use_target`. None takes the context's.

    Returns:
        A sequence of records with the fields `output`, `dtype`, `max_abs_error`, `max_rel_error`,
        `tolerance` and `within_tolerance`. Its own `within_tolerance` covers every output.

    >>> import jax.numpy as jnp, jax_cann
    >>> chip = {"target": "ascend950", "precision_mode": "force_fp16"}
    >>> report = jax_cann.compare(lambda x: (x * x).sum(), jnp.full(2, 200.0), **chip)
    >>> report[0].max_abs_error, report.within_tolerance
    (inf, False)
    """
    as_chip = use_target(target, precision_mode=precision_mode)
    of_arrays, arrays = on_a_copy(fn, args)
    if any(isinstance(array, jax.ShapeDtypeStruct) for array in arrays):
        raise TypeError("compare runs fn, and needs arrays: only explain takes a ShapeDtypeStruct")

    def results_of(function: Callable[..., Any]) -> list[tuple[Any, Any]]:
        # Copies, in case `fn` donates its arguments.
        return jax.tree.leaves_with_path(function(*(array.copy() for array in arrays)))

    with use_target("host"):
        expected = results_of(of_arrays)
    with as_chip:
        chip, mode = targets.get(target), context.current().precision_mode
        is_rounded = chip != HOST and mode != KEEP_DTYPES
        actual = results_of(in_float16(of_arrays, chip, mode) if is_rounded else of_arrays)
    return Comparison(
        _difference(f"result{jax.tree_util.keystr(path)}", on_host, on_chip, is_rounded)
        for (path, on_host), (_, on_chip) in zip(expected, actual, strict=True)
        if not isinstance(on_host, str)
    )
