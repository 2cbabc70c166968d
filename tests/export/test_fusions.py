"""A pattern becomes one node where it is exact, and stays as it is where it only looks alike."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.export.support import check, kinds
from tests.support import normal

X, KERNEL = normal(0, (2, 3, 4, 6)), normal(1, (3, 3, 3, 3))
CHANNELS, ROW = normal(2, (3, 1, 1)), normal(3, 6)


def conv(x):
    return lax.conv(x, KERNEL.astype(x.dtype), (1, 1), "VALID")


def centred(x, axis=-1):
    return x - x.mean(axis, keepdims=True)


def deviation(x, axis=-1):
    return jnp.sqrt(x.var(axis, keepdims=True) + 1e-3)


def resized(method, *size):
    return lambda x: jax.image.resize(x, (2, 3, *size), method)


def window_sum(x):
    return lax.reduce_window(x, 0.0, lax.add, (1, 1, 2, 3), (1, 1, 1, 1), "SAME")


@jax.jit
def softplus(x):
    return jnp.exp(x)


EXACT = {
    "Conv": lambda x: (
        (conv(jnp.pad(x, ((0, 0), (0, 0), (1, 0), (2, 1)))) - CHANNELS) * CHANNELS + 2
    ),
    "ConvTranspose": lambda x: (
        CHANNELS
        * lax.conv_general_dilated(
            x, KERNEL[:, :1], (1, 1), [(1, 2)] * 2, (2, 2), feature_group_count=3
        )
    ),
    "LayerNormalization": lambda x: ROW * centred(x) / deviation(x) + ROW,
    "Softmax": lambda x: jax.nn.softmax(x, 1),
    "LogSoftmax": jax.nn.log_softmax,
    "Cast Softmax": lambda x: jax.nn.softmax(x.astype("float16")),
    "AveragePool": lambda x: window_sum(x) / 6,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdims=True),
    "Resize": resized("nearest", 8, 18),
    "Resize Relu": lambda x: jax.nn.relu(resized("linear", 7, 6)(x)),
    "Clip": lambda x: jnp.clip(x, -1, 1),
    "HardSwish": jax.nn.hard_swish,
    "Softplus": jax.nn.softplus,
    "Div Erf Add Mul Mul": lambda x: jax.nn.gelu(x, approximate=False),
    "Slice LayerNormalization Reshape": lambda x: jax.nn.standardize(x[:, 0]) * ROW,
}


@pytest.mark.parametrize("nodes", EXACT)
def test_an_exact_pattern(nodes):
    assert kinds(check(EXACT[nodes], X)) == nodes.split()


# By the node that would be wrong.
ALIKE = [
    ("Softmax", lambda x: jax.nn.softmax(x, (1, 3))),
    ("Softmax", lambda x: (e := jnp.exp(x - x.max(1, keepdims=True))) / e.sum(2, keepdims=True)),
    ("LayerNormalization", lambda x: centred(x) / deviation(x, 2)),
    ("LayerNormalization", lambda x: centred(x) / jnp.sqrt(x.var(-1, ddof=1, keepdims=True) + 1)),
    ("ReduceMean", lambda x: x.sum(1) / 3.0001),
    ("Relu", lambda x: jnp.maximum(x, 1e-9)),
    ("Clip", lambda x: jnp.minimum(jnp.maximum(x, 1), 0)),
    ("HardSigmoid", lambda x: jax.nn.relu6(x + 3) / 6.0001),
    ("Softplus", softplus),
    ("Resize", resized("nearest", 6, 9)),
    ("Resize", resized("linear", 2, 3)),
    ("Resize", resized("cubic", 8, 12)),
]


@pytest.mark.parametrize(("wrong", "function"), ALIKE)
def test_a_pattern_that_only_looks_alike(wrong, function):
    assert wrong not in kinds(check(function, X))


@pytest.mark.parametrize(
    ("nodes", "function"),
    [
        ("Conv Mul", lambda x: conv(x) * ROW[:4]),
        ("Conv Add", lambda x: conv(x) + np.float32([1, np.inf, 2])[:, None, None]),
        ("Conv Add Mul", lambda x: (y := conv(x)) * (y + CHANNELS)),
        ("Cast Conv Mul", lambda x: conv(x.astype("float16")) * 2.0**-14),
        (
            "Pad Conv",
            lambda x: conv(jnp.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=1)),
        ),
        ("AveragePool Mul Div", lambda x: window_sum(x) / 4),
    ],
)
def test_what_cannot_be_folded_stays(nodes, function):
    assert kinds(check(function, X)) == nodes.split()
