"""The workloads and peers of the operators other than grid_sample."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_cann
from benchmarks import case
from benchmarks.case import Contender, Workload, peer


def _even_counts(total: int, clouds: int) -> np.ndarray:
    return np.diff(np.linspace(0, total, clouds + 1).astype(np.int32))


def stack_group_points(row: dict[str, Any]) -> Workload:
    features = case.normal(1, (row["n"], row["c"]), row.get("dtype", "float32"))
    point_counts, row_counts = (_even_counts(row[size], row["batch"]) for size in "nm")
    cloud = np.repeat(np.arange(row["batch"]), row_counts)[:, None]
    shape = (row["m"], row["nsample"])
    indices = np.random.default_rng(0).integers(0, point_counts[cloud], shape).astype(np.int32)
    # The peers get their indices with each cloud's start already added.
    rows = (indices + (np.cumsum(point_counts) - point_counts)[cloud]).astype(np.int32)

    def index_select(features: Any, rows: Any) -> Any:
        return features.index_select(0, rows).view(*shape, -1).transpose(1, 2).contiguous()

    def peers(dy: np.ndarray | None, features: np.ndarray) -> dict[str, Contender]:
        found = {
            "jax gather": case.in_jax(lambda f, i: f[i].transpose(0, 2, 1), (features, rows), dy)
        }
        if peer("torch"):
            found["pytorch"] = case.in_pytorch(
                index_select, (features, rows.ravel().astype(np.int64)), dy
            )
        return found

    return Workload(
        jax_cann.stack_group_points, (features, point_counts, indices, row_counts), peers
    )


def drop_out_v3(row: dict[str, Any]) -> Workload:
    x, p = case.normal(1, row["x"], row.get("dtype", "float32")), row["p"]

    def ours(x: jax.Array, seed: jax.Array, lowering: str) -> jax.Array:
        return jax_cann.drop_out_v3(x, p, seed, lowering=lowering)[0]

    def bernoulli(generator: str, x: jax.Array, seed: jax.Array) -> jax.Array:
        kept = jax.random.bernoulli(jax.random.key(seed, impl=generator), 1 - p, x.shape)
        return jnp.where(kept, x / (1 - p), 0)

    def rate_and_scale(contender: Contender) -> Contender:
        """Each peer draws another mask, so it is held to the rate and the scale instead."""

        def check() -> None:
            y, given = case.to_numpy(contender.run()[0]), case.to_numpy(x)
            kept = y != 0
            # A denormal float16 has fewer digits, and is held to its last one.
            tolerances = case.tolerance_for(x.dtype), float(jnp.finfo(x.dtype).smallest_subnormal)
            is_scaled = np.allclose(y[kept] * (1 - p), given[kept], *tolerances)
            if not is_scaled or abs(kept.mean() - (1 - p)) > 3 / np.sqrt(x.size):
                raise ValueError(f"{row['name']}: a peer does not drop at the rate {p}")

        return dataclasses.replace(contender, check_itself=check)

    arguments = x, np.array(7, np.int32)

    def peers(dy: np.ndarray | None, _: np.ndarray) -> dict[str, Contender]:
        found = {
            name: case.in_jax(functools.partial(bernoulli, generator), arguments, dy)
            for name, generator in (("threefry", "threefry2x32"), ("rbg", "rbg"))
        }
        if torch := peer("torch"):
            found["pytorch"] = case.in_pytorch(
                lambda x: torch.nn.functional.dropout(x, p), (x,), dy
            )
        return {name: rate_and_scale(contender) for name, contender in found.items()}

    return Workload(ours, arguments, peers)


def extract_glimpse_v2(row: dict[str, Any]) -> Workload:
    images, size = case.normal(1, row["x"], row.get("dtype", "float32")), row["size"]
    # Every window is inside, because dynamic_slice cannot fill.
    room = np.subtract(images.shape[1:3], size) + 1
    corners = np.random.default_rng(0).integers(0, room, (len(images), 2)).astype(np.int32)

    def ours(images: jax.Array, corners: jax.Array, lowering: str) -> jax.Array:
        return jax_cann.extract_glimpse_v2(
            images, size, corners, False, False, noise="zero", lowering=lowering
        )

    def window(image: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(image, (corner[0], corner[1], 0), (*size, image.shape[-1]))

    return Workload(
        ours,
        (images, corners),
        lambda dy, images: {"dynamic_slice": case.in_jax(jax.vmap(window), (images, corners), dy)},
    )


def ger(row: dict[str, Any]) -> Workload:
    vectors = [
        case.normal(i, [row[size]], row.get("dtype", "float32")) for i, size in enumerate("mn")
    ]

    def peers(dy: np.ndarray | None, *vectors: np.ndarray) -> dict[str, Contender]:
        found = {"jnp.outer": case.in_jax(jnp.outer, vectors, dy, 2)}
        # On a small product, the comparison would be of JAX's dispatch with PyTorch's.
        if (torch := peer("torch")) and row["m"] * row["n"] >= 2**20:
            found["pytorch"] = case.in_pytorch(torch.outer, vectors, dy, 2)
        return found

    return Workload(jax_cann.ger, vectors, peers, moving=2)
