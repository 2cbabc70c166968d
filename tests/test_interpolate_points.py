"""stack_interpolate_points, against PyTorch's embedding_bag."""

import functools

import jax
import numpy as np
import pytest

from jax_cann import stack_interpolate_points
from tests.support import (
    DTYPES,
    assert_close,
    assert_independent_of_threads,
    normal,
    uniform,
    wide,
    with_gradients,
)

POINTS, ROWS = np.int32([30, 0, 8]), np.int32([20, 2, 10])


def inputs(channels=5, k=3, dtype="float32", rows=40, points=41):
    """dy, features, weights and indices."""
    indices = np.random.default_rng(0).integers(-2, 12, (rows, k))
    dy, features = normal(1, (rows, channels), dtype), normal(2, (points, channels), dtype)
    return dy, features, uniform(3, (rows, k)), indices


@functools.partial(jax.jit, static_argnames="lowering")
def everything(dy, features, weights, indices, counts=(POINTS, ROWS), lowering=None):
    def interpolate(features, weights):
        return stack_interpolate_points(
            features, counts[0], indices, counts[1], weights, lowering=lowering
        )

    return with_gradients(interpolate, dy, features, weights)


def is_inside(indices):
    return (indices >= 0) & (indices < np.c_[np.repeat(POINTS, [20, 2, 18])])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("channels", "k"), [(1, 1), (5, 3), (32, 4), (99, 9)])
@pytest.mark.sampled
def test_against_pytorch(torch, backend, channels, k, dtype):
    dy, *floats, indices = inputs(channels, k, dtype)
    features, weights = tensors = [torch.tensor(wide(a), requires_grad=True) for a in floats]
    stacked = (indices + np.c_[np.repeat([0, 30, 30], [20, 2, 18])]) * is_inside(indices)
    y = torch.nn.functional.embedding_bag(
        torch.tensor(stacked),
        features,
        mode="sum",
        per_sample_weights=weights * torch.tensor(is_inside(indices)),
    )
    expected = y, *torch.autograd.grad(y, tensors, torch.tensor(wide(dy)))
    results = everything(dy, *floats, indices, (POINTS, ROWS), lowering=backend)
    assert [result.dtype for result in results] == [dtype, dtype, np.float32]
    assert_close(results, [each.detach().numpy() for each in expected])


def test_an_index_out_of_range_adds_nothing_whatever_its_weight(backend):
    dy, features, weights, indices = inputs()
    wild = np.where(is_inside(indices), weights, np.nan)
    far = np.where(is_inside(indices), indices, np.resize([2**31 - 1, -(2**31)], indices.shape))
    expected = everything(dy, features, weights, indices, lowering=backend)
    assert_close(everything(dy, features, wild, far, lowering=backend), expected)


@pytest.mark.parametrize("empty", ["channels", "k", "rows", "points", "clouds"])
def test_an_empty_axis(lowering, empty):
    *floats, indices = inputs(**{} if empty == "clouds" else {empty: 0})
    counts = (POINTS[:0], ROWS[:0]) if empty == "clouds" else (POINTS, ROWS)
    results = everything(*floats, indices, counts, lowering=lowering)
    assert_close(results, [0 * array for array in floats])


def test_any_number_of_threads():
    arrays = inputs(64, rows=9000)
    assert_independent_of_threads(lambda: everything(*arrays))


def test_wrong_weights():
    _, features, weights, indices = inputs()
    with pytest.raises(ValueError, match=r"weights must have shape \(40, 3\)"):
        stack_interpolate_points(features, POINTS, indices, ROWS, weights[:, :1])
