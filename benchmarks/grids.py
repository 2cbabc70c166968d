"""The kinds of grid that workloads.json names. Each is built in pixels, x first."""

from collections.abc import Callable, Sequence

import numpy as np

Builder = Callable[[np.random.Generator, int, np.ndarray, Sequence[int]], np.ndarray]


def _steps(out: Sequence[int]) -> np.ndarray:
    return np.moveaxis(np.indices(out)[::-1], 0, -1).astype(np.float64)


def _identity(sizes: np.ndarray, out: Sequence[int]) -> np.ndarray:
    return (_steps(out) + 0.5) * sizes / np.array(out[::-1]) - 0.5


def _smooth(
    rng: np.random.Generator, batch: int, sizes: np.ndarray, out: Sequence[int]
) -> np.ndarray:
    """Each coordinate is shifted by a wave of 3 pixels, 100 to 300 pixels long on each axis.

    Points stay on an axis of one pixel.
    """
    identity, axes = _identity(sizes, out), len(out)
    frequencies = 2 * np.pi / rng.uniform(100, 300, (batch, axes, axes))
    phases = rng.uniform(0, 2 * np.pi, (batch, axes))
    heights = np.where(sizes > 1, 3, 0)
    return np.stack(
        [
            identity + heights * np.sin(identity @ f + p)
            for f, p in zip(frequencies, phases, strict=True)
        ]
    )


def _window(
    rng: np.random.Generator, batch: int, sizes: np.ndarray, out: Sequence[int]
) -> np.ndarray:
    centres = rng.uniform(0, sizes - 1, (batch, *[1] * len(out), len(out)))
    return centres + _steps(out) - (np.array(out[::-1]) - 1) / 2


def _transposed_window(
    rng: np.random.Generator, batch: int, sizes: np.ndarray, out: Sequence[int]
) -> np.ndarray:
    return _window(rng, batch, sizes, out[::-1]).swapaxes(1, 2)


def _resize(
    rng: np.random.Generator, batch: int, sizes: np.ndarray, out: Sequence[int]
) -> np.ndarray:
    return np.stack([_identity(sizes, out)] * batch)


def _crop(
    rng: np.random.Generator, batch: int, sizes: np.ndarray, out: Sequence[int]
) -> np.ndarray:
    shape = (batch, *[1] * len(out), len(out))
    shares = rng.uniform(0.3, 1, shape)
    return _identity(sizes, out) * shares + rng.uniform(0, 1, shape) * (1 - shares) * sizes


def _local(
    rng: np.random.Generator, batch: int, sizes: np.ndarray, out: Sequence[int]
) -> np.ndarray:
    raster = np.linspace(0, sizes.prod() - 1, out[0]).astype(np.int64)
    centres = np.stack(np.unravel_index(raster, sizes[::-1])[::-1], -1)
    return centres[:, None] + rng.uniform(-4, 4, (batch, *out, len(out)))


def _random(
    rng: np.random.Generator, batch: int, sizes: np.ndarray, out: Sequence[int]
) -> np.ndarray:
    return ((rng.uniform(-1.05, 1.05, (batch, *out, len(out))) + 1) * sizes - 1) / 2


def _turned(degrees: float, zoom: float) -> Builder:
    def build(
        rng: np.random.Generator, batch: int, sizes: np.ndarray, out: Sequence[int]
    ) -> np.ndarray:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        centre = (sizes - 1) / 2
        return (_smooth(rng, batch, sizes, out) - centre) @ [
            [cos, sin],
            [-sin, cos],
        ] / zoom + centre

    return build


_BUILDERS: dict[str, Builder] = {
    "smooth": _smooth,
    "window": _window,
    "transposed window": _transposed_window,
    "resize": _resize,
    "crop": _crop,
    "local": _local,
    "random": _random,
    "rotated": _turned(60, 1),
    "zoomed": _turned(0, 2.5),
    "tilted": _turned(10, 1),
    "upright": _turned(90, 1),
    "mirrored": _turned(180, 1),
}


def make(
    kind: str, batch: int, image: Sequence[int], out: Sequence[int], align_corners: bool
) -> np.ndarray:
    sizes = np.array(image[::-1])
    pixels = _BUILDERS[kind](np.random.default_rng(0), batch, sizes, out)
    grid = 2 * pixels / (sizes - 1) - 1 if align_corners else (2 * pixels + 1) / sizes - 1
    return grid.astype(np.float32)
