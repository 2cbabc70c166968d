"""The contenders of a grid_sample row."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_cann
from benchmarks import case, grids
from benchmarks.case import Contender, Workload, peer

# remap takes only sides below this.
_REMAP_SIDES = 2**15 - 1


@dataclasses.dataclass(frozen=True)
class _Modes:
    interpolation_mode: str
    padding_mode: str
    align_corners: bool
    channel_last: bool

    def to_pixels(self, grid: Any, sizes: Sequence[int]) -> list[Any]:
        """One array for each axis, x first."""
        shift = 0 if self.align_corners else 0.5
        return [
            (grid[..., axis] + 1) * ((size - self.align_corners) / 2) - shift
            for axis, size in enumerate(sizes[::-1])
        ]


def _pytorch(modes: _Modes, x: Any, grid: Any) -> Any:
    # Channels-last tensors are views, so PyTorch pays for no copy on the way in or out.
    y = peer("torch").nn.functional.grid_sample(
        x.movedim(-1, 1) if modes.channel_last else x,
        grid,
        modes.interpolation_mode,
        modes.padding_mode,
        modes.align_corners,
    )
    return y.movedim(1, -1) if modes.channel_last else y


def _map_coordinates(modes: _Modes, x: jax.Array, grid: jax.Array, **ours: Any) -> jax.Array:
    """JAX's own, or with a `lowering` ours."""

    def of_plane(plane: jax.Array, points: jax.Array) -> jax.Array:
        return (jax_cann if ours else jax.scipy.ndimage).map_coordinates(
            plane,
            modes.to_pixels(points.astype(jnp.float32), plane.shape)[::-1],
            order=int(modes.interpolation_mode == "bilinear"),
            mode={"zeros": "constant", "border": "nearest"}[modes.padding_mode],
            **ours,
        )

    channel = -1 if modes.channel_last else 0
    return jax.vmap(jax.vmap(of_plane, (channel, None), channel))(x, grid)


def _onnxruntime(modes: _Modes, x: np.ndarray, grid: np.ndarray) -> Contender:
    make = peer("onnx").helper
    spatial = list(range(1, x.ndim - 1))
    names = ["planes", "grid"], ["sampled"]
    nodes = [
        make.make_node(
            "GridSample",
            *(names if modes.channel_last else (["x", "grid"], ["y"])),
            mode=modes.interpolation_mode.removeprefix("bi"),
            padding_mode=modes.padding_mode,
            align_corners=int(modes.align_corners),
        )
    ]
    if modes.channel_last:
        nodes.insert(
            0, make.make_node("Transpose", ["x"], ["planes"], perm=[0, x.ndim - 1, *spatial])
        )
        nodes.append(
            make.make_node("Transpose", ["sampled"], ["y"], perm=[0, *range(2, x.ndim), 1])
        )
    return case.in_onnxruntime(nodes, x=x, grid=grid)


def _opencv(modes: _Modes, x: np.ndarray, grid: np.ndarray) -> Contender | None:
    """On OpenCV's own terms: channels last, with the maps already in pixels. None if it cannot."""
    cv2 = peer("cv2")
    images = x if modes.channel_last else np.moveaxis(x, 1, -1)
    # With other channel counts OpenCV rounds positions to 1/32 pixel, and so disagrees.
    if x.ndim != 4 or images.shape[-1] not in (1, 3, 4):
        return None
    points = math.prod(grid.shape[1:-1])
    width = grid.shape[2] if max(grid.shape[1:3]) < _REMAP_SIDES else math.gcd(points, 1024)
    if max(*images.shape[1:3], points // width) >= _REMAP_SIDES:
        return None
    images = np.ascontiguousarray(images)
    maps = [m.reshape(len(x), -1, width) for m in modes.to_pixels(grid, images.shape[1:3])]
    interpolation = {
        "nearest": cv2.INTER_NEAREST,
        "bilinear": cv2.INTER_LINEAR,
        "bicubic": cv2.INTER_CUBIC,
    }
    reflection = cv2.BORDER_REFLECT_101 if modes.align_corners else cv2.BORDER_REFLECT
    border = {
        "zeros": cv2.BORDER_CONSTANT,
        "border": cv2.BORDER_REPLICATE,
        "reflection": reflection,
    }
    remap = functools.partial(
        cv2.remap,
        interpolation=interpolation[modes.interpolation_mode],
        borderMode=border[modes.padding_mode],
    )

    def run() -> list[np.ndarray]:
        return list(map(remap, images, *maps))

    def comparable() -> list[np.ndarray]:
        y = np.stack(run()).reshape(*grid.shape[:-1], -1)
        return [y if modes.channel_last else np.moveaxis(y, -1, 1)]

    return Contender(run, comparable)


def _peers(modes: _Modes, dy: Any, x: np.ndarray, grid: np.ndarray) -> dict[str, Contender]:
    peers = {}
    if peer("torch"):
        function = functools.partial(_pytorch, modes)
        peers["pytorch"] = case.in_pytorch(function, (x, grid), dy, 2)
    if modes.interpolation_mode != "bicubic" and modes.padding_mode != "reflection":
        function = functools.partial(_map_coordinates, modes)
        peers["map_coordinates"] = case.in_jax(function, (x, grid), dy, 2)
    if dy is None and x.dtype == np.float32 and not case.on_gpu():
        if case.has_onnxruntime():
            peers["onnxruntime"] = _onnxruntime(modes, x, grid)
        if peer("cv2") and (opencv := _opencv(modes, x, grid)):
            peers["opencv"] = opencv
    return peers


def _modes_of(row: dict[str, Any]) -> _Modes:
    return _Modes(
        row.get("interpolation_mode", "bilinear"),
        row.get("padding_mode", "zeros"),
        row.get("align_corners", False),
        row.get("nhwc", False),
    )


def workload(row: dict[str, Any]) -> Workload:
    modes = _modes_of(row)
    dtype = jnp.dtype(row.get("dtype", "float32"))
    batch, channels, *image = row["x"]
    x = case.normal(1, (batch, *image, channels) if modes.channel_last else row["x"], dtype)
    grid = grids.make(row["grid"], batch, image, row["out"], modes.align_corners).astype(dtype)
    sample = functools.partial(jax_cann.grid_sample, **dataclasses.asdict(modes))
    return Workload(sample, (x, grid), functools.partial(_peers, modes), moving=2)


def photograph(row: dict[str, Any]) -> Workload:
    modes, (batch, channels, *image) = _modes_of(row | {"nhwc": True}), row["x"]
    x = np.random.default_rng(1).integers(0, 256, (batch, *image, channels), np.uint8)
    grid = grids.make(row["grid"], batch, image, row["out"], modes.align_corners)
    opencv = peer("cv2") and not case.on_gpu() and _opencv(modes, x, grid)
    sample = functools.partial(jax_cann.grid_sample, **dataclasses.asdict(modes))
    # One grey level, of a typical 100.
    return Workload(
        sample, (x, grid), lambda _: {"opencv": opencv} if opencv else {}, moving=0, tolerance=0.01
    )


def suits_drop_in(row: dict[str, Any]) -> bool:
    modes = _modes_of(row)
    return modes.interpolation_mode == "bilinear" and modes.padding_mode != "reflection"


def drop_in(row: dict[str, Any]) -> Workload:
    """The same program with our `map_coordinates` and with JAX's."""
    function = functools.partial(_map_coordinates, _modes_of(row))

    def peers(dy: Any, *arguments: np.ndarray) -> dict[str, Contender]:
        return {"map_coordinates": case.in_jax(function, arguments, dy, 2)}

    return Workload(function, workload(row).arguments, peers, moving=2)
