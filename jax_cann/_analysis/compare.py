"""`compare`: what a chip's precision does to a function's results."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_cann import targets
from jax_cann._analysis.arguments import on_a_copy
from jax_cann._base.table import format_table
from jax_cann._core.context import use_target

_TOLERANCES = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_FLOAT32_TOLERANCE = 2.0**-13


@dataclasses.dataclass(frozen=True)
class Difference:
    output: str  # its place in the result, such as "result[0]['loss']"
    dtype: str
    max_abs_error: float
    max_rel_error: float  # over the elements that are not 0 on the host
    tolerance: float  # both rtol and atol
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


def _difference(name: str, on_host: Any, on_chip: Any) -> Difference:
    if isinstance(on_host, jax.Array) and jnp.issubdtype(on_host.dtype, jax.dtypes.prng_key):
        on_host, on_chip = jax.random.key_data(on_host), jax.random.key_data(on_chip)
    dtype = np.asarray(on_host).dtype
    tolerance = (
        _TOLERANCES.get(dtype.name, _FLOAT32_TOLERANCE)
        if jnp.issubdtype(dtype, jnp.inexact)
        else 0.0
    )
    wide = np.complex128 if dtype.kind == "c" else np.float64
    expected, actual = (np.asarray(value).astype(wide).ravel() for value in (on_host, on_chip))
    differs = (expected != actual) & ~(np.isnan(expected) & np.isnan(actual))
    expected, actual = expected[differs], actual[differs]
    # A value that is finite on one side only is infinitely far off.
    is_finite = np.isfinite(expected) & np.isfinite(actual)
    error = np.where(is_finite, abs(np.where(is_finite, actual, 0) - expected), np.inf)
    size = np.where(is_finite, abs(expected), 1)
    return Difference(
        name,
        dtype.name,
        float(error.max(initial=0)),
        float((error[size > 0] / size[size > 0]).max(initial=0)),
        tolerance,
        bool((error <= tolerance * (1 + size)).all()),
    )


def compare(
    fn: Callable[..., Any],
    *args: Any,
    target: str | targets.Target,
    precision_mode: str | None = None,
) -> Comparison:
    """Runs `fn(*args)` on the host profile and on a chip's, and measures each output's error.

    Args:
        fn: a function, or a Flax NNX model. Both runs start from a copy of its state.
        args: pytrees of its arguments.
        target: a chip, as in `use_target`.
        precision_mode: as in `use_target`. None takes the context's.

    Returns:
        A sequence of records with the fields `output`, `dtype`, `max_abs_error`, `max_rel_error`,
        `tolerance` and `within_tolerance`. Its own `within_tolerance` covers every output.

    >>> import jax.numpy as jnp, jax_cann
    >>> vectors = jnp.array([2049.0]), jnp.array([1.0])
    >>> chip = {"target": "ascend950", "precision_mode": "force_fp16"}
    >>> report = jax_cann.compare(jax_cann.ger, *vectors, **chip)
    >>> report[0].max_abs_error, report.within_tolerance
    (1.0, False)
    """
    contexts = use_target("host"), use_target(target, precision_mode=precision_mode)
    of_arrays, arrays = on_a_copy(fn, args)
    if any(isinstance(array, jax.ShapeDtypeStruct) for array in arrays):
        raise TypeError("compare runs fn, and needs arrays: only explain takes a ShapeDtypeStruct")
    results = []
    for profile in contexts:
        with profile:
            # Copies, in case `fn` donates its arguments.
            results.append(
                jax.tree.leaves_with_path(of_arrays(*(array.copy() for array in arrays)))
            )
    return Comparison(
        _difference(f"result{jax.tree_util.keystr(path)}", on_host, on_chip)
        for (path, on_host), (_, on_chip) in zip(*results, strict=True)
        if not isinstance(on_host, str)
    )
