"""Integer and complex images, fills, and grids of any rank."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_cann
from benchmarks import grids
from jax_cann import grid_sample
from tests.support import (
    assert_close,
    assert_same_bits,
    custom_calls,
    normal,
    uniform,
    with_gradients,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")


def along(row, places, *modes, **options):
    points = np.float32([[[place, 0] for place in places]])
    x = row.reshape(1, 1, 1, -1)
    return grid_sample(x, points, *modes, normalized=False, **options).ravel()


def integers(shape, dtype):
    if dtype == "bool":
        return np.random.default_rng(0).random(shape) < 0.5
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def test_the_right_values(backend):
    at = functools.partial(along, lowering=backend)
    assert_same_bits(at(np.uint8([0, 255]), [0.25]), np.uint8([64]))
    assert_same_bits(at(np.uint8([0, 1, 2]), [0.5, 1.5]), np.uint8([0, 2]))
    assert_same_bits(at(np.int16([0, -1, -2]), [0.5, 0.75, 1.5]), np.int16([0, -1, -2]))
    assert_same_bits(at(np.uint8([0] * 3 + [255] * 3), [1.5, 3.5], "bicubic"), np.uint8([0, 255]))
    labels = np.int32([16777217, -7, 0])
    assert_same_bits(at(labels[:2], [0, 1, 5], "nearest"), labels)
    assert_same_bits(at(np.complex64([2j, 4]), [0.5]), np.complex64([2 + 1j]))
    row = np.float32([10, 20])
    assert at(row, [-0.5, 1, 7], fill_value=-1000).tolist() == [-495, 20, -1000]
    np.testing.assert_equal(np.array(at(row, [0, 1, 1.5], fill_value=np.nan)), [10, 20, np.nan])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("channels", "channel_last"), [(1, False), (3, False), (3, True), (9, True)]
)
@pytest.mark.sampled
def test_integers_are_floats_rounded_and_saturated(backend, channels, channel_last, mode, dtype):
    x = integers((2, 23, 61, channels) if channel_last else (2, channels, 23, 61), dtype)
    grid = grids.make("smooth", 2, (23, 61), (23, 61), False)
    grid[0, 3, :4, 0] = np.nan, np.inf, -1e30, 3e38
    sample = functools.partial(grid_sample, interpolation_mode=mode, channel_last=channel_last)
    y, limits = sample(x, grid, lowering=backend), np.iinfo(dtype)
    exact = np.clip(sample(x.astype(np.float32), grid, lowering="native"), limits.min, limits.max)
    assert y.dtype == dtype
    assert np.abs(np.asarray(y) - exact).max() <= 0.5 + 2.0**-20 * limits.max


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "uint32"])
@pytest.mark.parametrize("shape", [(2, 1, 9, 40), (2, 37, 9, 40), (40, 3, 2, 5, 5)], ids=str)
@pytest.mark.sampled
def test_labels_keep_every_bit(backend, shape, dtype):
    x = integers(shape, dtype)
    x.ravel()[::3] = np.resize(np.int32([1, 0x7F800001, -1, -(2**31)]), x.ravel()[::3].shape)
    grid = uniform(1, (shape[0], 2000 if len(shape) == 4 else 7, len(shape) - 2), 1.2)
    numbers = np.arange(1, x.size + 1, dtype=np.float32).reshape(shape)
    places = np.asarray(grid_sample(numbers, grid, "nearest", channel_last=False)).astype(int)
    y = grid_sample(x, grid, "nearest", channel_last=False, lowering=backend)
    assert_same_bits(y, np.append(np.zeros(1, dtype), x)[places])


def test_labels_of_64_bits():
    labels = np.int64([2**62 + 1, -(2**40)])
    with pytest.raises(ValueError, match=r"x holds int64 values.*jax_enable_x64"):
        along(labels, [0], "nearest")
    with jax.enable_x64():
        y = along(labels, [0, 1, 2], "nearest", fill_value=2**62 + 3)
        assert y.tolist() == [2**62 + 1, -(2**40), 2**62 + 3]


def test_a_photograph_is_not_copied(lowering):
    x, grid = jax.ShapeDtypeStruct((1, 3000, 4000, 3), np.uint8), uniform(0, (1, 16, 16, 2))
    crop = functools.partial(grid_sample, channel_last=True, fill_value=7, lowering=lowering)
    assert jax.jit(crop).lower(x, grid).compile().memory_analysis().temp_size_in_bytes < 100_000
    assert custom_calls(crop, x, grid) == ["grid_sample_v1"] * (lowering == "native")


def test_integers_under_vmap_and_grad(lowering):
    x, grid = integers((1, 3, 5, 6), "uint8"), uniform(0, (4, 1, 7, 2))
    sample = functools.partial(grid_sample, x, lowering=lowering)
    assert_same_bits(jax.vmap(sample)(grid), np.stack([sample(each) for each in grid]))
    gradient = jax.grad(lambda g: (sample(g, fill_value=9) * g.sum()).sum())(grid[0])
    assert_close(gradient, np.full((1, 7, 2), sample(grid[0], fill_value=9).sum()))


def test_complex_values_and_gradients_are_those_of_each_part(lowering):
    parts, grid, dy = (
        normal(0, (2, 1, 2, 5, 6)),
        uniform(1, (1, 9, 2), 1.2),
        normal(2, (2, 1, 2, 9)),
    )

    def whole(parts, grid):
        y = grid_sample(parts[0] + 1j * parts[1], grid, fill_value=2 - 3j, lowering=lowering)
        return jnp.stack([y.real, y.imag])

    def apart(parts, grid):
        pairs = zip(parts, (2, -3), strict=True)
        return jnp.stack([grid_sample(x, grid, fill_value=fill) for x, fill in pairs])

    assert_close(*(with_gradients(f, dy, parts, grid) for f in (whole, apart)))


@pytest.mark.parametrize(
    ("mode", "sizes", "channel_last", "dtype"),
    [
        ("nearest", (5, 6), False, "float32"),
        ("bilinear", (5, 6), True, "float32"),
        ("bilinear", (3, 4, 5), False, "bfloat16"),
        ("bicubic", (5, 6), False, "float32"),
    ],
)
def test_a_fill_is_a_margin_of_that_value(lowering, mode, sizes, channel_last, dtype):
    x, fill = normal(0, (2, 3, *sizes), dtype), normal(1, 3, dtype)
    grid = uniform(2, (2, 60, len(sizes)), 5.0) + 2
    grid[:, :30] = np.round(grid[:, :30])
    dy = normal(3, (2, 60, 3) if channel_last else (2, 3, 60), dtype)
    options = {"normalized": False, "channel_last": False, "output_channel_last": channel_last}

    def filled(x, grid, fill):
        return grid_sample(x, grid, mode, fill_value=fill, lowering=lowering, **options)

    def padded(x, grid, fill):
        around = fill.astype(np.float32).reshape(1, 3, *[1] * len(sizes))
        wide = jnp.pad(x.astype(np.float32) - around, [(0, 0)] * 2 + [(8, 8)] * len(sizes))
        return grid_sample(wide + around, grid + 8, mode, **options).astype(dtype)

    assert_close(*(with_gradients(jax.jit(f), dy, x, grid, fill) for f in (filled, padded)))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("fill", [np.nan, np.inf])
def test_a_fill_that_is_not_finite_spares_the_image_and_its_gradients(lowering, fill, mode):
    x, pixels = (
        normal(0, (1, 1, 3, 4)),
        np.indices((3, 5), np.float32)[::-1].transpose(1, 2, 0)[None],
    )
    sample = functools.partial(
        grid_sample, interpolation_mode=mode, normalized=False, fill_value=fill, lowering=lowering
    )
    expected = np.pad(x, [(0, 0)] * 3 + [(0, 1)], constant_values=fill)
    y, *gradients = with_gradients(sample, np.isfinite(expected).astype(np.float32), x, pixels)
    assert_close(y, expected)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_a_photograph_with_a_coloured_fill_is_rounded_once(lowering):
    x, points = np.ones((1, 1, 1, 3), np.uint8), [[[-0.5, 0.0], [9.0, 9.0]]]
    y = grid_sample(
        x, points, channel_last=True, normalized=False, fill_value=(1, 255, 0), lowering=lowering
    )
    assert_same_bits(y, np.uint8([[[1, 128, 0], [1, 255, 0]]]))


@pytest.mark.parametrize("points", [(), (7,), (2, 3, 4), (2, 1, 3, 2), (0, 2, 2)], ids=str)
@pytest.mark.parametrize(("sizes", "channel_last"), [((5, 6), True), ((5, 6, 7), False)])
def test_grids_of_any_rank(sizes, channel_last, points):
    x, grid = normal(0, (2, 3, *sizes)), uniform(1, (2, *points, len(sizes)))
    flat = grid.reshape(2, *[1] * (len(sizes) - 1), np.prod(points, dtype=int), len(sizes))
    expected = grid_sample(x, flat).reshape(2, 3, *points)
    y = grid_sample(x, grid, output_channel_last=channel_last)
    assert_close(y, np.moveaxis(expected, 1, -1) if channel_last else expected)


def test_a_sharded_batch(lowering):
    x, grid = integers((8, 3, 5, 6), "uint8"), uniform(0, (8, 7, 2), 1.3)
    sample = jax.jit(functools.partial(grid_sample, fill_value=[1, 2, 3], lowering=lowering))
    for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
        mesh = jax.make_mesh((8,), ("batch",), (kind,))
        with jax.set_mesh(mesh):
            y = sample(*jax.device_put((x, grid), jax.NamedSharding(mesh, jax.P("batch"))))
        assert_same_bits(y, sample(x, grid))


def test_a_chip_samples_a_photograph_as_floats():
    (record,) = jax_cann.explain(lambda x: along(x, [0.5]), np.uint8([0, 9]), targets="ascend950")
    assert (record.route, record.compute_dtype) == ("ai_core", "float32")
    with jax_cann.use_target("ascend950", precision_mode="force_fp16"):
        assert_same_bits(along(np.uint16([2049, 2049]), [0.5]), np.uint16([2048]))


@pytest.mark.parametrize(
    ("shape", "points", "warns"),
    [
        ((1, 48, 64, 3), (7,), True),
        ((1, 8, 48, 64, 1), (7,), True),
        ((1, 12, 16, 32), (12, 16), True),
        ((1, 12, 16, 32), (16, 32), False),
        ((1, 3, 64, 3), (7,), False),
        ((1, 64, 4, 4), (7,), False),
    ],
)
def test_a_forgotten_layout(shape, points, warns):
    x, grid = normal(0, shape), uniform(1, (1, *points, len(shape) - 2))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_same_bits(grid_sample(x, grid), grid_sample(x, grid, channel_last=False))
        grid_sample(x, grid, channel_last=True)
    assert [("channel_last" in str(w.message), w.filename) for w in caught] == [
        (True, __file__)
    ] * warns


@pytest.mark.parametrize(
    ("dtype", "options", "error", "message"),
    [
        ("int32", {}, TypeError, "int32, which holds labels.*'nearest'"),
        ("bool", {"interpolation_mode": "bicubic"}, TypeError, "invents classes"),
        ("uint8", {"fill_value": -1}, ValueError, "must be a value of uint8"),
        ("uint8", {"fill_value": np.nan}, ValueError, "must be a value of uint8"),
        ("float32", {"fill_value": 1j}, TypeError, "fill_value is complex"),
        ("float32", {"fill_value": [1, 2]}, ValueError, "each of the 3 channels"),
        ("float32", {"fill_value": 1, "padding_mode": "border"}, ValueError, "needs padding_mode"),
    ],
)
def test_bad_arguments_name_the_cause(dtype, options, error, message):
    with pytest.raises(error, match=message):
        grid_sample(np.ones((1, 3, 2, 2), dtype), np.zeros((1, 2)), **options)
