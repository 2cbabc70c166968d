"""Our own operators."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_cann
from jax_cann import extract_glimpse_v2, grid_sample, stack_group_points
from jax_cann.onnx import export
from tests.export.support import assert_agree, attributes, check, kinds, run
from tests.support import normal, uniform

X, GRID = normal(0, (2, 3, 5, 7)), uniform(1, (2, 4, 6, 2), 1.7)
VOLUME, POINTS = normal(0, (2, 3, 4, 5, 7)), uniform(1, (2, 2, 4, 6, 3), 1.3)
INDICES = np.random.default_rng(0).integers(-1, 6, (7, 4)).astype(np.int32)
CLOUDS = normal(0, (9, 3)), np.int32([4, -1, 8]), INDICES, np.int32([2, 1, 2])


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_is_one_node(mode, padding, align_corners):
    model = check(lambda x, grid: grid_sample(x, grid, mode, padding, align_corners), X, GRID)
    assert kinds(model) == ["GridSample"]
    assert attributes(model.graph.node[0]) == {
        "mode": mode.encode(),
        "padding_mode": padding.encode(),
        "align_corners": align_corners,
    }
    assert (model.opset_import[0].version, model.ir_version) == (18, 8)


def in_pixels(padding, align_corners):
    return lambda x, grid: grid_sample(
        x, 6 * grid, "bilinear", padding, align_corners, normalized=False
    )


def glimpse(x, offsets, *placement):
    return extract_glimpse_v2(x, (3, 2), offsets, *placement, noise="zero")


SAMPLERS = {
    "channels last": (functools.partial(grid_sample, channel_last=True), X, GRID),
    "only the result": (functools.partial(grid_sample, output_channel_last=True), X, GRID),
    "mixed": (grid_sample, X.astype(np.float16), GRID),
    "half": (grid_sample, X.astype(np.float16), GRID.astype(np.float16)),
    "pixels": (in_pixels("reflection", True), X, GRID),
    "pixels in one row": (in_pixels("zeros", True), X[:, :, :1], GRID / 4),
    "vmap": (
        lambda grids, x: jax.vmap(grid_sample, (None, 0))(x, grids),
        np.stack([GRID, -GRID, GRID / 2]),
        X,
    ),
    "vmap of both": (
        jax.vmap(grid_sample),
        np.stack([X, -X, X]),
        np.stack([GRID, -GRID, GRID / 2]),
    ),
    "vmap of the image": (
        lambda x: jax.vmap(grid_sample, (0, None))(x, GRID),
        np.stack([X, -X, X]),
    ),
    "affine": (
        lambda x, t: grid_sample(x, jax_cann.affine_grid(t, x.shape)),
        X,
        normal(2, (2, 2, 3)),
    ),
}
PHOTO = (np.arange(210).reshape(X.shape) * 37 % 256).astype(np.uint8)
# No value is near a tie, which a runtime could round the other way.
QUARTERS = np.round(GRID * 8) / 4 * np.float32([1, 0]) + np.float32([0, 2])
EVERYDAY = {
    "a photograph": (
        lambda x, grid: grid_sample(x // 4 * 4, grid, normalized=False, fill_value=[0, 8, 252]),
        PHOTO,
        QUARTERS,
    ),
    "overshoot": (
        lambda x, grid: grid_sample(x, grid, "bicubic", "border"),
        np.uint8([[[[0, 0, 0, 255, 255, 255]]]] * 2),
        np.float32([[[-1 / 3, 0], [1 / 3, 0]]] * 2),
    ),
    "labels": (
        lambda x, grid: grid_sample(x, grid, "nearest", fill_value=-1),
        PHOTO + np.int32(2**24),
        GRID,
    ),
    "a mask": (lambda x, grid: grid_sample(x, grid, "nearest"), PHOTO > 99, GRID),
    "complex": (lambda x, grid: abs(grid_sample(x + 1j * x * x, grid)), X, GRID),
    "a list of points and a NaN fill": (
        lambda x, grid: grid_sample(x, grid[:, 0], fill_value=np.nan),
        X,
        GRID,
    ),
    "a homography": (
        lambda t: jax_cann.affine_grid(t, (3, 4), normalized=False),
        np.eye(3, dtype=np.float32) + 0.05 * normal(2, (2, 3, 3)),
    ),
    **{
        f"map_coordinates, {mode}": (
            jax.vmap(
                lambda x, grid, order=order, mode=mode: jax.vmap(
                    lambda plane: jax_cann.map_coordinates(
                        plane, list(6 * grid.T), order, mode, 2.0
                    )
                )(x)
            ),
            X,
            GRID,
        )
        for order, mode in [(1, "constant"), (1, "mirror"), (1, "wrap"), (0, "reflect")]
    },
    "a glimpse of a photograph": (glimpse, PHOTO, uniform(2, (2, 2))),
    "a group of bools": (stack_group_points, CLOUDS[0] > 0, *CLOUDS[1:]),
}
OTHERS = {
    "affine in 3-D": (
        lambda t: jax_cann.affine_grid(t, (2, 3, 4), True),
        normal(2, (2, 3, 4), "float16"),
    ),
    "glimpse": (glimpse, X, np.float32([[0.9, -0.3], [np.nan, 0]])),
    "glimpse in pixels": (
        lambda x, o: glimpse(x, o, False, False),
        X.astype(np.float16),
        np.int32([[1, -1], [0, 4]]),
    ),
    "group": (stack_group_points, *CLOUDS),
    "group with no clouds": (lambda f: stack_group_points(f, [], INDICES, []), CLOUDS[0]),
    "group under vmap": (
        jax.vmap(stack_group_points, (0, None, None, None)),
        normal(0, (2, 9, 3)),
        *CLOUDS[1:],
    ),
    "glimpses under vmap": (jax.vmap(glimpse, (None, 1), 1), X, uniform(3, (2, 3, 2))),
    "ger": (jax_cann.ger, normal(0, 3), normal(1, 4)),
    "repeated outputs": (lambda x: (x, {"a": x + 1, "b": x}), jnp.ones(3)),
}


@pytest.mark.parametrize("dynamic_batch", [False, True])
@pytest.mark.parametrize("name", SAMPLERS | OTHERS)
def test_functions(name, dynamic_batch):
    model = check(*(SAMPLERS | OTHERS)[name], dynamic_batch=dynamic_batch)
    assert kinds(model).count("GridSample") == (name in SAMPLERS)


@pytest.mark.parametrize("dynamic_batch", [False, True])
@pytest.mark.parametrize("name", EVERYDAY)
def test_everyday_sampling(name, dynamic_batch):
    check(*EVERYDAY[name], dynamic_batch=dynamic_batch, verify=True)


def test_glimpses_land_on_the_same_pixels():
    offsets = np.repeat(np.arange(-150, 151, dtype=np.float32)[:, None] / np.float32(100), 2, 1)
    check(glimpse, np.tile(normal(0, (1, 10, 28, 1)), (len(offsets), 1, 1, 1)), offsets)


def test_a_volume_raises_the_opset_and_warns():
    with pytest.warns(UserWarning, match="3-D grid_sample needs opset 20") as caught:
        model = export(grid_sample, VOLUME, POINTS)
    assert_agree(run(model, VOLUME, POINTS), grid_sample(VOLUME, POINTS))
    assert caught[0].filename == __file__
    assert (model.opset_import[0].version, attributes(model.graph.node[0])["mode"]) == (
        20,
        b"linear",
    )


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_pixels_and_wrap_in_every_mode(mode):
    # Quarters are exact, and every other one is a tie.
    pixels = np.round(uniform(4, (2, 9, 11, 2), 20) * 4) / np.float32(4)

    def function(x, pixels, grid):
        paddings = ("zeros", "border", "reflection", "wrap")
        return [
            (
                [
                    grid_sample(x, pixels, mode, each, aligned, normalized=False)
                    for each in paddings
                ],
                grid_sample(x, 3 * grid, mode, "wrap", aligned, channel_last=aligned),
            )
            for aligned in (False, True)
        ]

    check(function, X, pixels, GRID, dynamic_batch=True, verify=True)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_nearest_in_pixels_keeps_its_ties(dtype):
    row = np.arange(100, dtype=dtype).reshape(1, 1, 1, -1)
    grid = np.stack([row[0] + 0.5, 0 * row[0]], -1)
    model = export(
        functools.partial(grid_sample, interpolation_mode="nearest", normalized=False), row, grid
    )
    assert run(model, row, grid)[0].ravel().tolist() == [i + i % 2 for i in range(99)] + [0]


def test_a_wide_image_in_pixels_passes_verification():
    function = functools.partial(grid_sample, normalized=False)
    export(
        function,
        jax.ShapeDtypeStruct((1, 1, 3, 4000), "f"),
        jax.ShapeDtypeStruct((1, 9, 9, 2), "f"),
    )


def test_a_volume_in_pixels_wraps():
    with pytest.warns(UserWarning, match="opset 20"):
        check(
            lambda x, p: grid_sample(x, 9 * p, padding_mode="wrap", normalized=False),
            VOLUME,
            POINTS,
        )


def neighbours(xyz, counts, centres, rows, radius):
    return (
        [jax_cann.stack_furthest_point_sample(xyz, counts, npoint) for npoint in (0, 1, 9)],
        [jax_cann.stack_ball_query(xyz, counts, centres, rows, radius, n) for n in (3, 40)],
    )


@pytest.mark.parametrize("dynamic_batch", [False, True])
def test_furthest_points_and_balls(dynamic_batch):
    """On a lattice, with ties and repeated points, and with clouds that are short or empty."""
    xyz = np.round(normal(5, (30, 3)))
    xyz[[0, 7], 1] = np.nan, np.inf
    given = xyz, np.int32([12, 0, 14]), xyz[5:16], np.int32([4, 1, 3]), np.float32(2)
    model = check(neighbours, *given, dynamic_batch=dynamic_batch, verify=True)
    for counts in np.int32([[1, 2, 27], [-5, 2**31 - 1, 2**31 - 1], [0, 0, 0]]):
        for radius in np.float32([1.1, -3, np.inf]):
            other = normal(6, (30, 3)), counts, given[2], counts, radius
            assert_agree(run(model, *other), jax.jit(neighbours)(*other))


def test_furthest_points_and_balls_under_vmap():
    counts = np.int32([4, 6])
    function = jax.vmap(lambda xyz: neighbours(xyz, counts, xyz[::2], counts // 2, 1.0))
    check(function, normal(7, (2, 10, 3)), dynamic_batch=True)
