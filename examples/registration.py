"""Registers the right view of a stereo pair onto the left: `python examples/registration.py`.

Gradient descent through grid_sample finds a flow field, from coarse to fine. It never sees the
measured disparity, which only scores it. The pair is from Middlebury 2014 (Scharstein et al.).
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure
from skimage import data, transform
from tqdm import tqdm

import jax_cann

SMOOTHNESS = 0.04
OPTIMIZER = optax.adam(0.05)


def warp(image: jax.Array, flow: jax.Array) -> jax.Array:
    """Both are (H, W, C). The flow is (x, y), in pixels."""
    pixels = jnp.stack(jnp.indices(flow.shape[:2], np.float32)[::-1], -1) + flow
    return jax_cann.grid_sample(
        image[None], pixels[None], padding_mode="border", channel_last=True, normalized=False
    )[0]


def resize(flow: jax.Array, size: tuple[int, ...]) -> jax.Array:
    grid = jax_cann.affine_grid(jnp.eye(2, 3)[None], size)
    resized = jax_cann.grid_sample(flow[None], grid, padding_mode="border", channel_last=True)
    return resized[0] * size[1] / flow.shape[1]


def loss(flow: jax.Array, fixed: jax.Array, moving: jax.Array) -> jax.Array:
    def robust(error: jax.Array) -> jax.Array:
        return jnp.sqrt(error**2 + 1e-3).mean()

    roughness = robust(jnp.diff(flow, axis=0)) + robust(jnp.diff(flow, axis=1))
    return robust(warp(moving, flow) - fixed) + SMOOTHNESS * roughness


@jax.jit
def step(
    flow: jax.Array, state: optax.OptState, *views: jax.Array
) -> tuple[jax.Array, optax.OptState]:
    change, state = OPTIMIZER.update(jax.grad(loss)(flow, *views), state)
    return flow + change, state


def main(output: Path, steps: int = 600, shrinks: tuple[int, ...] = (32, 16, 8, 4, 2, 1)) -> float:
    """Returns the median distance from the measured disparity, in pixels."""
    left, right, disparity = data.stereo_motorcycle()
    flow = jnp.zeros((1, 1, 2))
    with tqdm(total=steps * len(shrinks), unit="step") as progress:
        for shrink in shrinks:
            size = (left.shape[0] // shrink, left.shape[1] // shrink)
            views = [jnp.float32(transform.resize(view, size)) for view in (left, right)]
            flow = resize(flow, size)
            state = OPTIMIZER.init(flow)
            for _ in range(steps):
                flow, state = jax.block_until_ready(step(flow, state, *views))
                progress.update()

    flow, is_measured = resize(flow, disparity.shape), np.isfinite(disparity)
    error = float(np.median(np.hypot(flow[..., 0] + disparity, flow[..., 1])[is_measured]))
    print(f"median error: {np.median(disparity[is_measured]):.1f} pixels before, {error:.1f} after")

    panels = {
        "both views": (left / 255 + right / 255) / 2,
        "both, registered": np.clip((left / 255 + warp(jnp.float32(right / 255), flow)) / 2, 0, 1),
        "recovered shift": -flow[..., 0],
        "measured disparity": disparity,
    }
    figure = Figure(figsize=(10, 7), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        axes.imshow(picture, **({"vmin": 0, "vmax": 60} if picture.ndim == 2 else {}))
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(output)
    print(f"wrote {output}")
    return error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("registration.png"), help="the picture")
    main(parser.parse_args().output)
