"""Small networks of the kinds that people deploy."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax

import jax_cann


def evaluating(build):
    """With random weights throughout, since a bias of 0 or a scale of 1 would hide mistakes."""
    graph, state = nnx.split(nnx.eval_shape(lambda: build(nnx.Rngs(0))))
    rng = np.random.default_rng(0)

    def fill(path, leaf):
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return (
                jax.random.key(0) if "key" in str(leaf.dtype) else jnp.zeros(leaf.shape, leaf.dtype)
            )
        values = rng.normal(size=leaf.shape) / max(np.prod(leaf.shape[:-1]), 4) ** 0.5
        is_positive = any(word in jax.tree_util.keystr(path) for word in ("'var'", "'scale'"))
        return jax.device_put((0.5 + abs(values) if is_positive else values).astype(leaf.dtype))

    model = nnx.merge(graph, jax.tree.map_with_path(fill, state))
    model.eval()
    return model


class UNet(nnx.Module):
    def __init__(self, rngs):
        self.first, self.norm = nnx.Conv(3, 8, (3, 3), rngs=rngs), nnx.GroupNorm(8, 2, rngs=rngs)
        self.second, self.third = (
            nnx.Conv(8, 8, (3, 3), rngs=rngs),
            nnx.Conv(8, 8, (3, 3), 2, rngs=rngs),
        )
        self.up, self.last = (
            nnx.ConvTranspose(8, 4, (2, 2), (2, 2), rngs=rngs),
            nnx.Conv(20, 8, (1, 1), rngs=rngs),
        )

    def __call__(self, x):
        fine = nnx.silu(self.norm(self.first(x)))
        middle = nnx.relu(self.second(nnx.max_pool(fine, (2, 2), (2, 2))))
        middle = jnp.concatenate([middle, self.up(nnx.leaky_relu(self.third(middle)))], -1)
        larger = jax.image.resize(middle, (*fine.shape[:3], 12), "bilinear")
        y = self.last(jnp.concatenate([fine, larger], -1))
        return nnx.softmax(y + y[:, ::2, ::2].repeat(2, 1).repeat(2, 2))


class MobileNet(nnx.Module):
    def __init__(self, rngs):
        self.convolutions = nnx.List([
            nnx.Conv(3, 8, (3, 3), 2, use_bias=False, rngs=rngs),
            nnx.Conv(8, 8, (5, 5), feature_group_count=8, use_bias=False, rngs=rngs),
            nnx.Conv(8, 8, (1, 1), use_bias=False, rngs=rngs),
        ])  # fmt: skip
        self.norms = nnx.List([nnx.BatchNorm(8, rngs=rngs) for _ in range(3)])
        self.squeeze, self.excite = nnx.Linear(8, 2, rngs=rngs), nnx.Linear(2, 8, rngs=rngs)
        self.dropout, self.head = nnx.Dropout(0.2, rngs=rngs), nnx.Linear(8, 5, rngs=rngs)

    def unit(self, index, x):
        return self.norms[index](self.convolutions[index](x))

    def __call__(self, x):
        x = nnx.hard_swish(self.unit(0, x))
        y = nnx.relu6(self.unit(1, x))
        y *= nnx.hard_sigmoid(self.excite(nnx.relu(self.squeeze(y.mean((1, 2))))))[:, None, None]
        return self.head(self.dropout((x + self.unit(2, y)).mean((1, 2))))


class Block(nnx.Module):
    def __init__(self, rngs):
        self.before, self.between = (
            nnx.LayerNorm(8, rngs=rngs),
            nnx.LayerNorm(8, use_fast_variance=False, rngs=rngs),
        )
        self.attention = nnx.MultiHeadAttention(2, 8, decode=False, dropout_rate=0.1, rngs=rngs)
        self.widen, self.narrow = nnx.Linear(8, 16, rngs=rngs), nnx.Linear(16, 8, rngs=rngs)

    def __call__(self, x, mask):
        x += self.attention(self.before(x), mask=mask)
        return x + self.narrow(nnx.gelu(self.widen(self.between(x)), approximate=False))


class CausalTransformer(nnx.Module):
    def __init__(self, rngs):
        self.words, self.block = nnx.Embed(50, 8, rngs=rngs), Block(rngs)

    def __call__(self, tokens):
        angles = jnp.arange(tokens.shape[1])[:, None] / 100 ** (jnp.arange(4) / 4)
        x = self.words(tokens) + jnp.hstack([jnp.sin(angles), jnp.cos(angles)])
        mask = nnx.combine_masks(
            nnx.make_causal_mask(tokens), nnx.make_attention_mask(tokens >= 0, tokens > 0)
        )
        logits = self.words.attend(self.block(x, mask))
        return logits, lax.top_k(logits[:, -1], 3)


class WindowedTransformer(nnx.Module):
    def __init__(self, rngs):
        self.patches, self.block = nnx.Conv(3, 8, (2, 2), 2, rngs=rngs), Block(rngs)
        self.merge = nnx.Linear(32, 4, rngs=rngs)

    def __call__(self, x):
        def windows(x):
            return x.reshape(-1, 2, 2, 2, 2, x.shape[-1]).swapaxes(2, 3).reshape(-1, 4, x.shape[-1])

        batch, regions = x.shape[0], jnp.zeros((1, 4, 4, 1)).at[:, 3].add(1).at[:, :, 3].add(2)
        mask = jnp.tile(windows(regions) == windows(regions).mT, (batch, 1, 1))[:, None]
        y = self.block(windows(jnp.roll(self.patches(x), (-1, -1), (1, 2))), mask)
        y = jnp.roll(
            y.reshape(batch, 2, 2, 2, 2, 8).swapaxes(2, 3).reshape(batch, 4, 4, 8), (1, 1), (1, 2)
        )
        return self.merge(jnp.concatenate([y[:, i::2, j::2] for i, j in np.ndindex(2, 2)], -1))


class IterativeFlow(nnx.Module):
    def __init__(self, rngs):
        self.encode, self.update = (
            nnx.Conv(3, 4, (3, 3), 2, rngs=rngs),
            nnx.Conv(15, 10, (3, 3), rngs=rngs),
        )

    def __call__(self, x):
        first, second = self.encode(x), self.encode(x[:, ::-1])
        volume = jnp.einsum("bhwc,bijc->bhwij", first, second).reshape(-1, 4, 4, 1)
        pixels, around = (
            jnp.stack(jnp.meshgrid(line, line), -1)
            for line in (jnp.arange(4.0), jnp.arange(-1.0, 2))
        )

        def refine(state, _):
            hidden, flow = state
            grid = (pixels + flow).reshape(-1, 1, 1, 2) + around
            looked = jax_cann.grid_sample(volume, grid, channel_last=True, normalized=False)
            gate, new, step = jnp.split(
                self.update(jnp.concatenate([hidden, looked.reshape(-1, 4, 4, 9), flow], -1)),
                [4, 8],
                -1,
            )
            return (hidden + nnx.sigmoid(gate) * (jnp.tanh(new) - hidden), flow + step), flow + step

        return lax.scan(refine, (jnp.tanh(first), jnp.zeros_like(first[..., :2])), length=3)[1]


class Volumetric(nnx.Module):
    def __init__(self, rngs):
        self.down, self.norm = nnx.Conv(1, 4, (3, 3, 3), rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
        self.up = nnx.ConvTranspose(4, 2, (3, 3, 3), (2, 2, 1), rngs=rngs)

    def __call__(self, x):
        x = nnx.max_pool(nnx.relu(self.norm(self.down(x[..., None]))), (2, 2, 1), (2, 2, 1))
        return nnx.avg_pool(self.up(x), (3, 3, 3), padding="SAME")


class Recurrent(nnx.Module):
    def __init__(self, rngs):
        self.words = nnx.Embed(50, 4, rngs=rngs)
        cells = nnx.OptimizedLSTMCell(4, 3, rngs=rngs), nnx.GRUCell(4, 3, rngs=rngs)
        self.both = nnx.Bidirectional(*(nnx.RNN(cell, rngs=rngs) for cell in cells), rngs=rngs)

    def __call__(self, tokens):
        return self.both(self.words(tokens), seq_lengths=(tokens > 0).sum(1))
