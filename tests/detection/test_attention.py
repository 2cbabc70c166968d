"""multi_scale_deformable_attn, against the composition that PyTorch's users write."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.attention import in_pytorch
from jax_cann import multi_scale_deformable_attn as attend
from tests.support import (
    DTYPES,
    assert_close,
    assert_independent_of_threads,
    assert_same_bits,
    normal,
    uniform,
    wide,
    with_gradients,
)

LEVELS = [(7, 9), (4, 3), (1, 1)]


def inputs(levels=LEVELS, batch=2, queries=5, heads=3, depth=8, points=4, dtype="float32"):
    """dy, then the three arrays."""
    shape = (batch, queries, heads, len(levels), points)
    return [
        normal(3, (batch, queries, heads * depth), dtype),
        normal(0, (batch, sum(h * w for h, w in levels), heads, depth), dtype),
        uniform(1, (*shape, 2), 0.7) + 0.5,
        uniform(2, shape, 0.5),
    ]


def everything(levels, lowering):
    def function(value, *points):
        return attend(value, levels, *points, lowering=lowering)

    return jax.jit(functools.partial(with_gradients, function))


def expected_by(torch, levels, dy, *arrays):
    tensors = [torch.tensor(wide(array), requires_grad=True) for array in arrays]
    y = in_pytorch(levels, *tensors)
    return [
        t.detach().numpy() for t in (y, *torch.autograd.grad(y, tensors, torch.tensor(wide(dy))))
    ]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("heads", "depth", "points"), [(8, 32, 4), (1, 1, 1), (3, 19, 3), (2, 90, 7)], ids=str
)
@pytest.mark.sampled
def test_against_pytorch(torch, backend, dtype, heads, depth, points):
    arrays = inputs(heads=heads, depth=depth, points=points, dtype=dtype)
    results = everything(LEVELS, backend)(*arrays)
    assert [r.dtype for r in results] == [a.dtype for a in arrays]
    assert_close(results, expected_by(torch, LEVELS, *arrays))


def test_half_points_get_half_gradients(torch, lowering):
    arrays = [array.astype(np.float16) for array in inputs()]
    results = everything(LEVELS, lowering)(*arrays)
    assert {r.dtype.name for r in results} == {"float16"}
    assert_close(results, expected_by(torch, LEVELS, *arrays))


def test_float64(torch):
    arrays = list(map(wide, inputs()))
    with jax.enable_x64():
        assert_close(everything(LEVELS, None)(*arrays), expected_by(torch, LEVELS, *arrays))


def test_a_wild_location_is_a_point_outside(backend):
    dy, value, locations, weights = inputs()
    wild, outside = locations.copy(), locations.copy()
    wild.reshape(-1)[::5] = np.resize([np.nan, np.inf, -np.inf, 3e38, -3e9, 3e8], wild.size // 5)
    outside.reshape(-1)[::5] = 9
    run = everything(LEVELS, backend)
    assert_same_bits(run(dy, value, wild, weights), run(dy, value, outside, weights))


def test_a_point_outside_reads_no_pixel(backend):
    dy, value, locations, weights = inputs()
    results = everything(LEVELS, backend)(dy, value * np.nan, locations + 5, weights)
    assert not any(np.any(result) for result in results)


@pytest.mark.parametrize("axis", ["batch", "queries", "heads", "depth", "points", "levels"])
def test_an_empty_axis(lowering, axis):
    levels = np.zeros((0, 2), int) if axis == "levels" else LEVELS
    arrays = inputs(levels, **{} if axis == "levels" else {axis: 0})
    assert_close(everything(levels, lowering)(*arrays), [0 * array for array in arrays])


def test_a_level_with_no_pixels_adds_nothing(lowering):
    _, value, locations, weights = inputs([(3, 4), (0, 5)])
    assert_close(
        attend(value, [(3, 4), (0, 5)], locations, weights, lowering=lowering),
        attend(value, [(3, 4)], locations[:, :, :, :1], weights[:, :, :, :1], lowering=lowering),
    )


@pytest.mark.parametrize(("batch", "heads", "depth"), [(1, 8, 32), (3, 1, 100)])
def test_any_number_of_threads(batch, heads, depth):
    arrays, run = inputs(LEVELS, batch, 300, heads, depth), everything(LEVELS, "native")
    assert_independent_of_threads(lambda: run(*arrays))


def test_no_stage_holds_the_samples():
    arrays = inputs(queries=500, heads=8, depth=32)
    samples = arrays[3].nbytes * 32
    for lowering, share in (("jax", 1), ("native", 0.01)):
        compiled = everything(LEVELS, lowering).lower(*arrays).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < share * samples
    assert compiled.as_text().count('target="jax_cann_deformable_attn_grad_points_v1"') == 1


@pytest.mark.parametrize("form", [np.uint8, jnp.array, tuple])
def test_spatial_shapes_in_any_static_form(form):
    _, value, *points = inputs()
    levels = form(LEVELS)
    y = jax.jit(lambda value: attend(value, levels, *points))(value)
    assert_close(y, attend(value, LEVELS, *points))


def test_wrong_arguments():
    _, value, locations, weights = inputs()
    with pytest.raises(TypeError, match="spatial_shapes is traced"):
        jax.jit(attend)(value, np.array(LEVELS), locations, weights)
    for arguments, message in [
        ((value, LEVELS[:2], locations, weights), "add up to 75 pixels, but value has 76"),
        ((value, [7, 9], locations, weights), "a pair .* for each level"),
        ((value, [(-4, -19)], locations, weights), "a pair .* for each level"),
        ((value[0], LEVELS, locations, weights), r"\(N, S, heads, D\)"),
        ((value, LEVELS, locations[:1], weights), r"locations must have shape \(2, 5, 3, 3, 4, 2"),
        ((value, LEVELS, locations, weights.reshape(2, 5, 3, 12)), "one weight for each location"),
    ]:
        with pytest.raises(ValueError, match=message):
            attend(*arguments)
