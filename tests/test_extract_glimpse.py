import functools
import itertools
import json
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import jax_cann
from jax_cann import extract_glimpse_v2
from tests.support import (
    DTYPES,
    assert_close,
    assert_independent_of_threads,
    assert_same_bits,
    custom_calls,
    normal,
    on_each_instruction_set,
    wide,
    with_gradients,
)

CASES = json.loads((Path(__file__).parent / "data/glimpse.json").read_text())["cases"]
IMAGES = normal(0, (2, 20, 30, 3)) * np.float32([1, 2, 3]) + np.float32(
    [[[[0, 5, -5]]], [[[50, 50, 50]]]]
)
in_pixels = functools.partial(extract_glimpse_v2, centered=False, normalized=False)


def counting(height, width):
    return np.arange(1, height * width + 1, dtype=np.float32).reshape(1, height, width, 1)


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case["offset"]))
def test_the_windows_of_tensorflow(lowering, case):
    arguments = case["size"], [case["offset"]], case["centered"], case["normalized"]
    y = extract_glimpse_v2(counting(*case["image"]), *arguments, noise="zero", lowering=lowering)
    assert y[0, :, :, 0].tolist() == case["glimpse"]


def test_pixel_offsets(backend):
    image = (10 * np.arange(6)[:, None] + np.arange(6) + 1.0).reshape(1, 6, 6, 1)
    assert in_pixels(image, (2, 2), [[1, 3]], lowering=backend).ravel().tolist() == [14, 15, 24, 25]


