"""Warp one view of a real stereo pair onto the other."""

import argparse
import functools
import importlib.util
import statistics
import timeit
import warnings
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_cann
from jax_cann._base.table import format_table
from jax_cann._core import library


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("demo.png"),
        metavar="FILE",
        help="where to save the picture (default: demo.png)",
    )


def _grid(disparity: np.ndarray) -> np.ndarray:
    """Where each pixel of the left view lies in the right one. Holes stay non-finite."""
    height, width = disparity.shape
    rows, columns = np.indices(disparity.shape, np.float32)
    x, y = (2 * (columns - disparity) + 1) / width - 1, (2 * rows + 1) / height - 1
    return np.stack([x, y], -1)


def _warp(image: jax.Array, grid: jax.Array, lowering: str | None = None) -> jax.Array:
    return jax_cann.grid_sample(image[None], grid[None], channel_last=True, lowering=lowering)[0]


def _error(left: np.ndarray, other: Any) -> np.ndarray:
    return np.abs(left.astype(np.float32) - np.asarray(other)).mean(-1)


def _milliseconds(lowering: str, image: jax.Array, grid: jax.Array) -> float:
    warp = jax.jit(functools.partial(_warp, lowering=lowering))
    times = timeit.repeat(lambda: warp(image, grid).block_until_ready(), number=1, repeat=31)
    return 1e3 * statistics.median(times)


def _on_each_chip(left: np.ndarray, matched: np.ndarray, image: jax.Array, grid: jax.Array) -> str:
    rows = []
    for record in jax_cann.explain(_warp, image, grid, precision_mode="force_fp16"):
        with (
            warnings.catch_warnings(),
            jax_cann.use_target(record.target, precision_mode="force_fp16"),
        ):
            warnings.simplefilter("ignore", jax_cann.TargetFallbackWarning)
            error = _error(left, jax.jit(_warp)(image, grid))[matched].mean()
        rows.append([record.target, record.route, record.compute_dtype, f"{error:.3f}"])
    return format_table(["chip", "route", "computes in", "error"], rows)


def _save_picture(path: Path, left: np.ndarray, warped: np.ndarray, error: np.ndarray) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 2.9), layout="constrained")
    panels = {
        "left view": left,
        "right view, warped onto it": warped,
        "error in grey levels (grey: no match)": error,
    }
    colours = colormaps["magma"].with_extremes(bad="0.6")
    for axes, (title, picture) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        drawn = axes.imshow(picture, cmap=colours, vmin=0, vmax=64)
        axes.set_title(title)
        axes.set_axis_off()
    figure.colorbar(drawn, shrink=0.9)
    figure.savefig(path, dpi=100)


def run(options: argparse.Namespace) -> None:
    if not all(map(importlib.util.find_spec, ("skimage", "matplotlib"))):
        options.fail(
            "the demo needs scikit-image and matplotlib: pip install '.[demo]' in the checkout"
        )
    import skimage.data

    left, right, disparity = skimage.data.stereo_motorcycle()
    grid = _grid(disparity)
    matched = np.abs(grid[..., 0]) <= 1 - 1 / disparity.shape[1]
    on_device = jnp.asarray(right), jnp.asarray(grid)
    warped = np.asarray(jax.jit(_warp)(*on_device))
    error = _error(left, warped)

    holes = np.mean(~np.isfinite(disparity))
    print(f"Middlebury's motorcycle pair, {left.shape[1]} x {left.shape[0]} pixels of uint8.")
    print(f"{holes:.1%} of the disparity is not finite, and goes into grid_sample as it is.\n")
    print("Photometric error (mean, in grey levels, over pixels that both views show)")
    print(f"  before  {_error(left, right)[matched].mean():6.3f}")
    print(f"  after   {error[matched].mean():6.3f}\n")
    print("Time of one jitted warp")
    print(f"  jax     {_milliseconds('jax', *on_device):6.2f} ms")
    if library.extension:
        on_cpu = jax.device_put(on_device, jax.local_devices(backend="cpu")[0])
        how = f"{library.extension.active_instruction_set()}, {library.thread_count()} threads"
        print(f"  native  {_milliseconds('native', *on_cpu):6.2f} ms ({how})\n")
    else:
        print("  native  not available: `jax-cann info` says why\n")
    # Matplotlib would add the suffix without a word.
    output = options.output if options.output.suffix else Path(f"{options.output}.png")
    try:
        _save_picture(output, left, warped, np.where(matched, error, np.nan))
    except (OSError, ValueError) as problem:
        options.fail(f"cannot save {output}: {problem}")
    print(f"Saved {output}\n")
    print("The same warp under force_fp16, the default of Huawei's converter. Simulated here")
    print("from profiles of CANN's sources, and not run on a chip:\n")
    print(_on_each_chip(left, matched, *on_device))
