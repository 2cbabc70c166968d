"""From training to an ONNX file: `python examples/spatial_transformer.py`.

A Flax NNX classifier learns to straighten shifted and rotated digits before it reads them. It is
then explained for three chips, exported, and scored again in onnxruntime. The digits are the UCI
set by Alpaydin and Kaynak, as shipped in scikit-learn.
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import optax
from flax import nnx
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import trange

import jax_cann

CANVAS, CROP, BATCH, HELD_OUT = 24, 12, 128, 360


def transformed(images: jax.Array, theta: jax.Array, side: int) -> jax.Array:
    return jax_cann.grid_sample(
        images, jax_cann.affine_grid(theta, (side, side)), channel_last=True
    )


@jax.jit
def scatter(digits: jax.Array, key: jax.Array) -> jax.Array:
    """Puts each digit somewhere on a larger canvas, turned by up to 40 degrees."""
    angle, x, y = jax.random.uniform(key, (3, len(digits)), minval=-0.7, maxval=0.7)
    cos, sin = 2 * jnp.cos(angle), 2 * jnp.sin(angle)
    return transformed(digits, jnp.stack([cos, -sin, x, sin, cos, y], 1).reshape(-1, 2, 3), CANVAS)


class Classifier(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.look = nnx.Linear(CANVAS**2, 128, rngs=rngs)
        self.locate = nnx.Linear(128, 6, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.read = nnx.Linear(CROP**2, 256, rngs=rngs)
        self.decide = nnx.Linear(256, 10, rngs=rngs)
        self.rngs = rngs
        self.deterministic = False  # eval() sets it

    def straighten(self, images: jax.Array) -> jax.Array:
        change = self.locate(nnx.relu(self.look(images.reshape(-1, CANVAS**2))))
        theta = 0.2 * change.reshape(-1, 2, 3) + 0.7 * np.eye(2, 3, dtype=np.float32)[None]
        return transformed(images, theta, CROP)

    def __call__(self, images: jax.Array) -> jax.Array:
        hidden = nnx.relu(self.read(self.straighten(images).reshape(-1, CROP**2)))
        hidden = jax_cann.dropout(
            hidden, 0.2, self.rngs.dropout(), deterministic=self.deterministic
        )
        return self.decide(hidden)


@nnx.jit
def step(model: Classifier, optimizer: nnx.Optimizer, digits: jax.Array, labels: jax.Array) -> None:
    chosen = jax.random.choice(model.rngs.batch(), len(digits), (BATCH,))
    images = scatter(digits[chosen], model.rngs.batch())

    def loss(model: Classifier) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(model(images), labels[chosen]).mean()

    optimizer.update(model, nnx.grad(loss)(model))


def main(output: Path, steps: int = 8000) -> tuple[float, float]:
    """Returns the accuracy on held-out digits in JAX and in onnxruntime."""
    pixels, labels = load_digits(return_X_y=True)
    digits, labels = jnp.float32(pixels / 16).reshape(-1, 8, 8, 1), jnp.asarray(labels)
    model = Classifier(nnx.Rngs(0))
    optimizer = nnx.Optimizer(
        model, optax.adam(optax.cosine_decay_schedule(5e-3, steps)), wrt=nnx.Param
    )
    training_set = digits[HELD_OUT:], labels[HELD_OUT:]
    for _ in trange(steps, unit="step"):
        step(model, optimizer, *training_set)

    model.eval()
    images, truth = scatter(digits[:HELD_OUT], jax.random.key(1)), labels[:HELD_OUT]
    print(jax_cann.explain(model, images, targets=["ascend310b", "ascend910b", "kirin9030"]))
    exported = jax_cann.onnx.export(model, images[:2], target="ascend910b", dynamic_batch=True)
    onnx.save(exported, model_path := output.with_suffix(".onnx"))
    (logits,) = onnxruntime.InferenceSession(model_path).run(None, {"input_0": np.asarray(images)})
    in_jax, in_onnx = (float((each.argmax(1) == truth).mean()) for each in (model(images), logits))
    print(f"\naccuracy: {in_jax:.1%} in JAX, {in_onnx:.1%} in onnxruntime")

    figure = Figure(figsize=(12, 2.6), layout="constrained")
    shown = images[:12], model.straighten(images[:12])
    for column, *pictures, guess in zip(
        figure.subplots(2, 12).T, *shown, logits.argmax(1), strict=False
    ):
        for axes, picture in zip(column, pictures, strict=True):
            axes.imshow(picture, cmap="gray_r")
            axes.set(xticks=[], yticks=[])
        column[1].set_xlabel(f"reads {guess}")
    figure.savefig(output)
    print(f"wrote {output} and {model_path}")
    return in_jax, in_onnx


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("digits.png"),
        help="the picture; the model goes beside it",
    )
    main(parser.parse_args().output)
