"""A saved program reaches a handler without our Python checks."""

import os
import subprocess
import sys
import textwrap

import jax
import numpy as np
import pytest

from jax_cann._core import library
from tests.cuda.contract import HOST_PREFIX

PREFIX = "jax_cann_"
F, I32, U32, U8 = np.float32, np.int32, np.uint32, np.uint8
SAMPLING = {
    "axes": np.int64(2),
    "interpolation_mode": "bilinear",
    "padding_mode": "zeros",
    "align_corners": False,
    "channel_last": False,
    "output_channel_last": False,
}
X, GRID, Y = ((2, 3, 4, 5), F), ((2, 6, 7, 2), F), ((2, 3, 6, 7), F)
FEATURES, GROUPS = ((2, 9, 3), F), ((2, 4, 3, 5), F)
CLOUDS = [((2, 2), I32), ((2, 4, 5), I32), ((2, 2), I32)]
IMAGE, CORNERS, WINDOW = ((2, 5, 6, 3), F), ((2, 2), I32), ((2, 2, 4, 3), F)
ROWS, KEEP, MASK = ((2, 16), F), ((2,), F), ((2, 2), U8)
VALUE, POINTS = ((2, 8, 2, 3), F), [((2, 5, 2, 2, 4, 2), F), ((2, 5, 2, 2, 4), F)]
HEADS, LEVELS = ((2, 5, 2, 3), F), {"spatial_shapes": np.int64([2, 3, 1, 2])}
MAPS, BOXES, BINS = ((2, 2, 3, 4, 5), F), ((2, 6, 5), F), ((2, 6, 3, 2, 7), F)
POOLING = {
    "spatial_scale": np.float32(1),
    "sampling_ratio": np.int64(0),
    "aligned": True,
    "channel_last": False,
}
CENTRES, SHARES = ((2, 4, 3), F), ((2, 4, 5), F)
# Operands, results and attributes.
VALID = {
    "grid_sample_v1": ([X, GRID], [Y], SAMPLING),
    "grid_sample_grad_x_v1": ([Y, GRID], [X], SAMPLING),
    "grid_sample_grad_grid_v1": ([Y, X, GRID], [GRID], SAMPLING),
    "pixel_sample_v1": ([X, GRID], [Y], SAMPLING),
    "pixel_sample_grad_x_v1": ([Y, GRID], [X], SAMPLING),
    "pixel_sample_grad_grid_v1": ([Y, X, GRID], [GRID], SAMPLING),
    "stack_ball_query_v1": (
        [FEATURES, CLOUDS[0], ((2, 4, 3), F), CLOUDS[0], KEEP],
        [CLOUDS[1]],
        {},
    ),
    "stack_furthest_point_sample_v1": ([FEATURES, CLOUDS[0]], [((2, 2, 5), I32)], {}),
    "stack_group_points_v1": ([FEATURES, *CLOUDS], [GROUPS], {}),
    "stack_group_points_grad_v1": ([GROUPS, *CLOUDS], [FEATURES], {}),
    "glimpse_window_v1": ([IMAGE, CORNERS], [WINDOW], {}),
    "glimpse_window_grad_v1": ([WINDOW, CORNERS], [IMAGE], {}),
    "dropout_draw_v1": ([ROWS, KEEP, ((2, 5), U32), ((2,), U32)], [ROWS, MASK], {}),
    "dropout_apply_v1": ([ROWS, KEEP, MASK], [ROWS], {}),
    "ger_v1": ([((2, 3), F), ((2, 4), F)], [((2, 3, 4), F)], {}),
    "ger_grad_v1": ([((2, 3, 4), F), ((2, 4), F)], [((2, 3), F)], {"axis": np.int64(1)}),
    "deformable_attn_v1": ([VALUE, *POINTS], [HEADS], LEVELS),
    "deformable_attn_grad_value_v1": ([HEADS, *POINTS], [VALUE], LEVELS),
    "deformable_attn_grad_points_v1": ([HEADS, *POINTS, VALUE], POINTS, LEVELS),
    "roi_align_v1": ([MAPS, BOXES], [BINS], POOLING),
    "roi_align_grad_v1": ([BINS, BOXES], [MAPS], POOLING),
    "nms_v1": ([((2, 6, 4), F), ((2, 6), F), ((2, 6), I32), KEEP], [((2, 3), I32)], {}),
    "stack_knn_v1": ([FEATURES, CLOUDS[0], CENTRES, CLOUDS[0]], [SHARES, CLOUDS[1]], {}),
    "stack_interpolate_points_v1": ([FEATURES, *CLOUDS, SHARES], [CENTRES], {}),
    "stack_interpolate_points_grad_features_v1": ([CENTRES, *CLOUDS, SHARES], [FEATURES], {}),
    "stack_interpolate_points_grad_weights_v1": ([CENTRES, *CLOUDS, FEATURES], [SHARES], {}),
}


@pytest.fixture(autouse=True)
def prefix(request, monkeypatch):
    if request.config.getoption("--cuda") == "host":
        monkeypatch.setattr(f"{__name__}.PREFIX", HOST_PREFIX + PREFIX)


def call(name, operands, results, attributes):
    shapes = [jax.ShapeDtypeStruct(*result) for result in results]
    arrays = [np.ones(*operand) for operand in operands]
    jax.block_until_ready(jax.ffi.ffi_call(PREFIX + name, shapes)(*arrays, **attributes))