@pytest.mark.parametrize(
    ("centered", "normalized"), list(itertools.product([True, False], repeat=2))
)
@pytest.mark.parametrize(("extent", "size"), [(10, 2), (25, 3), (100, 7), (300, 1)])
def test_every_two_decimal_offset(lowering, extent, size, centered, normalized):
    o = (np.arange(-150, 151) / 100).astype(np.float32)
    e, s, two = np.float32([extent, size, 2])
    corners = [[o, o + e / two], [o * e, (o * e) / two + e / two - s / two]][normalized][centered]
    rows = corners.astype(int)[:, None] + np.arange(size)
    images = np.repeat(counting(extent, 1), len(o), 0)
    extract = functools.partial(
        extract_glimpse_v2,
        centered=centered,
        normalized=normalized,
        noise="zero",
        lowering=lowering,
    )
    y = jax.jit(extract, static_argnums=1)(images, (size, 1), np.stack([o, 0 * o], 1))
    np.testing.assert_array_equal(
        y[:, :, 0, 0], np.where((rows >= 0) & (rows < extent), rows + 1, 0)
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("noise", ["zero", "gaussian"])
@pytest.mark.sampled
def test_values_and_gradients(backend, noise, dtype):
    corners = np.array([[2, 3], [-4, -9], [15, 20], [-30, 0], [0, 30]])
    x, dy = normal(0, (5, 20, 30, 3), dtype), normal(1, (5, 9, 23, 3), dtype)
    canvas, gradient = (
        np.pad(wide(x), [(0, 0), (40, 40), (40, 40), (0, 0)]),
        np.zeros((5, 100, 110, 3)),
    )
    windows = [np.s_[n, y : y + 9, x : x + 23] for n, (y, x) in enumerate(corners + 40)]
    for window, upstream in zip(windows, dy, strict=True):
        gradient[window] = upstream
    expected = np.stack([canvas[window] for window in windows])
    y, dx = with_gradients(
        lambda x: in_pixels(x, (9, 23), corners, noise=noise, lowering=backend), dy, x
    )
    assert_close(
        (np.where(expected == 0, 0 * y, y) if noise != "zero" else y, dx),
        (expected, gradient[:, 40:60, 40:70]),
    )


@pytest.mark.parametrize(
    ("batch", "image", "size", "dtype"),
    [
        (1, (9, 9, 1), (8, 8), "float32"),
        (7, (11, 12, 3), (5, 7), "float32"),
        (5, (6, 6, 1), (3, 1), "bfloat16"),
        (3, (9, 4, 5), (9, 3), "float16"),
        (4001, (28, 28, 1), (6, 3), "float32"),
    ],
)
@pytest.mark.parametrize("in_axes", [(None, 0), (0, None)], ids=["one batch", "one set of corners"])
def test_small_windows_with_a_shared_argument(batch, image, size, dtype, in_axes):
    images = normal(0, (3, batch, *image), dtype)
    # Some cross each edge by a pixel.
    corners = np.random.default_rng(1).integers(-1, np.subtract(image[:2], size) + 2, (3, batch, 2))
    arguments = (images[0], corners) if in_axes[0] is None else (images, corners[0])

    @functools.partial(jax.jit, static_argnums=0)
    def glimpses(lowering, *arguments):
        def extract(images, corners):
            return in_pixels(images, size, corners, noise="zero", lowering=lowering)

        return jax.vmap(extract, in_axes)(*arguments)

    expected = glimpses("jax", *arguments)
    for name, windows in on_each_instruction_set(lambda: glimpses("native", *arguments)):
        assert_same_bits(windows, expected, name)


def test_offsets_get_no_gradient(lowering):
    gradient = jax.grad(lambda o: extract_glimpse_v2(IMAGES, (4, 4), o, lowering=lowering).sum())
    assert not gradient(np.float32([[0.1, 0.9], [-1, 0]])).any()


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("offset", [np.nan, np.inf, -np.inf, 1e30, -1e300, 2**32])
def test_a_wild_offset_puts_the_window_outside(backend, offset, normalized):
    y = extract_glimpse_v2(
        IMAGES, (3, 3), [[offset, 0], [0, offset]], True, normalized, noise="zero", lowering=backend
    )
    assert not y.any()


def outside(lowering="auto", **options):
    return np.asarray(in_pixels(IMAGES, (100, 100), [[99, 99]] * 2, lowering=lowering, **options))


def test_uniform_noise_spans_each_image():
    for noise, image in zip(outside(), IMAGES, strict=True):
        shares = (noise - image.min()) / np.ptp(image)
        assert 0 <= shares.min() <= shares.max() <= 1
        assert abs(np.histogram(shares, 10, (0, 1))[0] / shares.size - 0.1).max() < 0.01


def test_gaussian_noise_follows_each_channel():
    noise, pixels = outside(noise="gaussian"), (1, 2)
    deviation = IMAGES.std(pixels)
    assert (abs(noise.mean(pixels) - IMAGES.mean(pixels)) < 0.05 * deviation).all()
    assert (abs(noise.std(pixels) - deviation) < 0.05 * deviation).all()
    margins = np.stack(
        [noise.min(pixels) - IMAGES.min(pixels), IMAGES.max(pixels) - noise.max(pixels)]
    )
    assert margins.min() == np.median(margins) == 0


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
@pytest.mark.slow
def test_noise_depends_on_the_key_and_not_on_the_lowering(noise):
    default = outside("jax", noise=noise)
    assert_same_bits(outside("native", noise=noise.upper()), default)
    keys = jax.random.key(0), jax.random.PRNGKey(0)
    assert_same_bits(*(outside(noise=noise, key=key) for key in keys))
    assert_same_bits(outside(noise="", uniform_noise=noise == "uniform"), default)
    assert_same_bits(outside(noise=noise, uniform_noise=noise != "uniform"), default)
    assert (outside(noise=noise, key=jax.random.key(1)) != default).mean() > 0.99


def test_zero_fill_draws_and_reduces_nothing(lowering):
    extract = jax.jit(
        lambda x, o: extract_glimpse_v2(x, (4, 4), o, noise="zero", lowering=lowering)
    )
    text = extract.lower(IMAGES, np.zeros((2, 2), np.float32)).as_text()
    assert not any(word in text for word in ("reduce", "threefry", "xor"))


@pytest.mark.parametrize("noise", ["zero", "uniform", "gaussian"])
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((0, 3, 3, 1), (2, 2)),
        ((1, 0, 3, 1), (2, 2)),
        ((1, 3, 3, 0), (2, 2)),
        ((1, 3, 3, 1), (0, 2)),
    ],
)
def test_empty_axes(lowering, shape, size, noise):
    x, dy = np.ones(shape, np.float32), np.ones((shape[0], *size, shape[3]), np.float32)
    offsets = np.zeros((shape[0], 2))
    results = with_gradients(
        lambda x: extract_glimpse_v2(x, size, offsets, noise=noise, lowering=lowering), dy, x
    )
    assert_same_bits(results, (0 * dy, 0 * x))


def test_many_windows_of_one_image_on_any_number_of_threads(backend):
    x, offsets = normal(0, (1, 90, 3000, 3)), normal(1, (6, 1, 2)) / 2
    dy = normal(2, (6, 1, 50, 2900, 3))

    def windows(x, lowering):
        return jax.vmap(
            lambda o: extract_glimpse_v2(x, (50, 2900), o, noise="zero", lowering=lowering)
        )(offsets)

    run = jax.jit(
        lambda lowering: with_gradients(lambda x: windows(x, lowering), dy, x), static_argnums=0
    )
    assert_independent_of_threads(lambda: run(backend))
    assert_close(run(backend), run("jax"))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"input": IMAGES * 1j}, TypeError, "input has dtype complex.*input.imag"),
        ({"input": IMAGES[..., 0]}, ValueError, r"input must have shape \(N, H, W, C\)"),
        ({"size": 4}, TypeError, "size must be a sequence of integers, got 4"),
        ({"size": (4.0, 4.0)}, TypeError, "size must be a sequence of integers"),
        ({"size": (4, 4, 4)}, ValueError, r"two integers \(h, w\)"),
        ({"size": (4, -1)}, ValueError, "no negative size"),
        ({"size": (2**30, 1)}, ValueError, "at most 536,870,912"),
        ({"offsets": [0, 0]}, ValueError, r"offsets must have shape \(2, 2\)"),
        ({"noise": "zeros"}, ValueError, "did you mean 'zero'"),
        ({"key": 0}, TypeError, "key must be a PRNG key"),
    ],
)
def test_bad_arguments_name_the_cause(change, error, message):
    with pytest.raises(error, match=message):
        extract_glimpse_v2(
            **{"input": IMAGES, "size": np.array([4, 4]), "offsets": np.zeros((2, 2))} | change
        )


