"""map_coordinates, against JAX's own."""

import functools
import re

import jax
import numpy as np
import pytest
from jax.scipy.ndimage import map_coordinates as in_jax

from jax_cann import map_coordinates
from tests.support import (
    assert_close,
    assert_same_bits,
    custom_calls,
    normal,
    uniform,
    with_gradients,
)

pytestmark = pytest.mark.usefixtures("quick_compilation")
MODES = ["constant", "nearest", "wrap", "mirror", "reflect"]


def positions(sizes, count=120):
    """Two thirds lie on pixels or half-way between, where slopes and ties are a convention."""
    places = uniform(1, (len(sizes), count), 2.5 * max(sizes))
    places[:, ::2] = np.abs(places[:, ::2]) % np.float32(sizes)[:, None]
    places[:, count // 3 :] = np.round(2 * places[:, count // 3 :]) / 2
    return places


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("sizes", [(6,), (4, 5), (1, 2), (3, 2, 4)], ids=str)
@pytest.mark.sampled
def test_values_and_gradients(lowering, sizes, order, mode):
    arguments = normal(0, 120), normal(1, sizes), positions(sizes)
    options = {"order": order, "mode": mode, "cval": -3.0}
    ours = functools.partial(map_coordinates, lowering=lowering, **options)
    both = jax.jit(with_gradients, static_argnums=0)
    assert_close(both(ours, *arguments), both(functools.partial(in_jax, **options), *arguments))


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "bool", "float16", "complex64"])
@pytest.mark.sampled
def test_dtypes_and_rounding(lowering, dtype, order):
    x = np.random.default_rng(0).integers(-50, 50, (4, 5)).astype(dtype)
    x = x * (1 + 2j) if dtype == "complex64" else x
    arguments = x, list(np.round(4 * positions((4, 5))) / 4), order, "constant", 1
    y, expected = map_coordinates(*arguments, lowering=lowering), in_jax(*arguments)
    np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("order", "cval"), [(0, 0.0), (1, 0.0), (1, np.nan)])
def test_values_that_are_not_finite(order, cval, mode):
    # JAX's own index overflows there.
    far = 1e8 if (order, mode) == (0, "reflect") else np.inf
    arguments = (
        normal(0, 5),
        [np.float32([np.nan, far, -far, 0, 4, 3.5, 1e6])],
        order,
        mode,
        cval,
    )
    assert_close(map_coordinates(*arguments), in_jax(*arguments))


def test_coordinates_as_users_give_them(lowering):
    x = np.int32([[16777217, 2, 3], [4, 5, 6]])
    for coordinates in ([np.arange(2)[:, None], np.arange(3)[None]], (0, 0), np.zeros((2, 0), int)):
        y = map_coordinates(x, coordinates, np.int64(1), "Nearest", lowering=lowering)
        assert_same_bits(y, in_jax(x, coordinates, 1, "nearest"))


@pytest.mark.parametrize("mode", ["constant", "mirror"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_vmap_over_channels_is_one_call_of_them_all(lowering, axis, mode):
    x, places = normal(0, (2, 3, 4, 5)), np.stack([positions((3, 4))] * 2).reshape(2, 2, 10, 12)

    def warp(function):
        of_plane = functools.partial(function, order=1, mode=mode)
        return jax.jit(jax.vmap(jax.vmap(of_plane, (axis, None), axis)))

    holed = np.where(np.arange(12) == 7, np.nan, places)
    ours, theirs = warp(functools.partial(map_coordinates, lowering=lowering)), warp(in_jax)
    assert_close(ours(x, holed), theirs(x, holed))
    dy = normal(2, jax.eval_shape(theirs, x, places).shape)
    assert_close(with_gradients(ours, dy, x, places), with_gradients(theirs, dy, x, places))
    if lowering == "native":
        (call,) = re.findall(
            r"custom_call @\w*jax_cann_pixel_sample_v1.*", ours.lower(x, places).as_text()
        )
        assert call.endswith(f"<2x{['3x10x12', '4x10x12', '10x12x5'][axis]}xf32>")


@pytest.mark.parametrize("mode", ["constant", "mirror"])
def test_other_derivatives(mode):
    x, places = normal(0, (4, 5)), positions((4, 5), 6)

    def derivatives(function):
        sample = functools.partial(function, order=1, mode=mode)
        hessian = jax.hessian(lambda at: (sample(x, at) ** 2).sum())(places)
        return hessian, jax.linear_transpose(lambda x: sample(x, places), x)(places[0])

    assert_close(*(jax.jit(derivatives, static_argnums=0)(f) for f in (map_coordinates, in_jax)))


def test_a_sharded_batch(lowering):
    x, places = normal(0, (8, 4, 5)), uniform(1, (8, 2, 9), 5)
    ours = functools.partial(map_coordinates, order=1, cval=2, lowering=lowering)
    expected = jax.vmap(functools.partial(in_jax, order=1, cval=2))(x, places)
    mesh = jax.make_mesh((8,), ("batch",))
    shards = jax.device_put((x, places), jax.NamedSharding(mesh, jax.P("batch")))
    with jax.set_mesh(mesh):
        for mapped in (jax.vmap(ours), jax.shard_map(jax.vmap(ours), out_specs=jax.P("batch"))):
            assert_close(jax.jit(mapped)(*shards), expected)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("sizes", [(3, 2), (2, 3, 2, 2)], ids=str)
def test_a_traced_cval_and_four_axes(sizes, order):
    x, places = normal(0, sizes), positions(sizes)
    ours = functools.partial(map_coordinates, x, places, order, "constant")
    for y in (ours(2.0), jax.jit(ours)(2.0)):
        assert_close(y, in_jax(x, places, order, cval=2.0))
    assert bool(custom_calls(ours, 2.0)) == (len(sizes) < 4)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"order": 3}, NotImplementedError, "order must be 0 or 1"),
        ({"mode": "reflection"}, ValueError, "did you mean 'reflect'"),
        ({"coordinates": np.zeros((5, 2))}, ValueError, r"each of the 2 axes.*\(5, 2\)"),
        ({"cval": [1, 2]}, ValueError, "cval must be one number"),
        (
            {"input": np.ones((1,) * 4), "coordinates": [0] * 4, "lowering": "native"},
            ValueError,
            "input has 4 axes",
        ),
    ],
)
def test_bad_arguments_name_the_cause(change, error, message):
    with pytest.raises(error, match=message):
        map_coordinates(**{"input": np.ones((2, 2)), "coordinates": [0, 0], "order": 1} | change)