def refused(*arguments):
    with pytest.raises(
        (jax.errors.JaxRuntimeError, ValueError), match="INVALID_ARGUMENT: jax-cann: "
    ):
        call(*arguments)


def test_every_handler_is_listed():
    assert {f"jax_cann_{name}" for name in VALID} == set(library.extension.handlers())


@pytest.mark.parametrize("name", VALID)
def test_wrong_buffers_are_errors(name):
    operands, results, attributes = VALID[name]
    call(name, operands, results, attributes)
    refused(name, operands[:-1], results, attributes)
    refused(name, operands, results * 2, attributes)
    buffers = operands + results
    for index, (shape, dtype) in enumerate(buffers):
        wrong = [(shape, np.int8), ((), dtype), (shape[1:], dtype), ((3, *shape[1:]), dtype)]
        for buffer in wrong:
            changed = [*buffers[:index], buffer, *buffers[index + 1 :]]
            refused(name, changed[: len(operands)], changed[len(operands) :], attributes)


# Axes that no other buffer shares, by buffer, counted from the end.
FREE_AXES = {
    "grid_sample_v1": {0: (-1, -2)},
    "grid_sample_grad_x_v1": {2: (-1, -2)},
    "grid_sample_grad_grid_v1": {1: (-1, -2)},
    "pixel_sample_v1": {0: (-1, -2)},
    "pixel_sample_grad_x_v1": {2: (-1, -2)},
    "pixel_sample_grad_grid_v1": {1: (-1, -2)},
    "stack_ball_query_v1": {0: (-2,), 5: (-1,)},
    "stack_furthest_point_sample_v1": {0: (-2,), 2: (-1,)},
    "stack_group_points_v1": {0: (-2,)},
    "stack_group_points_grad_v1": {4: (-2,)},
    "glimpse_window_v1": {0: (-2, -3), 2: (-2, -3)},
    "glimpse_window_grad_v1": {0: (-2, -3), 2: (-2, -3)},
    "roi_align_v1": {0: (-1, -2, -4), 2: (-1, -2)},
    "roi_align_grad_v1": {0: (-1, -2), 2: (-1, -2, -4)},
    "nms_v1": {4: (-1,)},
    "stack_knn_v1": {0: (-2,)},
    "stack_interpolate_points_v1": {0: (-2,)},
    "stack_interpolate_points_grad_features_v1": {5: (-2,)},
    "stack_interpolate_points_grad_weights_v1": {4: (-2,)},
}


@pytest.mark.parametrize("name", VALID)
def test_every_shared_axis_is_checked(name):
    operands, results, attributes = VALID[name]
    buffers = operands + results
    for index, (shape, dtype) in enumerate(buffers):
        for axis in range(1 - len(shape), 0):
            longer = list(shape)
            longer[axis] += 1
            changed = [*buffers[:index], (longer, dtype), *buffers[index + 1 :]]
            check = call if axis in FREE_AXES.get(name, {}).get(index, ()) else refused
            check(name, changed[: len(operands)], changed[len(operands) :], attributes)


@pytest.mark.parametrize("attribute", SAMPLING)
def test_wrong_attributes_are_errors(attribute):
    operands, results, _ = VALID["grid_sample_v1"]
    refused(
        "grid_sample_v1", operands, results, {k: v for k, v in SAMPLING.items() if k != attribute}
    )
    for value in ("lanczos", np.int64(7)):
        refused("grid_sample_v1", operands, results, SAMPLING | {attribute: value})


@pytest.mark.parametrize(
    "sizes", [[2, 3], [2, 3, 1, 3], [2, 3, 1, 1], [-2, -3, 1, 2], [2**32, 2**32, 2, 4]], ids=str
)
def test_wrong_levels_are_errors(sizes):
    refused("deformable_attn_v1", [VALUE, *POINTS], [HEADS], {"spatial_shapes": np.int64(sizes)})


@pytest.mark.parametrize("ratio", [-1, 1025, 2**32 + 1])
def test_a_wrong_sampling_ratio_is_an_error(ratio):
    refused("roi_align_v1", [MAPS, BOXES], [BINS], POOLING | {"sampling_ratio": np.int64(ratio)})


@pytest.mark.parametrize("axis", [-1, 0, 2])
def test_a_wrong_axis_is_an_error(axis):
    refused("ger_grad_v1", *VALID["ger_grad_v1"][:2], {"axis": np.int64(axis)})


def test_an_image_with_no_pixels_is_an_error():
    refused("grid_sample_v1", [((2, 3, 0, 5), F), GRID], [Y], SAMPLING)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space as Linux does")
def test_a_failed_allocation_is_an_error():
    script = """
        import resource, jax, numpy as np, jax_cann
        x = jax.numpy.ones((1, 16, 1024, 1024))
        scattered = np.random.default_rng(0).uniform(-1, 1, (1, 512, 512, 2)).astype(np.float32)
        sample = lambda grid: jax_cann.grid_sample(x, grid).block_until_ready()
        sample(0 * scattered)
        # Room for the result, but not for the 64 MiB into which scattered points get x repacked.
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (48 << 20), -1))
        try:
            sample(scattered)
        except Exception as error:
            print(error)
        print("then", sample(0 * scattered).max())
    """
    environment = os.environ | {"MALLOC_ARENA_MAX": "1", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output(
        [sys.executable, "-c", textwrap.dedent(script)], text=True, env=environment
    )
    assert "RESOURCE_EXHAUSTED: jax-cann: out of memory" in printed
    assert "then 1.0" in printed
