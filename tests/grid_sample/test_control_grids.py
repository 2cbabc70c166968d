"""Images of a few pixels under many points, as when a coarse field is enlarged."""

import functools

import jax
import numpy as np
import pytest

import jax_cann
from tests.grid_sample.inputs import scattered
from tests.support import assert_native_agrees, normal, with_gradients

pytestmark = pytest.mark.usefixtures("quick_compilation")


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6))
def gradients(dy, x, pixels, interpolation, padding, channel_last, lowering):
    def sample(x, pixels):
        return jax_cann.grid_sample(
            *(x, pixels, interpolation, padding),
            channel_last=channel_last,
            normalized=False,
            lowering=lowering,
        )

    return with_gradients(sample, dy, x, pixels)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection", "wrap"])
@pytest.mark.parametrize(
    ("sizes", "channels", "interpolation", "channel_last"),
    [
        ((3, 2), 3, "bicubic", True),
        ((2, 9), 2, "bicubic", False),
        ((9, 3), 10, "bicubic", True),
        ((4, 4), 2, "bilinear", True),
    ],
)
def test_a_hole_reaches_only_the_points_that_read_it(
    sizes, channels, interpolation, channel_last, padding
):
    x, dy = normal(0, (2, channels, *sizes)), normal(1, (2, channels, 13, 11))
    x[0, 0, -1, -1] = np.nan
    if channel_last:
        x, dy = np.moveaxis(x, 1, -1), np.moveaxis(dy, 1, -1)
    pixels = scattered(2, (13, 11), sizes)
    assert_native_agrees(gradients, dy, x, pixels, interpolation, padding, channel_last)
