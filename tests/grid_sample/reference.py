"""grid_sample and its gradients in NumPy and float64, for a grid in pixels and channels first.

It shares nothing with either lowering. test_reference.py holds it to PyTorch.
"""

import itertools

import numpy as np

_A = -0.75


def _mirrored(at, size):
    """Between the outer sides of the edge pixels, and whether it then runs backwards."""
    turn = (np.fmod(at, 2 * size) + 0.5) % (2 * size)
    return np.minimum(turn, 2 * size - turn) - 0.5, turn > size


def _position(pixel, size, interpolation, padding):
    """And its derivative."""
    finite = np.isfinite(pixel)
    if padding == "zeros":
        return np.where(abs(pixel) < 1e9, pixel, -9), np.ones_like(pixel)
    stray = np.where(pixel > 0, size - 1, 0) * (padding == "border")
    pixel, rate = np.where(finite, pixel, 0), finite * 1.0
    if padding == "wrap":
        return np.where(abs(pixel) < 1e9, pixel, np.fmod(pixel, size)), rate
    if padding == "reflection":
        pixel, backwards = _mirrored(pixel, size)
        rate = np.where(backwards, -rate, rate)
    low, high = (-4, size + 2) if interpolation == "bicubic" else (0, size - 1)
    rate = rate * ((pixel > low) & (pixel < high))
    return np.where(finite, pixel.clip(low, high), stray), rate


def _cubic(distance):
    d = abs(distance)
    near = ((_A + 2) * d - (_A + 3)) * d * d + 1, (3 * (_A + 2) * d - 2 * (_A + 3)) * d
    far = _A * (((d - 5) * d + 8) * d - 4), _A * ((3 * d - 10) * d + 8)
    weight, slope = np.where(d <= 1, near, far)
    return weight, np.sign(distance) * slope


def _taps(at, size, interpolation, padding):
    """Along one axis: each tap's index, which may be outside, its weight and its slope."""
    whole, one = np.floor(at), np.ones_like(at)
    if interpolation == "nearest":
        taps = [(np.round(at), one, 0 * one)]
    elif interpolation == "bilinear":
        taps = [(whole, 1 - (at - whole), -one), (whole + 1, at - whole, one)]
    else:
        taps = [(whole + step, *_cubic(at - whole - step)) for step in (-1, 0, 1, 2)]
    for index, weight, slope in taps:
        if padding == "wrap":
            index = index % size
        elif interpolation == "bicubic" and padding != "zeros":
            index = _mirrored(index, size)[0] if padding == "reflection" else index
            index = index.clip(0, size - 1)
        yield index.astype(int), weight, slope


def sample(dy, x, pixels, interpolation, padding):
    """y, and the gradients in x and in the pixels."""
    (count, channels, *sizes), axes = x.shape, x.ndim - 2
    rows, upstream = (np.moveaxis(a, 1, -1).reshape(-1, channels).astype(float) for a in (x, dy))
    coordinates = pixels.reshape(-1, axes).astype(float).T[::-1]
    modes = interpolation, padding
    located = [_position(*pair, *modes) for pair in zip(coordinates, sizes, strict=True)]
    by_axis = [list(_taps(at, n, *modes)) for (at, _), n in zip(located, sizes, strict=True)]
    image = np.repeat(np.arange(count), len(upstream) // count)

    y, dx, slopes = np.zeros_like(upstream), np.zeros_like(rows), np.zeros_like(coordinates)
    for taps in itertools.product(*by_axis):
        indices, weights, own_slopes = map(np.array, zip(*taps, strict=True))
        inside = ((indices >= 0) & (sizes > indices.T).T).all(0)
        places = np.ravel_multi_index((image[inside], *indices[:, inside]), (count, *sizes))
        weights, values = weights[:, inside], rows[places]
        y[inside] += weights.prod(0)[:, None] * values
        terms = weights.prod(0)[:, None] * upstream[inside]
        elements = places[:, None] * channels + np.arange(channels)
        dx += np.bincount(elements.ravel(), terms.ravel(), dx.size).reshape(dx.shape)
        dots = (values * upstream[inside]).sum(1)
        for axis in range(axes if interpolation != "nearest" else 0):
            others = np.delete(weights, axis, 0).prod(0)
            slopes[axis, inside] += dots * others * own_slopes[axis, inside]

    rates = np.array([rate for _, rate in located])
    gradient = np.where(rates == 0, 0, slopes * rates)[::-1].T.reshape(pixels.shape)
    y, dx = y.reshape(*pixels.shape[:-1], channels), dx.reshape(count, *sizes, channels)
    return np.moveaxis(y, -1, 1), np.moveaxis(dx, -1, 1), gradient