def test_a_traced_size_is_refused():
    with pytest.raises(TypeError, match="size is traced, but must be static"):
        jax.jit(extract_glimpse_v2)(IMAGES, (4, 4), np.zeros((2, 2)))


@pytest.mark.usefixtures("each_kind_of_store")
def test_windows_larger_than_the_caches(backend):
    images, corners = (
        normal(0, (5, 420, 530, 3)),
        np.int32([[3, 1], [0, 0], [9, 28], [-2, 5], [19, 7]]),
    )
    windows = extract_glimpse_v2(
        images, (401, 501), corners, False, False, noise="zero", lowering=backend
    )
    padded = np.pad(images, [(0, 0), (2, 0), (0, 0), (0, 0)])
    for window, image, (y, x) in zip(np.asarray(windows), padded, corners, strict=True):
        assert (window == image[y + 2 : y + 403, x : x + 501]).all()


@pytest.mark.parametrize("count", [1, 200])
def test_calls_of_any_size_are_native_and_export_as_they_run(count):
    def glimpse(images):
        return extract_glimpse_v2(
            images, (8, 8), np.zeros((count, 2)), noise="zero", uniform_noise=False
        )

    images = np.ones((count, 9, 9, 1), np.float32)
    with_gradient = jax.jit(jax.value_and_grad(lambda x: glimpse(x).sum()))
    save = jax.export.export(with_gradient, disabled_checks=jax_cann.export_safety_checks())
    expected = ["glimpse_window_grad_v1", "glimpse_window_v1"]
    assert custom_calls(with_gradient, images) == expected
    assert sorted(re.findall(r"@jax_cann_(\w+)", save(images).mlir_module())) == expected
    records = jax_cann.explain(glimpse, images, targets=["host", "ascend950"])
    assert [record.lowering for record in records] == ["native", "native"]


@pytest.mark.parametrize("width", [9, 2**24 + 2])
def test_int32_corners_give_the_windows_of_float32_ones(lowering, width):
    line = np.zeros((1, 1, width, 1), np.float16)
    line[0, 0, -3:, 0] = 1, 2, 3

    @jax.jit
    def glimpse(line, corner):
        def of_line(line):
            return extract_glimpse_v2(
                line, (1, 3), corner, False, False, noise="zero", lowering=lowering
            )

        return with_gradients(of_line, np.ones((1, 1, 3, 1), np.float16), line)

    for x in (width - 1, width - 4, 2**31 - 1, -(2**31), 1 - 2**31):
        corner = jax.numpy.array([[0, x]])
        for got, want in zip(glimpse(line, corner), glimpse(line, corner * 1.0), strict=True):
            assert_same_bits(got, want)


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_with_no_key_the_noise_follows_the_offsets_and_the_image(lowering, noise):
    def margin(image, corner):
        y = extract_glimpse_v2(
            image, (8, 8), [corner], False, False, noise=noise, lowering=lowering
        )
        return np.asarray(y)[:, 4:]

    image = np.arange(64, dtype=np.float32).reshape(1, 8, 8, 1)
    first = margin(image, (5, 5))
    assert_same_bits(margin(image, (5, 5)), first)
    # The mirror image has the same statistics.
    for other in (margin(image, (6, 6)), margin(image, (5, 6)), margin(image[:, ::-1], (5, 5))):
        assert (other != first).mean() > 0.9


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32"])
def test_integers_keep_every_bit(lowering, dtype):
    image = np.int32([1, 0x7F800001, -1, 16777217, 0, -(2**31)]).astype(dtype).reshape(1, 2, 3, 1)
    cut = functools.partial(
        extract_glimpse_v2, image, (2, 4), [[0, 0]], False, False, lowering=lowering
    )
    assert_same_bits(cut(noise="zero"), np.pad(image, [(0, 0), (0, 0), (0, 1), (0, 0)]))
    assert_same_bits(cut()[:, :, :3], image)
    assert image.min() <= np.min(cut()) <= np.max(cut()) <= image.max()
