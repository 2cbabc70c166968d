"""Two chained PointNet++ layers on clouds of different sizes: `python examples/set_abstraction.py`.

The disparity of a stereo pair (Middlebury 2014, Scharstein et al.) gives a cloud for each of four
parts of the scene. The network learns to name the part from a random subset, turned at random.
The sizes change hands at every step without a recompilation, and one is smaller than `npoint`.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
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
SIZES, NSAMPLE = (2000, 900, 400, 100), 16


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


class Network(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.fine = SetAbstraction(128, 0.5, (0, 32), rngs)
        self.coarse = SetAbstraction(32, 1.2, (32, 64), rngs)
        self.decide = nnx.Linear(64, len(PARTS), rngs=rngs)

    def __call__(self, clouds: Clouds) -> jax.Array:
        features = self.coarse(self.fine(clouds)).features
        return self.decide(features.reshape(len(clouds.counts), self.coarse.npoint, -1).mean(1))


def scene() -> list[np.ndarray]:
    """Each part's points, centred and of unit spread. Pixels with no disparity are left out."""
    disparity = data.stereo_motorcycle()[2]
    rows, columns = np.indices(disparity.shape)
    # The camera's focal length, principal point and disparity offset, in pixels.
    rays = np.stack([columns - 311, np.full(rows.shape, 995), 255 - rows], -1)
    xyz = rays / (disparity[..., None] + 31)
    parts = [xyz[box][np.isfinite(disparity[box])] for box in PARTS.values()]
    return [(part - part.mean(0)) / np.sqrt(part.var(0).sum()) for part in parts]


def draw(parts: list[np.ndarray], rng: np.random.Generator) -> Clouds:
    """One cloud of each part, in order."""
    counts, clouds = rng.permutation(SIZES), []
    for part, count, angle in zip(
        parts, counts, rng.uniform(0, 2 * np.pi, len(parts)), strict=True
    ):
        cos, sin = np.cos(angle), np.sin(angle)
        clouds.append(rng.choice(part, count) @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    return Clouds(
        jnp.float32(np.concatenate(clouds)), jnp.zeros((sum(SIZES), 0)), jnp.int32(counts)
    )


@nnx.jit
def step(network: Network, optimizer: nnx.Optimizer, clouds: Clouds) -> None:
    def loss(network: Network) -> jax.Array:
        return optax.softmax_cross_entropy(network(clouds), jnp.eye(len(PARTS))).mean()

    optimizer.update(network, nnx.grad(loss)(network))


def main(output: Path, steps: int = 2000) -> float:
    """Returns the accuracy on fresh subsets of the same parts."""
    parts, rng, network = scene(), np.random.default_rng(0), Network(nnx.Rngs(0))
    optimizer = nnx.Optimizer(
        network, optax.adam(optax.cosine_decay_schedule(5e-3, steps)), wrt=nnx.Param
    )
    for _ in trange(steps, unit="step"):
        step(network, optimizer, draw(parts, rng))
    guess = jax.jit(lambda network, clouds: network(clouds).argmax(1))
    guesses = np.stack([guess(network, draw(parts, rng)) for _ in range(50)])
    accuracy = float((guesses == np.arange(len(PARTS))[None]).mean())
    print(f"accuracy on {guesses.size} fresh clouds: {accuracy:.1%}")

    levels = jax.jit(lambda n, c: [c, n.fine(c), n.coarse(n.fine(c))])(network, draw(parts, rng))
    figure = Figure(figsize=(14, 4), layout="constrained")
    for index, (axes, name) in enumerate(
        zip(figure.subplots(1, len(PARTS), subplot_kw={"projection": "3d"}), PARTS, strict=True)
    ):
        for level, area, colour in zip(
            levels, (1, 8, 30), ("silver", "tab:blue", "tab:red"), strict=True
        ):
            points = np.split(np.asarray(level.xyz), np.cumsum(level.counts))[index]
            axes.scatter(*points.T, s=area, color=colour)
        axes.set(
            title=f"{name}, {levels[0].counts[index]} points",
            aspect="equal",
            xticks=[],
            yticks=[],
            zticks=[],
        )
    figure.suptitle("Points (grey), and the centres of the first (blue) and second (red) layer")
    figure.savefig(output)
    print(f"wrote {output}")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("clouds.png"), help="the picture")
    main(parser.parse_args().output)
