"""PointNet++ labels every point of clouds of different sizes: `python examples/set_abstraction.py`.

The disparity of a stereo pair (Middlebury 2014, Scharstein et al.) gives points for four parts of
the scene. Each cloud holds a random subset of every part, turned and placed at random, and the
network learns to name the part of each point. The sizes change hands at every step without a
recompilation, and one is smaller than `npoint`. The network is then run again in onnxruntime.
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
from skimage import data
from tqdm import trange

import jax_cann

PARTS = {
    "front wheel": np.s_[260:440, 500:690],
    "seat and tank": np.s_[130:260, 180:480],
    "floor": np.s_[440:500, 20:400],
    "shelves": np.s_[0:140, 520:740],
}
SIZES, NSAMPLE = (1600, 800, 400, 100), 16
CORNERS = [[-2, -2, 0], [-2, 2, 0], [2, -2, 0], [2, 2, 0]]


class Clouds(NamedTuple):
    xyz: jax.Array  # (N, 3), stacked end to end; padding is NaN
    features: jax.Array  # (N, C)
    counts: jax.Array  # (B,)


class SetAbstraction(nnx.Module):
    def __init__(self, npoint: int, radius: float, widths: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.npoint, self.radius = npoint, radius
        self.first = nnx.Linear(3 + widths[0], widths[1], rngs=rngs)
        self.second = nnx.Linear(widths[1], widths[1], rngs=rngs)

    def __call__(self, clouds: Clouds) -> Clouds:
        xyz, features, counts = clouds
        ones = jnp.ones_like(counts)
        picks = jax_cann.stack_furthest_point_sample(xyz, counts, self.npoint)
        centres = (
            jax_cann.stack_group_points(xyz, counts, picks, ones).swapaxes(1, 2).reshape(-1, 3)
        )
        # A small cloud runs out of picks. As NaN, its spare centres match nothing, here or later.
        is_real = picks.reshape(-1, 1) >= 0
        marked, rows = jnp.where(is_real, centres, jnp.nan), self.npoint * ones
        balls = jax_cann.stack_ball_query(xyz, counts, marked, rows, self.radius, NSAMPLE)
        groups = jax_cann.stack_group_points(jnp.hstack([xyz, features]), counts, balls, rows)
        groups = (
            groups.swapaxes(1, 2).at[..., :3].add(-centres[:, None]).at[..., :3].divide(self.radius)
        )
        pooled = nnx.relu(self.second(nnx.relu(self.first(groups)))).max(1)
        return Clouds(marked, jnp.where(is_real, pooled, 0), rows)


class FeaturePropagation(nnx.Module):
    def __init__(self, widths: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.mix = nnx.Linear(*widths, rngs=rngs)

    def __call__(self, few: Clouds, many: Clouds) -> Clouds:
        gaps, nearest = jax_cann.stack_knn(few.xyz, few.counts, many.xyz, many.counts, 3)
        # Padding is infinitely far, and gets no weight.
        weights = 1 / (gaps + 1e-3)
        weights /= weights.sum(1, keepdims=True) + 1e-9
        spread = jax_cann.stack_interpolate_points(
            few.features, few.counts, nearest, many.counts, weights
        )
        return many._replace(features=self.mix(jnp.hstack([spread, many.features])))


class Network(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.fine = SetAbstraction(128, 0.7, (0, 32), rngs)
        self.coarse = SetAbstraction(32, 1.6, (32, 64), rngs)
        self.to_fine = FeaturePropagation((64 + 32, 32), rngs)
        self.to_points = FeaturePropagation((32, len(PARTS)), rngs)

    def __call__(self, xyz: jax.Array, counts: jax.Array) -> jax.Array:
        """Each point's logits."""
        points = Clouds(xyz, xyz[:, :0], counts)
        fine = self.fine(points)
        fine = self.to_fine(self.coarse(fine), fine)
        return self.to_points(fine._replace(features=nnx.relu(fine.features)), points).features


