"""Native calls in pixels, and the ways to run one."""

import contextlib
import functools

import jax
import jax.numpy as jnp

import jax_cann
from benchmarks.paths import paths_in, verbose
from jax_cann._core import library
from tests.grid_sample.inputs import laid_out
from tests.support import with_gradients

PATHS = library.extension.path_names()
# Paths that the key builds on, or that make room for it.
_HELPERS = {"pipeline": ["boxes", "quads"], "windows": ["quads"], "boxes": ["quads"]}


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6))
def _sample(dy, x, pixels, interpolation, padding, layouts, in_axes):
    call = functools.partial(
        jax_cann.grid_sample,
        interpolation_mode=interpolation,
        padding_mode=padding,
        channel_last=layouts[0],
        output_channel_last=layouts[1],
        normalized=False,
        lowering="native",
    )
    return with_gradients(jax.vmap(call, in_axes) if in_axes else call, dy, x, pixels)


def native(dy, x, pixels, interpolation, padding, layouts=(False, False)):
    """A function that gives y and both gradients. These and the arguments have channels first."""
    x_last, y_last = layouts
    arrays = jax.device_put((laid_out(dy, y_last), laid_out(x, x_last), pixels))

    def run():
        y, dx, slopes = jax.device_get(_sample(*arrays, interpolation, padding, layouts, None))
        return channels_first(y, y_last), channels_first(dx, x_last), slopes

    return run


def mapped(dy, x, pixels, in_axes):
    arrays = tuple(map(jnp.asarray, (dy, x, pixels)))
    return lambda: _sample(*arrays, "bilinear", "zeros", (False, False), in_axes)


def channels_first(array, channel_last):
    return array.transpose(0, -1, *range(1, array.ndim - 1)) if channel_last else array


@contextlib.contextmanager
def overriding(disabled=(), forced=()):
    library.extension.override_paths(list(disabled), list(forced))
    try:
        yield
    finally:
        library.extension.override_paths([], [])


def traced(run):
    """Its result, and each kernel's paths."""
    result, lines = verbose(run)
    return result, paths_in(lines)


def every_way(run):
    """Yields a label, the result and each kernel's paths, once for each different way that the call
    takes: by default, with no path, and with each path forced beside the defaults and alone."""
    extension = library.extension
    active = extension.active_instruction_set()
    overrides = [([], []), (PATHS, [])]
    for path in PATHS:
        kept = [path, *_HELPERS.get(path, [])]
        overrides += [([], [path]), ([other for other in PATHS if other not in kept], kept)]
    try:
        for name in extension.supported_instruction_sets():
            extension.use_instruction_set(name)
            seen = []
            for disabled, forced in overrides:
                with overriding(disabled, forced):
                    result, taken = traced(run)
                    if taken not in seen:
                        seen.append(taken)
                        yield f"{name} {taken}", result, taken
    finally:
        extension.use_instruction_set(active)
