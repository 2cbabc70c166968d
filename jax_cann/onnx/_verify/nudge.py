"""Moves values by their last bits, to find the results that rounding alone can change."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from jax_cann.onnx._verify import tolerance

_FAR = 1e4


@dataclasses.dataclass
class Nudge:
    direction: int  # 0 picks one for each element
    rng: np.random.Generator
    # ONNX does not say what a maximum, a sort or a sampling makes of NaN.
    replaces_nan: bool

    def __call__(self, x: np.ndarray, scale: Any = None) -> np.ndarray:
        if x.dtype.kind != "f":
            return x
        signs = self.direction or self.rng.choice([-1, 1], x.shape)
        step = (1 if x.dtype == np.float16 else 4) * float(np.finfo(x.dtype).eps)
        step *= tolerance.local_scale(x) if scale is None else scale
        with np.errstate(over="ignore"):
            moved = np.asarray(x + signs * step).astype(x.dtype)
        if self.replaces_nan:
            return np.where(np.isnan(x), np.asarray(signs * _FAR, x.dtype), moved)
        return moved

    def operands(self, equation: JaxprEqn, operands: Sequence[Any]) -> Sequence[Any]:
        """A runtime rounds a sampling position on the scale of the whole image."""
        if equation.primitive.name != "cann_grid_sample":
            return operands
        spec, (x, grid) = equation.params["spec"], operands
        return x, self(np.asarray(grid), 1 if spec.normalized else np.array(spec.sizes[::-1]))


def nudges(replaces_nan: bool) -> Iterator[Nudge]:
    for seed, direction in enumerate((1, -1, *[0] * 10)):
        yield Nudge(direction, np.random.default_rng(seed), replaces_nan)
