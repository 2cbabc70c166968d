"""Calls of each operator, described by keywords, for tracing."""

import functools

import jax
import jax.numpy as jnp

import jax_cann

CHIPS = [
    "ascend310b",
    "ascend310p",
    "ascend910b",
    "ascend910_93",
    "ascend950",
    "mc62",
    "kirinx90",
    "kirin9030",
]
array = jax.ShapeDtypeStruct


def sample(dtype="float32", channels=3, size=(8, 8), grid_dtype=None, **options):
    x = array((1, *size, channels) if options.get("channel_last") else (1, channels, *size), dtype)
    grid = array((1, *[2] * len(size), len(size)), grid_dtype or dtype)
    return functools.partial(jax_cann.grid_sample, **options), x, grid


def group(dtype="float32", index_dtype="int32"):
    counts = array((2,), index_dtype)
    return (
        jax_cann.stack_group_points,
        array((9, 4), dtype),
        counts,
        array((3, 5), index_dtype),
        counts,
    )


def glimpse(dtype="float32", size=(2, 2), noise="zero", uniform_noise=False):
    def extract(x, offsets):
        return jax_cann.extract_glimpse_v2(
            x, size, offsets, noise=noise, uniform_noise=uniform_noise
        )

    return extract, array((1, 5, 5, 1), dtype), array((1, 2), "float32")


def outer(dtype="float32"):
    return jax_cann.ger, array((3,), dtype), array((4,), dtype)


def drop(dtype="float32", rank=2, noise_shape=None):
    return lambda x: jax_cann.drop_out_v3(x, 0.5, 1, noise_shape=noise_shape)[0], array(
        (2,) * rank, dtype
    )


def mask(dtype="float32"):
    return (
        lambda x, m: jax_cann.dropout_do_mask(x, m, 0.5),
        array((8,), dtype),
        array((16,), "uint8"),
    )


def attend(dtype="float32"):
    def call(value, *points):
        return jax_cann.multi_scale_deformable_attn(value, [(2, 2)], *points)

    return call, *(array(shape, dtype) for shape in ((1, 4, 1, 8), (1,) * 5 + (2,), (1,) * 5))


def pool(dtype="float32"):
    call = functools.partial(jax_cann.roi_align, output_size=2)
    return call, array((1, 3, 8, 8), dtype), array((2, 5), dtype)


def suppress(dtype="float32", count=5):
    call = functools.partial(jax_cann.nms, iou_threshold=0.5, max_output_size=count)
    return call, array((9, 4), dtype), array((9,), dtype)


def deform(dtype="float32"):
    shapes = (1, 3, 4, 4), (1, 2, 4, 4), (5, 3, 1, 1)
    return jax_cann.deform_conv2d, *(array(shape, dtype) for shape in shapes)


def ball(dtype="float32"):
    return lambda xyz: jax_cann.stack_ball_query(xyz, [9], xyz, [9], 1, 2), array((9, 3), dtype)


def nearest(dtype="float32"):
    return lambda xyz: jax_cann.stack_knn(xyz, [9], xyz, [9], 2), array((9, 3), dtype)


def interpolate(dtype="float32", count=3):
    def call(features, indices, weights):
        return jax_cann.stack_interpolate_points(features, [9], indices, [2], weights)

    return call, array((9, 4), dtype), array((2, count), "int32"), array((2, count), dtype)


def gradient_of(function, *arguments):
    return jax.grad(lambda *values: function(*values).astype(jnp.float32).sum()), *arguments
