import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_cann import stack_group_points
from tests.support import (
    DTYPES,
    assert_close,
    assert_independent_of_threads,
    assert_same_bits,
    normal,
    on_each_instruction_set,
    wide,
    with_gradients,
)

FEATURES = np.array([[1], [2], [3]], np.float32)


def reference(dy, features, point_counts, indices, row_counts):
    point_counts, row_counts = (
        [max(int(n), 0) for n in counts] for counts in (point_counts, row_counts)
    )
    y, gradient = np.zeros(dy.shape), np.zeros(features.shape)
    for (m, s), index in np.ndenumerate(indices if point_counts else []):
        ahead = [b for b in range(len(row_counts)) if sum(row_counts[: b + 1]) > m]
        cloud = ahead[0] if ahead else len(row_counts) - 1
        point = sum(point_counts[:cloud]) + int(index)
        if 0 <= index < point_counts[cloud] and point < len(features):
            y[m, :, s] = features[point]
            gradient[point] += wide(dy[m, :, s])
    return y, gradient


def run(lowering, dy, features, *integers):
    return with_gradients(
        lambda x: stack_group_points(x, *integers, lowering=lowering), dy, features
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("channels", "samples"), [(1, 1), (2, 17), (3, 16), (5, 3), (37, 33)])
@pytest.mark.sampled
def test_values_and_gradients(backend, channels, samples, dtype):
    indices = np.random.default_rng(0).integers(-2, 14, (25, samples))
    arguments = normal(0, (30, channels), dtype), [12, 0, 7, 9], indices, [8, 2, 0, 11]
    dy = normal(1, (25, channels, samples), dtype)
    assert_close(run(backend, dy, *arguments), reference(dy, *arguments))


@pytest.mark.parametrize("samples", [1, 2, 3, 4, 5, 9])
@pytest.mark.parametrize(
    ("channels", "dtype"),
    [(1, "float32"), (3, "bfloat16"), (8, "float32"), (43, "float16"), (1029, "float32")],
)
def test_few_samples_keep_holes_to_themselves(channels, dtype, samples):
    """The kernels read and write whole vectors, which reach into other points and rows."""
    indices = np.random.default_rng(0).integers(-2, 14, (25, samples))
    features, dy = normal(0, (28, channels), dtype), normal(1, (25, channels, samples), dtype)
    features[::4, 0] = dy[::6, 0, 0] = dy[3, -1, -1] = np.nan
    arguments = dy, features, [12, 0, 7, 9], indices, [8, 2, 0, 11]
    for name, results in on_each_instruction_set(lambda: run("native", *arguments)):
        assert_close(results, reference(*arguments), name)


@pytest.mark.parametrize(("channels", "samples"), [(1, 2049), (3, 1025), (12, 1024), (5, 3001)])
def test_rows_of_very_many_samples(channels, samples):
    indices = np.random.default_rng(0).integers(-2, 14, (3, samples))
    arguments = (
        normal(1, (3, channels, samples)),
        normal(0, (21, channels)),
        [9, 12],
        indices,
        [1, 2],
    )
    expected = reference(*arguments)
    for name, results in on_each_instruction_set(lambda: run("native", *arguments)):
        assert_close(results, expected, name)


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize(("channels", "samples"), [(1, 4), (2, 16), (4, 1), (8, 8), (32, 2)])
def test_every_half_value_keeps_its_bits(channels, samples, dtype):
    features = np.arange(2**16, dtype=np.uint16).view(jnp.dtype(dtype)).reshape(-1, channels)
    indices = np.random.default_rng(0).permutation(len(features)).reshape(-1, samples)
    for name, y in on_each_instruction_set(
        lambda: stack_group_points(features, [len(features)], indices, [0], lowering="native")
    ):
        assert_same_bits(y, features[indices].transpose(0, 2, 1), name)


