"""A small detector with deformable attention and NMS: `python examples/detector.py`.

Each query looks around its own cell, guesses a box, and then looks inside that box, as in
Deformable DETR. Neighbouring queries find the same digit, and NMS keeps the best. The whole
detector is exported, and run again in onnxruntime. The digits are the UCI set by Alpaydin and
Kaynak, as shipped in scikit-learn.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import optax
from flax import nnx
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.datasets import load_digits
from tqdm import trange

import jax_cann

CANVAS, BATCH, HELD_OUT, NOTHING = 40, 16, 360, 10
LEVELS, HEADS, POINTS, WIDTH = [(10, 10), (5, 5)], 4, 2, 64
# Positions and sizes are shares of the canvas, as (x, y).
CELLS = np.array([[x + 0.5, y + 0.5] for y, x in np.ndindex(LEVELS[1])]) / LEVELS[1][0]
QUARTERS = np.array([[1, 1], [3, 1], [1, 3], [3, 3]]) / 4


class Scenes(NamedTuple):
    images: jax.Array  # (N, H, W, 1)
    boxes: jax.Array  # (N, 4, 4) of (x1, y1, x2, y2)
    labels: jax.Array  # (N, 4), some of them NOTHING


def scatter(digits: jax.Array, labels: jax.Array, key: jax.Array, count: int) -> Scenes:
    """Most quarters of each canvas get a digit, of some size and somewhere near their middle."""
    keys, shape = jax.random.split(key, 4), (count, len(QUARTERS))
    chosen = jax.random.choice(keys[0], len(digits), shape)
    is_there = jax.random.bernoulli(keys[1], 0.7, shape)
    centres = QUARTERS[None] + jax.random.uniform(keys[2], (*shape, 2), minval=-0.1, maxval=0.1)
    sides = jax.random.uniform(keys[3], (*shape, 1), minval=0.25, maxval=0.4)
    theta = jnp.concatenate([jnp.eye(2) + 0 * centres[..., None], 1 - 2 * centres[..., None]], -1)
    grid = jax_cann.affine_grid((theta / sides[..., None]).reshape(-1, 2, 3), (CANVAS, CANVAS))
    layers = jax_cann.grid_sample(digits[chosen.ravel()], grid, channel_last=True)
    images = (layers.reshape(*shape, CANVAS, CANVAS, 1) * is_there[..., None, None, None]).max(1)
    boxes = jnp.concatenate([centres - sides / 2, centres + sides / 2], -1)
    return Scenes(images, boxes, jnp.where(is_there, labels[chosen], NOTHING))


class Look(nnx.Module):
    """One layer of the decoder."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.values = nnx.Linear(WIDTH, WIDTH, rngs=rngs)
        self.points = nnx.Linear(
            WIDTH, HEADS * 2 * POINTS * 3, kernel_init=nnx.initializers.zeros, rngs=rngs
        )
        self.mix, self.norm = nnx.Linear(WIDTH, WIDTH, rngs=rngs), nnx.LayerNorm(WIDTH, rngs=rngs)
        self.move = nnx.Linear(WIDTH, 4, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(
        self, queries: jax.Array, pixels: jax.Array, boxes: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        shape = (*queries.shape[:2], HEADS, len(LEVELS), POINTS)
        points = self.points(queries).reshape(*shape, 3)
        # Each head starts in its own quarter of the box, and the points spread from there.
        start = QUARTERS[:, None, None] + np.array([[-0.1], [0.1]])
        low, high = (boxes[:, :, None, None, None, axes] for axes in (np.s_[:2], np.s_[2:]))
        locations = low + (start + 0.2 * points[..., :2]) * (high - low)
        weights = jax.nn.softmax(points[..., 2].reshape(*shape[:3], -1)).reshape(shape)
        values = self.values(pixels).reshape(*pixels.shape[:2], HEADS, -1)
        seen = jax_cann.multi_scale_deformable_attn(values, LEVELS, locations, weights)
        queries = self.norm(queries + nnx.relu(self.mix(seen)))
        return queries, boxes + 0.05 * self.move(queries)


class Detector(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.stem = nnx.Conv(1, 16, (4, 4), 2, rngs=rngs)
        self.fine = nnx.Conv(16, WIDTH, (4, 4), 2, rngs=rngs)
        self.coarse = nnx.Conv(WIDTH, WIDTH, (2, 2), 2, rngs=rngs)
        self.around, self.inside = Look(rngs), Look(rngs)
        self.decide = nnx.Linear(WIDTH, NOTHING + 1, rngs=rngs)

    def guess(self, images: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
        """Each query's logits, and its box after each layer."""
        fine = nnx.relu(self.fine(nnx.relu(self.stem(images))))
        maps = [x.reshape(x.shape[0], -1, WIDTH) for x in (fine, nnx.relu(self.coarse(fine)))]
        pixels = jnp.concatenate(maps, 1)
        queries, rough = self.around(
            maps[1], pixels, jnp.hstack([CELLS - 0.16, CELLS + 0.16])[None]
        )
        queries, exact = self.inside(queries, pixels, jax.lax.stop_gradient(rough))
        return self.decide(queries), [rough, exact]

    def __call__(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Up to four boxes for each image, and their labels. NOTHING pads them."""
        logits, (_, boxes) = self.guess(images)
        chances = jax.nn.softmax(logits)[..., :NOTHING]
        scores = jnp.where(chances.max(-1) > 0.5, chances.max(-1), -jnp.inf)
        kept = jax.vmap(jax_cann.nms, (0, 0, None, None))(boxes, scores, 0.3, 4)
        labels = jnp.take_along_axis(chances.argmax(-1), kept, 1)
        return jnp.take_along_axis(boxes, kept[..., None], 1), jnp.where(kept < 0, NOTHING, labels)


@nnx.jit
def step(model: Detector, optimizer: nnx.Optimizer, key: jax.Array, *data: jax.Array) -> None:
    scenes = scatter(data[0], data[1], key, BATCH)
    # A query answers for the digit that is nearest to its cell, if that is near enough.
    centres = (scenes.boxes[..., :2] + scenes.boxes[..., 2:]) / 2
    gaps = abs(CELLS[:, None] - centres[:, None]).max(-1)
    gaps += scenes.labels[:, None] == NOTHING
    nearest, is_near = gaps.argmin(-1), gaps.min(-1) < 0.15
    labels = jnp.where(is_near, jnp.take_along_axis(scenes.labels, nearest, 1), NOTHING)
    boxes = jnp.take_along_axis(scenes.boxes, nearest[..., None], 1)

    def loss(model: Detector) -> jax.Array:
        logits, guesses = model.guess(scenes.images)
        misplaced = sum(abs(guess - boxes).sum(-1) for guess in guesses) * is_near
        return (
            optax.softmax_cross_entropy_with_integer_labels(logits, labels) + 3 * misplaced
        ).mean()

    optimizer.update(model, nnx.grad(loss)(model))


def f1_score(scenes: Scenes, boxes: np.ndarray, labels: np.ndarray) -> float:
    """A digit counts as found by a box of its label with an IoU above a half."""
    truth, guess = np.asarray(scenes.boxes)[:, :, None], boxes[:, None]
    sides = np.minimum(truth, guess)[..., 2:] - np.maximum(truth, guess)[..., :2]
    shared = sides.clip(0).prod(-1)
    both = sum((each[..., 2:] - each[..., :2]).prod(-1) for each in (truth, guess))
    is_right = (shared > (both - shared) / 2) & (scenes.labels[..., None] == labels[:, None])
    is_digit = np.asarray(scenes.labels != NOTHING)
    return float(
        2 * is_right.any(-1)[is_digit].sum() / (is_digit.sum() + (labels != NOTHING).sum())
    )


def draw(images: jax.Array, boxes: np.ndarray, labels: np.ndarray, output: Path) -> None:
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    for axes, image, *found in zip(figure.subplots(2, 6).flat, images, boxes, labels, strict=False):
        axes.imshow(image, cmap="gray_r", extent=(0, 1, 1, 0))
        axes.set(xticks=[], yticks=[])
        for box, label in zip(*found, strict=True):
            if label != NOTHING:
                axes.add_patch(Rectangle(box[:2], *(box[2:] - box[:2]), fill=False, color="red"))
                axes.text(*box[:2], str(label), color="red", va="top", weight="bold")
    figure.savefig(output)


def main(output: Path, steps: int = 4000) -> tuple[float, float]:
    """Returns the F1 score on held-out digits in JAX and in onnxruntime."""
    pixels, labels = load_digits(return_X_y=True)
    digits, labels = jnp.float32(pixels / 16).reshape(-1, 8, 8, 1), jnp.asarray(labels)
    model, training_set = Detector(nnx.Rngs(0)), (digits[HELD_OUT:], labels[HELD_OUT:])
    rates = optax.warmup_cosine_decay_schedule(0, 8e-3, steps // 10, steps)
    optimizer = nnx.Optimizer(model, optax.adam(rates), wrt=nnx.Param)
    for number in trange(steps, unit="step"):
        step(model, optimizer, jax.random.key(number), *training_set)

    draw_scenes = jax.jit(scatter, static_argnums=3)
    scenes = draw_scenes(digits[:HELD_OUT], labels[:HELD_OUT], jax.random.key(steps), 200)
    exported = jax_cann.onnx.export(model, scenes.images[:2], dynamic_batch=True)
    onnx.save(exported, model_path := output.with_suffix(".onnx"))
    session = onnxruntime.InferenceSession(model_path)
    boxes, names = session.run(None, {"input_0": np.asarray(scenes.images)})
    in_jax = f1_score(scenes, *jax.device_get(jax.jit(Detector.__call__)(model, scenes.images)))
    in_onnx = f1_score(scenes, boxes, names)
    print(f"F1 on held-out digits: {in_jax:.1%} in JAX, {in_onnx:.1%} in onnxruntime")
    draw(scenes.images, boxes, names, output)
    print(f"wrote {output} and {model_path}")
    return in_jax, in_onnx


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("detections.png"),
        help="the picture; the model goes beside it",
    )
    main(parser.parse_args().output)
