"""Positions in pixels, x first, and images with holes."""

import numpy as np

from tests.support import uniform


def flow(sizes, step=1 / 64):
    """Positions that wander up to two pixels from their own, in whole steps."""
    own = np.moveaxis(np.indices(sizes)[::-1], 0, -1)
    waves = np.sin(own.sum(-1, keepdims=True) / (15 + 4 * np.arange(len(sizes))))
    return (own + step * np.round(2 * waves / step))[None]


def scattered(count, points, sizes):
    """On quarters of a pixel, up to three pixels outside."""
    half = (np.array(sizes[::-1]) - 1) / 2
    pixels = uniform(1, (count, *points, len(sizes))) * (half + 3) + half
    return (np.round(4 * pixels) / 4).astype(np.float32)


def lattices(count, points, sizes, pace):
    """Each is centred anywhere in the image, or a little outside. Positions are on eighths."""
    steps = np.moveaxis(np.indices(points)[::-1], 0, -1) - np.array(points[::-1]) / 2
    centres = (uniform(1, (count, 1, 1, 2), 1.2) + 1) * sizes[::-1] / 2
    return np.round(8 * (centres + pace * steps)).astype(np.float32) / 8


def turned(points, height, width, pace, degrees):
    """Straight lines about the image's centre, `pace` pixels from point to point, on eighths."""
    steps = np.moveaxis(np.indices(points)[::-1], 0, -1) - np.array(points[::-1]) / 2
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    pixels = pace * steps @ [[cos, sin], [-sin, cos]] + [width / 2, height / 2]
    return np.round(8 * np.stack([pixels, pixels - 0.25])).astype(np.float32) / 8


def with_holes(x):
    """The first image gets NaN on about one element in fifty, and in its corners."""
    x = x.copy()
    x[0][np.random.default_rng(2).random(x.shape[1:]) < 0.02] = np.nan
    x[0].flat[0] = x[0].flat[-1] = np.nan
    return x


def laid_out(array, channel_last):
    return np.moveaxis(array, 1, -1) if channel_last else array