@pytest.mark.parametrize("point_counts", [[9000], [4000, 5000], [100, 0, 5500, 2000], [90] * 100])
@pytest.mark.parametrize(
    ("channels", "samples", "rows"), [(1, 7, 9000), (6, 2, 9000), (40, 12, 2000), (72, 5, 100)]
)
def test_a_gradient_cut_along_uneven_clouds(point_counts, channels, samples, rows):
    clouds = len(point_counts)
    cloud = np.repeat(np.arange(clouds), rows // clouds)[:, None]
    sizes = np.take(point_counts, cloud)
    indices = np.random.default_rng(0).integers(-1, sizes + 1, (rows, samples))
    dy, features = normal(1, (rows, channels, samples)), normal(0, (9000, channels))
    arguments = dy, features, point_counts, indices, [rows // clouds] * clouds
    is_valid, expected = (indices >= 0) & (indices < sizes), np.zeros(features.shape)
    points = np.cumsum(point_counts)[cloud] - sizes + indices
    np.add.at(expected, points[is_valid], wide(dy).transpose(0, 2, 1)[is_valid])
    assert_close(run("native", *arguments)[1], expected)
    assert_independent_of_threads(lambda: run("native", *arguments))


@pytest.mark.parametrize(
    ("channels", "samples", "dtype"),
    [
        (3, 17, "float32"),
        (67, 17, "bfloat16"),
        (67, 3, "float32"),
        (6, 5, "float32"),
        (3, 16, "float32"),
        (7, 48, "float32"),
    ],
)
@pytest.mark.usefixtures("each_kind_of_store")
def test_groups_larger_than_the_caches(backend, channels, samples, dtype):
    features = normal(0, (500, channels), dtype)
    indices = np.random.default_rng(0).integers(
        -1, 500, (6_800_000 // (channels * samples), samples)
    )
    y = stack_group_points(features, [500], indices, [len(indices)], lowering=backend)
    padded = np.concatenate([features, np.zeros_like(features[:1])])
    assert_same_bits(y, padded[indices].transpose(0, 2, 1))


@pytest.mark.parametrize(
    ("point_counts", "row_counts"),
    [
        ([0, 0, 0], [2, 2, 2]),
        ([3, 3, 3], [0, 0, 0]),
        ([-4, 5, 2], [3, -9, 1]),
        ([6, 6, 6], [2, 2, 2]),
        ([2, 2**31 - 1, 2**31 - 1], [1, 1, 1]),
        ([2, 3, 4], [1, 2**31 - 1, 2**31 - 1]),
        ([2**40, 1, 1], [2**32 + 1, 1, 1]),
    ],
    ids=str,
)
def test_traced_counts_that_do_not_add_up(backend, point_counts, row_counts):
    indices = np.tile([0, 1, 3, 5, 2**31 - 1, -(2**31), 2**32, 2**32 + 1], (6, 1))
    integers = np.array(point_counts), indices, np.array(row_counts)
    arguments = normal(1, (6, 2, 8)), normal(0, (9, 2)), *integers
    with jax.enable_x64():
        assert_close(jax.jit(run, static_argnums=0)(backend, *arguments), reference(*arguments))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32"])
def test_integers_keep_every_bit(lowering, dtype):
    features = np.int32([[1, 0x7F800001, -1], [16777217, 0, -(2**31)]]).astype(dtype)
    y = stack_group_points(features, [2], [[1, -1, 0]], [1], lowering=lowering)
    assert_same_bits(y, np.stack([features[1], np.zeros(3, dtype), features[0]], 1)[None])


def test_int64_indices(backend):
    integers = [np.array(values, np.int64) for values in ([2, 1], [[1, 1], [0, 0]], [1, 1])]
    y, gradient = run(backend, np.ones((2, 1, 2), np.float32), FEATURES, *integers)
    assert (y.tolist(), gradient.tolist()) == ([[[2, 2]], [[3, 3]]], [[0], [2], [2]])


@pytest.mark.parametrize(
    ("dtype", "too_large"),
    [("int8", 127), ("uint8", 255), ("uint32", 2**32 - 1), ("int64", 2**32), ("uint64", 2**63)],
)
def test_any_traced_integer_dtype(lowering, dtype, too_large):
    with jax.enable_x64():
        integers = [np.array(values, dtype) for values in ([3], [[2, too_large]], [1])]
        y = jax.jit(functools.partial(stack_group_points, lowering=lowering))(FEATURES, *integers)
    assert y.tolist() == [[[3, 0]]]


@pytest.mark.parametrize("empty", "NCMSB")
def test_empty_axes(lowering, empty):
    n, c, m, s, b = (0 if axis == empty else 3 for axis in "NCMSB")
    counts, dy = np.full(b, min(n, m, 1), np.int32), np.ones((m, c, s), np.float32)
    results = run(
        lowering, dy, np.ones((n, c), np.float32), counts, np.zeros((m, s), np.int32), counts
    )
    assert_same_bits(results, (0 * dy, np.zeros((n, c), np.float32)))


def test_new_cloud_sizes_do_not_recompile(lowering):
    group = jax.jit(functools.partial(stack_group_points, lowering=lowering))
    indices, rows = np.zeros((2, 1), np.int32), np.array([1, 1])
    results = [
        group(FEATURES, np.array(counts), indices, rows).ravel().tolist()
        for counts in ([1, 2], [2, 1])
    ]
    assert (results, group._cache_size()) == ([[1, 2], [1, 3]], 1)


@pytest.mark.parametrize(("channels", "samples"), [(3, 16), (20, 16), (21, 3), (67, 1)])
def test_the_same_bits_on_any_number_of_threads(backend, channels, samples):
    indices = np.random.default_rng(0).integers(0, 300, (20_000, samples))
    arguments = normal(0, (500, channels)), [200, 300], indices, [15_000, 5000]
    dy = normal(1, (20_000, channels, samples))
    assert_independent_of_threads(lambda: run(backend, dy, *arguments))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([[1j]], [1], [[0]], [1]), TypeError, "features has dtype complex128.*features.imag"),
        (([1.0], [1], [[0]], [1]), ValueError, r"features must have shape \(N, C\), got \(1,\)"),
        ((FEATURES, [1], [[0.0]], [1]), TypeError, "indices has dtype float64.*integers"),
        ((FEATURES, [1], [0], [1]), ValueError, r"indices must have shape \(M, S\)"),
        ((FEATURES, 3, [[0]], [1]), ValueError, r"features_batch_cnt must have shape \(B\)"),
        ((FEATURES, [1, 2], [[0]], [1]), ValueError, "same clouds, got 2 and 1"),
        ((FEATURES, [3], [[0], [0, 1]], [2]), TypeError, "indices must be an array, got a ragged"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        stack_group_points(*arguments)
