"""Everyday layers, each with a fixed and a dynamic batch, and with no node that ATC would mind."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax import lax

import jax_cann
from jax_cann.onnx import export
from tests.export.flax_networks import evaluating
from tests.export.support import assert_agree, check, kinds, run
from tests.support import normal

IMAGES, SEQUENCES, HEADS = normal(0, (2, 12, 12, 4)), normal(1, (2, 6, 8)), normal(2, (2, 6, 2, 4))
PADDING = ((1, 1), (1, 1))


def layer(kind, *args, **kwargs):
    return lambda _: evaluating(lambda rngs: kind(*args, **kwargs, rngs=rngs))


def linen(module):
    def build(x):
        shapes = jax.eval_shape(module.init, jax.random.key(0), x)
        weights = jax.tree.map(lambda s: abs(normal(s.size, s.shape, s.dtype)) / 3, shapes)
        return functools.partial(module.apply, weights)

    return build


def plain(function):
    return lambda _: function


def resized(size, method, **options):
    return plain(lambda x: jax.image.resize(x, (x.shape[0], *size, 4), method, **options))


LAYERS = {
    "max_pool, padded": (plain(lambda x: nnx.max_pool(x - 3, (3, 3), (2, 2), PADDING)), IMAGES),
    "avg_pool, padded": (plain(lambda x: nnx.avg_pool(x, (3, 3), (2, 2), PADDING)), IMAGES),
    "avg_pool, without the padding": (
        plain(lambda x: nnx.avg_pool(x, (3, 3), padding="SAME", count_include_pad=False)),
        IMAGES,
    ),
    "max_pool, default strides": (plain(lambda x: nnx.max_pool(x, window_shape=(2, 2))), IMAGES),
    "max_pool, large": (plain(lambda x: nnx.max_pool(x - 1e5, (17, 17), padding="SAME")), IMAGES),
    "causal attention": (
        plain(lambda x: nnx.dot_product_attention(x, x, x, is_causal=True)),
        HEADS,
    ),
    "biased attention": (
        plain(lambda x: nnx.dot_product_attention(x, x, x, normal(3, (1, 2, 6, 6)))),
        HEADS,
    ),
    "windowed attention": (
        plain(
            lambda x: jax.nn.dot_product_attention(x, x[:, :, :1], x[:, :, 1:], local_window_size=2)
        ),
        HEADS,
    ),
    "nearest, up": (resized((24, 36), "nearest"), IMAGES),
    "nearest, up unevenly": (resized((17, 30), "nearest"), IMAGES),
    "nearest, down": (resized((5, 6), "nearest"), IMAGES),
    "bilinear, up": (resized((24, 31), "bilinear"), IMAGES),
    "bilinear, down": (resized((5, 6), "bilinear"), IMAGES),
    "bilinear, aliased": (resized((5, 1), "bilinear", antialias=False), IMAGES),
    "bicubic": (resized((20, 7), "bicubic"), IMAGES),
    "BatchNorm on axis 1": (layer(nnx.BatchNorm, 12, axis=1), IMAGES),
    "LayerNorm over axis 1": (layer(nnx.LayerNorm, 6, reduction_axes=1, feature_axes=1), SEQUENCES),
    "GroupNorm": (layer(nnx.GroupNorm, 4, 2), IMAGES),
    "InstanceNorm": (linen(nn.InstanceNorm()), IMAGES),
    "RMSNorm": (layer(nnx.RMSNorm, 8), SEQUENCES),
    "Dropout": (layer(nnx.Dropout, 0.5), SEQUENCES),
    "Conv in float16": (layer(nnx.Conv, 4, 3, (3, 3), param_dtype=jnp.float16), IMAGES.astype("e")),
    "Conv, circular": (layer(nnx.Conv, 4, 3, (3, 3), padding="CIRCULAR"), IMAGES),
    "Conv, causal": (layer(nnx.Conv, 8, 4, 3, padding="CAUSAL", kernel_dilation=2), SEQUENCES),
    "Conv in 3-D": (layer(nnx.Conv, 1, 2, (3, 3, 3), 2), IMAGES[..., None]),
    "ConvLocal": (linen(nn.ConvLocal(2, (2,))), SEQUENCES),
    "ConvTranspose": (layer(nnx.ConvTranspose, 4, 3, (3, 3), (2, 2)), IMAGES),
    "ConvTranspose, transposed kernel": (
        layer(nnx.ConvTranspose, 4, 3, (4, 4), (2, 2), transpose_kernel=True),
        IMAGES,
    ),
    "Embed": (layer(nnx.Embed, 7, 3), np.int32([[0, 6, -1], [7, -9, 3]])),
    "GRU": (linen(nn.RNN(nn.GRUCell(4))), SEQUENCES),
    "norm": (plain(lambda x: jnp.linalg.norm(x, axis=-1)), SEQUENCES),
    "take_along_axis": (
        plain(lambda x: jnp.take_along_axis(x, jnp.argsort(x, 1)[:, :2] * 2 - 3, 1)),
        SEQUENCES,
    ),
    "scan in reverse": (
        plain(
            lambda x: lax.scan(
                lambda c, r: (c * r + 1,) * 2, x[:, 0], x.swapaxes(0, 1), reverse=True
            )
        ),
        SEQUENCES,
    ),
    "fori_loop": (
        plain(lambda x: lax.fori_loop(0, 6, lambda i, c: c + x[:, i], x[:, 0])),
        SEQUENCES,
    ),
}


@pytest.mark.parametrize("dynamic_batch", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer(name, dynamic_batch):
    build, x = LAYERS[name]
    check(build(x), x, dynamic_batch=dynamic_batch)


SINGLE = {
    "LayerNormalization": (layer(nnx.LayerNorm, 8), SEQUENCES),
    "Gemm": (layer(nnx.Linear, 8, 3), SEQUENCES[0]),
    "BatchNormalization": (layer(nnx.BatchNorm, 12, axis=1), IMAGES),
}


@pytest.mark.parametrize("op", SINGLE)
def test_a_layer_is_one_node(op):
    build, x = SINGLE[op]
    assert kinds(check(build(x), x)) == [op]


class OwnNorm(nnx.Module):
    def __init__(self):
        self.mean, self.training = nnx.BatchStat(jnp.zeros(8)), True

    def __call__(self, x):
        if not self.training:
            return x - self.mean[...]
        self.mean[...] = 0.9 * self.mean[...] + 0.1 * x.mean((0, 1))
        return x - x.mean((0, 1))


def linen_in_training(x):
    module = nn.BatchNorm(use_running_average=False)
    variables = module.init(jax.random.key(0), SEQUENCES)
    return module.apply(variables, x, mutable="batch_stats")[0]


TRAINING = {
    "Dropout": (lambda: nnx.Dropout(0.1, rngs=nnx.Rngs(0)), "random_bits"),
    "BatchNorm": (lambda: nnx.BatchNorm(8, rngs=nnx.Rngs(0)), "reduce_sum"),
    "BatchNorm under jit": (
        lambda: functools.partial(nnx.jit(lambda m, x: m(x)), nnx.BatchNorm(8, rngs=nnx.Rngs(0))),
        "reduce_sum",
    ),
    "Linen's BatchNorm": (lambda: linen_in_training, "reduce_sum"),
    "Linen's Dropout": (
        lambda: (
            lambda x: nn.Dropout(0.1, deterministic=False).apply(
                {}, x, rngs={"dropout": jax.random.key(0)}
            )
        ),
        "random_bits",
    ),
    "a layer of the user's": (OwnNorm, "scatter"),
}


@pytest.mark.parametrize("name", TRAINING)
def test_training_mode_is_refused(name):
    build, primitive = TRAINING[name]
    with pytest.raises(
        ValueError,
        match=rf"training mode.*eval\(\).*primitive {primitive}, at .*test_flax_layers.py:\d",
    ):
        export(build(), SEQUENCES)


def test_a_model_that_remembers_its_last_input_is_refused():
    class Change(nnx.Module):
        def __init__(self):
            self.last = nnx.Cache(jnp.zeros(SEQUENCES.shape))

        def __call__(self, x):
            last = self.last.get_value()
            self.last.set_value(x)
            return x - last

    with pytest.raises(ValueError, match=r"updates its state.*cache.*test_flax_layers.py:\d"):
        export(Change(), SEQUENCES)


def test_state_that_is_only_written_or_only_passed_on_is_no_obstacle():
    class Stack(nnx.Module):
        def __init__(self):
            self.layers = nnx.vmap(lambda key: nnx.Linear(8, 8, rngs=nnx.Rngs(key)))(
                jax.random.split(jax.random.key(0), 3)
            )
            self.last = nnx.Intermediate(jnp.zeros(SEQUENCES.shape))

        def __call__(self, x):
            self.last[...] = y = nnx.scan(lambda x, layer: layer(x), out_axes=nnx.Carry)(
                x, self.layers
            )
            return y

    assert_agree(run(export(Stack(), SEQUENCES), SEQUENCES), Stack()(SEQUENCES))


class Drawing(nnx.Module):
    def __init__(self, rngs):
        self.rngs, self.deterministic = rngs, False

    def __call__(self, x):
        return jax_cann.dropout(x, 0.5, self.rngs.dropout(), deterministic=self.deterministic)


def test_a_model_among_the_arguments_becomes_weights_and_is_left_alone():
    model = Drawing(nnx.Rngs(0))
    with pytest.raises(ValueError, match="active dropout"):
        export(model, HEADS)
    model.eval()
    exported = export(lambda m, scale, x: m(x) * scale, model, 2, HEADS)
    with pytest.raises(ValueError, match=r"pass the model as fn or in args.*_layers.py:\d"):
        export(lambda x: model(x), HEADS)
    assert model.rngs.default.count[...] == 0
    assert_agree(run(exported, HEADS), 2 * HEADS)


def test_a_while_loop_may_carry_a_model_with_keys():
    def thrice(model, x):
        def step(state):
            return state[0], jnp.sin(state[0](state[1])), state[2] + 1

        return nnx.while_loop(lambda state: state[2] < 3, step, (model, x, 0))[1]

    model = Drawing(nnx.Rngs(0))
    model.eval()
    assert kinds(export(thrice, model, HEADS)) == ["Sin"] * 3
