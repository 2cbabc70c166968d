"""Seeded programs of everyday steps, which meet the layouts and fusions in any order."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_cann
from tests.export.support import check


def weights(rng, *shape):
    return rng.normal(0, 0.5, shape).astype(np.float32)


def axis_of(rng, x):
    """Any but the batch."""
    return int(rng.integers(1, x.ndim))


def per_channel(rng, x):
    axis = axis_of(rng, x)
    return weights(rng, *(size if a == axis else 1 for a, size in enumerate(x.shape)))


def convolve(rng, x, _):
    if x.ndim not in (3, 4):
        return x @ weights(rng, x.shape[-1], 3)
    spatial = "HW"[: x.ndim - 2]
    layout, channels = [(f"N{spatial}C", x.shape[-1]), (f"NC{spatial}", x.shape[1])][
        rng.integers(2)
    ]
    kernel = weights(rng, *rng.integers(1, 4, len(spatial)), channels, 4) / channels**0.5
    how = {"padding": "SAME", "dimension_numbers": (layout, f"{spatial}IO", layout)}
    if rng.random() < 0.2 and max(x.shape[1:]) < 8:
        return lax.conv_transpose(x, kernel, (2,) * len(spatial), **how)
    return lax.conv_general_dilated(x, kernel, rng.integers(1, 3, len(spatial)).tolist(), **how)


def pool(rng, x, _):
    window = [1, *rng.integers(1, 3, x.ndim - 1).tolist()]
    if rng.random() < 0.5:
        return lax.reduce_window(x, -np.inf, lax.max, window, window, "SAME")
    return lax.reduce_window(x, 0.0, lax.add, window, [1] * x.ndim, "SAME") / int(np.prod(window))


def normalise(rng, x, _):
    axes = tuple({axis_of(rng, x), axis_of(rng, x)})
    centred = x - x.mean(axes, keepdims=True)
    return centred * (lax.rsqrt(x.var(axes, keepdims=True) + 0.1) * per_channel(rng, x))


def regroup(rng, x, _):
    axis = axis_of(rng, x)
    if x.ndim > 2 and axis > 1 and rng.random() < 0.6:
        return lax.collapse(x, axis - 1, axis + 1)
    half = 2 if x.shape[axis] % 2 == 0 else 1
    return x.reshape(*x.shape[:axis], half, -1, *x.shape[axis + 1 :]) if x.ndim < 5 else x


def join(rng, x, earlier):
    """With an earlier value of the same shape, as a skip connection does."""
    other = next(y for y in [*earlier, x] if y.shape == x.shape)
    ways = [
        jnp.add,
        jnp.multiply,
        jnp.maximum,
        lambda *pair: jnp.concatenate(pair, axis_of(rng, x)),
    ]
    return ways[rng.integers(len(ways))](x, other)


def resize(rng, x, _):
    shape = list(x.shape)
    for axis in {axis_of(rng, x), axis_of(rng, x)}:
        shape[axis] = min(int(rng.choice([2 * shape[axis], 3, 5])), 10)
    return jax.image.resize(
        x, shape, str(rng.choice(["nearest", "linear", "cubic"])), rng.random() < 0.5
    )


def attend(rng, x, _):
    if x.ndim < 3:
        return x
    return jax.nn.softmax(jnp.einsum("...qd,...kd->...qk", jnp.tanh(x), jnp.cos(x))) @ x


def recur(rng, x, _):
    axis, reverse = axis_of(rng, x), bool(rng.random() < 0.5)
    rows = jnp.moveaxis(x, axis, 0)[:4]
    _, ys = lax.scan(
        lambda h, row: (jnp.tanh(h + row),) * 2, jnp.zeros_like(rows[0]), rows, reverse=reverse
    )
    return jnp.moveaxis(ys, 0, axis)


def warp(rng, x, _):
    if x.ndim != 4:
        return x
    grid = jnp.tanh(x[:, :3, :3, :1] + weights(rng, 2))
    return jax_cann.grid_sample(x, grid, padding_mode="border", channel_last=rng.random() < 0.5)


def pad(rng, x, _):
    widths = [(0, 0), *rng.integers(0, 2, (x.ndim - 1, 2)).tolist()]
    return jnp.pad(x, widths, str(rng.choice(["constant", "constant", "edge", "wrap"])))


ACTIVATIONS = [
    getattr(jax.nn, name)
    for name in ["relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "softplus", "hard_swish"]
]
STEPS = [
    *(
        convolve,
        convolve,
        convolve,
        pool,
        normalise,
        regroup,
        join,
        join,
        resize,
        attend,
        recur,
        pad,
        warp,
    ),
    lambda rng, x, _: ACTIVATIONS[rng.integers(len(ACTIVATIONS))](x),
    lambda rng, x, _: x * per_channel(rng, x),
    lambda rng, x, _: x + per_channel(rng, x),
    lambda rng, x, _: (x - per_channel(rng, x)) * per_channel(rng, x) + per_channel(rng, x),
    lambda rng, x, _: per_channel(rng, x) - x,
    lambda rng, x, _: x @ weights(rng, x.shape[-1], 4) + weights(rng, 4),
    lambda rng, x, _: x.transpose(0, *(1 + rng.permutation(x.ndim - 1))),
    lambda rng, x, _: x.mean(axis_of(rng, x), keepdims=x.ndim == 2 or rng.random() < 0.5),
    lambda rng, x, _: x - x.max(axis_of(rng, x), keepdims=True),
    lambda rng, x, _: x + x.mean(0),
    lambda rng, x, _: jax.nn.log_softmax(x, axis_of(rng, x)),
    lambda rng, x, _: jnp.repeat(x, 2, axis_of(rng, x)) if max(x.shape[1:]) < 8 else x,
    lambda rng, x, _: jnp.roll(x, 1, int(rng.integers(x.ndim))),
    lambda rng, x, _: jnp.flip(x, int(rng.integers(x.ndim))),
    lambda rng, x, _: jnp.sort(x, int(rng.integers(x.ndim))),
    lambda rng, x, _: jnp.cumsum(x, int(rng.integers(x.ndim))),
    lambda rng, x, _: jnp.take(x, rng.integers(-1, 5, 3), axis_of(rng, x), mode="clip"),
    lambda rng, x, _: x.at[:, 0].add(x[:, -1]),
    lambda rng, x, _: x.at[..., rng.integers(0, 5, 3)].add(1.0),
    lambda rng, x, _: x.reshape(-1, x.shape[-1]).reshape(x.shape),
    lambda rng, x, _: lax.cond(x.sum() > 0.123, jnp.sin, jnp.cos, x),
]


def program(seed):
    def function(x):
        rng, earlier = np.random.default_rng(seed), []
        for _ in range(10):
            earlier.append(x)
            x = STEPS[rng.integers(len(STEPS))](rng, x, earlier)
        return x, earlier[rng.integers(10)]

    rng = np.random.default_rng(seed)
    return function, weights(rng, 1 + seed // 2 % 3, *rng.integers(2, 7, rng.integers(1, 4)))


@pytest.mark.parametrize("seed", range(24))
def test_a_random_program(seed):
    check(*program(seed), dynamic_batch=seed % 2 == 1, opset=16 + seed % 3, verify=True)
