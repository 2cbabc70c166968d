"""Grids that shrink a batch too large for the caches, whose kernels ask for each tap early."""

import functools

import jax
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import laid_out
from tests.support import assert_close, normal, on_each_instruction_set, uniform, with_gradients


@pytest.mark.parametrize(
    ("shape", "out", "mode", "channel_last", "wobble"),
    [
        ((30, 3, 201, 213), (97, 101), "bilinear", False, 0),
        ((900, 1, 61, 67), (33, 17), "bilinear", False, 0),
        ((30, 3, 201, 213), (97, 101), "bilinear", False, 0.01),
        ((30, 3, 201, 213), (97, 101), "bilinear", True, 0.01),
        ((30, 3, 201, 213), (67, 71), "bicubic", False, 0.01),
        ((60, 3, 201, 213), (97, 101), "nearest", False, 0.01),
        ((60, 3, 201, 213), (97, 101), "nearest", True, 0.01),
        ((9000, 5, 9, 11), (4, 5), "bilinear", False, 0.01),
        ((4100, 16, 7, 7), (1, 3), "bilinear", False, 0.01),
        ((12, 5, 41, 43, 37), (20, 21, 18), "bilinear", False, 0.01),
    ],
)
def test_a_large_batch_equals_its_last_entries(shape, out, mode, channel_last, wobble):
    batch, channels, *_ = shape
    axes = np.meshgrid(*(np.linspace(-1.02, 1.02, size) for size in out), indexing="ij")
    grid = np.float32(np.stack(axes[::-1], -1) + uniform(1, (batch, *out, len(out)), wobble))
    x = laid_out(normal(0, shape), channel_last)
    dy = laid_out(normal(2, (batch, channels, *out)), channel_last)
    sample = functools.partial(
        jax_cann.grid_sample, interpolation_mode=mode, channel_last=channel_last, lowering="native"
    )
    run = jax.jit(functools.partial(with_gradients, sample))
    for name, (whole, last) in on_each_instruction_set(
        lambda: (run(dy, x, grid), run(dy[-2:], x[-2:], grid[-2:]))
    ):
        assert_close([np.asarray(part)[-2:] for part in whole], list(last), name)
