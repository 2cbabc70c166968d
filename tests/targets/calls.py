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


def glimpse(dtype="float32", size=(2, 2), noise="zero", **options):
    def extract(x, offsets):
        return jax_cann.extract_glimpse_v2(x, size, offsets, noise=noise, **options)

    return extract, array((1, 5, 5, 1), dtype), array((1, 2), "float32")


def outer(dtype="float32"):
    return jax_cann.ger, array((3,), dtype), array((4,), dtype)


def drop(dtype="float32", rank=2, noise_shape=None):
    return lambda x: jax_cann.drop_out_v3(x, 0.5, 1, noise_shape=noise_shape)[0], array(
        (2,) * rank, dtype
    )


def gradient_of(function, *arguments):
    return jax.grad(lambda *values: function(*values).astype(jnp.float32).sum()), *arguments