def scene() -> list[np.ndarray]:
    """Each part's points, centred and of unit spread. Pixels with no disparity are left out."""
    disparity = data.stereo_motorcycle()[2]
    rows, columns = np.indices(disparity.shape)
    # The camera's focal length, principal point and disparity offset, in pixels.
    rays = np.stack([columns - 311, np.full(rows.shape, 995), 255 - rows], -1)
    xyz = rays / (disparity[..., None] + 31)
    parts = [xyz[box][np.isfinite(disparity[box])] for box in PARTS.values()]
    return [(part - part.mean(0)) / np.sqrt(part.var(0).sum()) for part in parts]


def draw(parts: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Stacked clouds, their counts, and each point's part."""
    counts, clouds, labels = rng.permutation(SIZES), [], []
    for count in counts:
        pieces = []
        for part, corner in zip(parts, rng.permutation(CORNERS), strict=True):
            angle = rng.uniform(0, 2 * np.pi)
            turn = [
                [np.cos(angle), np.sin(angle), 0],
                [-np.sin(angle), np.cos(angle), 0],
                [0, 0, 1],
            ]
            pieces.append(rng.choice(part, count // len(parts)) @ turn + corner)
        order = rng.permutation(count)
        clouds.append(np.concatenate(pieces)[order])
        labels.append(order // (count // len(parts)))
    return [np.concatenate(clouds, dtype=np.float32), counts.astype(np.int32), np.hstack(labels)]


@nnx.jit
def step(network: Network, optimizer: nnx.Optimizer, *batch: jax.Array) -> None:
    def loss(network: Network) -> jax.Array:
        logits = network(batch[0], batch[1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch[2]).mean()

    optimizer.update(network, nnx.grad(loss)(network))


def show(xyz: np.ndarray, counts: np.ndarray, guesses: np.ndarray, output: Path) -> None:
    figure = Figure(figsize=(14, 3), layout="constrained")
    panels = figure.subplots(1, len(counts), subplot_kw={"projection": "3d"})
    for axes, count, end in zip(panels, counts, np.cumsum(counts), strict=True):
        for label, name in enumerate(PARTS):
            own = np.s_[end - count : end]
            axes.scatter(*xyz[own][guesses[own] == label].T, s=4, label=name)
        axes.set(title=f"{count} points", aspect="equal", xticks=[], yticks=[], zticks=[])
    figure.legend(
        *panels[0].get_legend_handles_labels(), ncols=4, markerscale=3, loc="lower center"
    )
    figure.savefig(output)


def main(output: Path, steps: int = 4000) -> tuple[float, float]:
    """Returns the share of fresh points that are labelled right, in JAX and in onnxruntime."""
    parts, rng, network = scene(), np.random.default_rng(0), Network(nnx.Rngs(0))
    optimizer = nnx.Optimizer(
        network, optax.adam(optax.cosine_decay_schedule(1e-2, steps)), wrt=nnx.Param
    )
    for _ in trange(steps, unit="step"):
        step(network, optimizer, *draw(parts, rng))

    tests = [draw(parts, rng) for _ in range(20)]
    onnx.save(
        jax_cann.onnx.export(network, *tests[0][:2]), model_path := output.with_suffix(".onnx")
    )
    session, label = onnxruntime.InferenceSession(model_path), jax.jit(Network.__call__)
    shares = []
    for xyz, counts, truth in tests:
        (logits,) = session.run(None, {"input_0": xyz, "input_1": counts})
        shares.append(
            [(each.argmax(1) == truth).mean() for each in (label(network, xyz, counts), logits)]
        )
    in_jax, in_onnx = np.mean(shares, 0).tolist()
    print(f"points labelled right: {in_jax:.1%} in JAX, {in_onnx:.1%} in onnxruntime")
    show(xyz, counts, logits.argmax(1), output)
    print(f"wrote {output} and {model_path}")
    return in_jax, in_onnx


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("clouds.png"),
        help="the picture; the model goes beside it",
    )
    main(parser.parse_args().output)
