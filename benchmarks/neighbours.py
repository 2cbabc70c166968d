"""The workloads and peers of the searches among points."""

from typing import Any

import jax
import numpy as np

import jax_cann
from benchmarks.case import Contender, Workload, on_gpu, peer


def _clouds(row: dict[str, Any]) -> np.ndarray:
    """(batch, n, 3) in a unit cube: anywhere in it, or on a wavy surface in scan order."""
    points = np.random.default_rng(0).random((row["batch"], row["n"], 3), np.float32)
    if row["cloud"] == "scan":
        points[..., 1], points[..., 0] = np.divmod(np.linspace(0, 100, row["n"]), 1)
        points[..., 1] /= 100
        points[..., 2] = 0.5 + 0.2 * np.sin(9 * points[..., :2].sum(-1)) + 0.01 * points[..., 2]
    return points


def stack_ball_query(row: dict[str, Any]) -> Workload:
    clouds, radius, nsample = _clouds(row), row["radius"], row["nsample"]
    centres = clouds[:, np.random.default_rng(1).permutation(row["n"])[: row["m"]]]
    counts, centre_counts = (np.full(row["batch"], row[size], np.int32) for size in "nm")

    def ours(*arrays: jax.Array, lowering: str) -> jax.Array:
        xyz, counts, centres, centre_counts = arrays
        return jax_cann.stack_ball_query(
            xyz, counts, centres, centre_counts, radius, nsample, lowering=lowering
        )

    def build_and_query() -> list[Any]:
        tree = peer("scipy.spatial").cKDTree
        return [
            tree(cloud).query_ball_point(own, radius, workers=-1, return_sorted=False)
            for cloud, own in zip(clouds, centres, strict=True)
        ]

    def comparable() -> list[np.ndarray]:
        balls = [sorted(ball) or [-1] for cloud in build_and_query() for ball in cloud]
        return [np.array([(ball + ball[:1] * nsample)[:nsample] for ball in balls])]

    arguments = clouds.reshape(-1, 3), counts, centres.reshape(-1, 3), centre_counts
    return Workload(
        ours,
        arguments,
        lambda _: {} if on_gpu() else {"cKDTree": Contender(build_and_query, comparable)},
        moving=0,
    )


def stack_furthest_point_sample(row: dict[str, Any]) -> Workload:
    clouds, npoint = _clouds(row), row["npoint"]
    x, y, z = np.ascontiguousarray(np.moveaxis(clouds, -1, 0))

    def ours(xyz: jax.Array, counts: jax.Array, lowering: str) -> jax.Array:
        return jax_cann.stack_furthest_point_sample(xyz, counts, npoint, lowering=lowering)

    def in_numpy() -> list[np.ndarray]:
        gaps, picks = np.full_like(x, np.inf), []
        for _ in range(npoint):
            picks.append(gaps.argmax(1, keepdims=True))
            dx, dy, dz = (axis - np.take_along_axis(axis, picks[-1], 1) for axis in (x, y, z))
            np.minimum(gaps, (dx * dx + dy * dy) + dz * dz, out=gaps)
        return [np.hstack(picks)]

    arguments = clouds.reshape(-1, 3), np.full(row["batch"], row["n"], np.int32)
    return Workload(
        ours, arguments, lambda _: {} if on_gpu() else {"numpy": Contender(in_numpy)}, moving=0
    )


def stack_knn(row: dict[str, Any]) -> Workload:
    rng, batch, k = np.random.default_rng(0), row["batch"], row["k"]
    sizes = row["points"], row["centers"]
    clouds, centres = (rng.random((batch, size, 3), np.float32) for size in sizes)
    if row.get("cloud") == "lidar":
        # Flat, crowded near the sensor, and with returns from thousands of times as far.
        clouds, centres = (
            (points - 0.5) / points[..., 2:] ** 2 * np.array([1, 1, 0.01], np.float32)
            for points in (clouds, centres)
        )
    counts, centre_counts = (np.full(batch, size, np.int32) for size in sizes)

    def ours(*arrays: jax.Array, lowering: str) -> jax.Array:
        """The kernel writes the indices too, but only distances are free of ties."""
        xyz, counts, centres, centre_counts = arrays
        return jax_cann.stack_knn(xyz, counts, centres, centre_counts, k, lowering=lowering)[0]

    def build_and_query() -> list[np.ndarray]:
        tree, pairs = peer("scipy.spatial").cKDTree, zip(clouds, centres, strict=True)
        return [tree(cloud).query(own, k, workers=-1)[0] for cloud, own in pairs]

    theirs = Contender(build_and_query, lambda: [np.reshape(build_and_query(), (-1, k))])
    arguments = clouds.reshape(-1, 3), counts, centres.reshape(-1, 3), centre_counts
    return Workload(ours, arguments, lambda _: {} if on_gpu() else {"cKDTree": theirs}, moving=0)
