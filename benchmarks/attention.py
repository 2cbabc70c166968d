"""The workload and peers of deformable attention."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_cann
from benchmarks import case
from benchmarks.case import Contender, Workload, peer

Levels = Sequence[Sequence[int]]


def in_pytorch(levels: Levels, value: Any, locations: Any, weights: Any) -> Any:
    """As detectors write it where they have no kernel: sample every level, stack and weigh."""
    torch, (batch, _, heads, depth) = peer("torch"), value.shape
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1)
    maps = value.split([math.prod(level) for level in levels], 1)
    samples = [
        torch.nn.functional.grid_sample(
            pixels.permute(0, 2, 3, 1).reshape(batch * heads, depth, *level),
            grids[:, :, number],
            align_corners=False,
        )
        for number, (level, pixels) in enumerate(zip(levels, maps, strict=True))
    ]
    shares = weights.transpose(1, 2).flatten(0, 1)[:, None].flatten(-2)
    y = (torch.stack(samples, -2).flatten(-2) * shares).sum(-1)
    return y.reshape(batch, heads * depth, -1).transpose(1, 2).contiguous()


def _on_grid_sample(levels: Levels, value: Any, locations: Any, weights: Any) -> jax.Array:
    """With the channels last, which is our fastest layout for it."""
    batch, _, heads, depth = value.shape
    value, grids, weights = (
        a.swapaxes(1, 2).reshape(batch * heads, a.shape[1], *a.shape[3:])
        for a in (value, 2 * locations - 1, weights)
    )
    maps = jnp.split(value, np.cumsum([math.prod(level) for level in levels])[:-1], 1)
    y = 0
    for number, (level, pixels) in enumerate(zip(levels, maps, strict=True)):
        image = pixels.reshape(-1, *level, depth)
        samples = jax_cann.grid_sample(image, grids[:, :, number], channel_last=True)
        for point in range(weights.shape[-1]):
            y += samples[:, :, point] * weights[:, :, number, point, None]
    return (
        jnp.reshape(y, (batch, heads, -1, depth)).swapaxes(1, 2).reshape(batch, -1, heads * depth)
    )


def _locations(row: dict[str, Any], shape: Sequence[int]) -> np.ndarray:
    anywhere = np.random.default_rng(1).random((*shape, 2), np.float32)
    if row["locations"] == "random":
        return anywhere
    height, width = row["levels"][0]
    line, column = np.divmod(np.arange(row["queries"]) % (height * width), width)
    own = np.stack([(column + 0.5) / width, (line + 0.5) / height], -1).astype(np.float32)
    return own[None, :, None, None, None] + (anywhere - 0.5) * 0.08


def workload(row: dict[str, Any]) -> Workload:
    levels = row["levels"]
    shape = (row["n"], row["queries"], row["heads"], len(levels), row["points"])
    pixels = sum(math.prod(level) for level in levels)
    value = case.normal(0, (row["n"], pixels, row["heads"], row["depth"]), "float32")
    weights = np.exp(case.normal(3, shape, "float32"))
    weights /= weights.sum((-1, -2), keepdims=True)

    def ours(value: jax.Array, *points: jax.Array, lowering: str) -> jax.Array:
        return jax_cann.multi_scale_deformable_attn(value, levels, *points, lowering=lowering)

    def peers(dy: Any, *arrays: np.ndarray) -> dict[str, Contender]:
        composed = functools.partial(_on_grid_sample, levels)
        found = {"on grid_sample": case.in_jax(composed, arrays, dy, 3)}
        if peer("torch"):
            found["pytorch"] = case.in_pytorch(functools.partial(in_pytorch, levels), arrays, dy, 3)
        return found

    return Workload(ours, (value, _locations(row, shape), weights), peers, moving=3)
