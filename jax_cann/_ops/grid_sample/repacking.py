"""On a GPU, has XLA move the channels of a much-read image last, and make integers floats.

A scattered point takes 8 useful bytes from each 32-byte sector of each plane, and whole sectors
from a row of channels. The grid cannot be looked at without synchronising, so shapes decide.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_cann._base.checks import is_discrete
from jax_cann._core.implementations import Function, Use
from jax_cann._core.moving import through_float32

# Estimates, not yet measured. Two sectors of float32:
_FEWEST_CHANNELS = 16
# The copy then moves no more bytes than the result has.
_FEWEST_POINTS_PER_PIXEL = 2


def _pays(use: Use, x: Any, y: Any) -> bool:
    sizes = x.shape[use.batch_rank], math.prod(x.shape), math.prod(y.shape)
    if use.spec.channel_last or not all(isinstance(size, int) for size in sizes):
        return False
    channels, in_x, in_y = sizes
    return channels >= _FEWEST_CHANNELS and in_y >= _FEWEST_POINTS_PER_PIXEL * in_x


def _in_rows(use: Use, *operands: jax.Array) -> jax.Array:
    return use.rebind(*operands, spec=dataclasses.replace(use.spec, channel_last=True))[0]


def _as_floats(use: Use, x: jax.Array, grid: jax.Array) -> list[jax.Array]:
    """The CUDA kernels take no integers."""
    sample = functools.partial(use.rebind, dtype=np.dtype(np.float32))
    return [through_float32(lambda floats: sample(floats, grid)[0], x, use.result.dtype)]


def forward(use: Use) -> Function | None:
    if is_discrete(use.operands[0].dtype):
        return functools.partial(_as_floats, use)
    if not _pays(use, use.operands[0], use.result):
        return None
    return lambda x, grid: [_in_rows(use, jnp.moveaxis(x, use.batch_rank, -1), grid)]


def grad_x(use: Use) -> Function | None:
    if not _pays(use, use.result, use.operands[0]):
        return None
    return lambda dy, grid: [jnp.moveaxis(_in_rows(use, dy, grid), -1, use.batch_rank)]


def grad_grid(use: Use) -> Function | None:
    if not _pays(use, use.operands[1], use.operands[0]):
        return None
    return lambda dy, x, grid: [_in_rows(use, dy, jnp.moveaxis(x, use.batch_rank, -1), grid)]
