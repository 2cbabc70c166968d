"""Which lowering a call gets, read from the lowered module."""

import functools
import subprocess
import sys

import jax
import numpy as np
import pytest

import jax_cann
from jax_cann._core import library, select
from tests.support import custom_calls, normal, uniform

X, GRID = normal(0, (2, 3, 4, 5)), uniform(1, (2, 6, 7, 2))
FORWARD = ["grid_sample_v1"]


def sampler(**options):
    return functools.partial(jax_cann.grid_sample, **options)


@pytest.mark.parametrize(
    ("lowering", "environment", "expected"),
    [
        (None, "", FORWARD),
        ("auto", "", FORWARD),
        ("native", "", FORWARD),
        ("jax", "", []),
        (None, " JAX ", []),
        (None, "native", FORWARD),
        ("native", "jax", FORWARD),
        ("auto", "jax", FORWARD),
    ],
)
def test_the_argument_beats_the_environment(monkeypatch, lowering, environment, expected):
    monkeypatch.setenv("JAX_CANN_LOWERING", environment)
    assert custom_calls(sampler(lowering=lowering), X, GRID) == expected


def test_a_mistyped_variable_is_named(monkeypatch):
    monkeypatch.setenv("JAX_CANN_LOWERING", "nativ")
    with pytest.raises(ValueError, match=r"JAX_CANN_LOWERING must be.*did you mean 'native'"):
        jax_cann.grid_sample(X, GRID)


@pytest.mark.parametrize(
    ("argnums", "mode", "expected"),
    [
        (0, "bilinear", ["grid_sample_grad_x_v1"]),
        (1, "bilinear", ["grid_sample_grad_grid_v1"]),
        ((0, 1), "bicubic", ["grid_sample_grad_grid_v1", "grid_sample_grad_x_v1"]),
        ((0, 1), "nearest", ["grid_sample_grad_x_v1"]),
    ],
)
def test_only_the_gradients_asked_for_are_computed(argnums, mode, expected):
    sample = sampler(interpolation_mode=mode, lowering="native")
    assert custom_calls(jax.grad(lambda *a: sample(*a).sum(), argnums), X, GRID) == expected


def test_float64_is_pure_jax_or_refused():
    x = X.astype(np.float64)
    with jax.enable_x64():
        assert custom_calls(sampler(), x, GRID) == []
        with pytest.raises(TypeError, match="no native kernel for float64"):
            jax_cann.grid_sample(x, GRID, lowering="native")


def test_without_the_extension_auto_warns_once_and_native_raises(monkeypatch):
    select._warn_once_of_missing_extension.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(library, "extension", None)
        patch.setattr(library, "why_unavailable", "it was not built")
        with pytest.warns(RuntimeWarning, match="because it was not built") as caught:
            calls = [custom_calls(lambda *a: jax_cann.grid_sample(*a), X, GRID) for _ in range(2)]
        with pytest.raises(RuntimeError, match="unavailable: it was not built"):
            jax_cann.grid_sample(X, GRID, lowering="native")
    assert calls == [[], []]
    assert [warning.filename for warning in caught] == [__file__]


def test_an_extension_newer_than_jaxlib_is_not_registered(monkeypatch):
    monkeypatch.setattr(library.extension, "jaxlib_version", "99.0.0")
    monkeypatch.delattr(jax.ffi, "register_ffi_target")
    extension, reason = library._load()
    assert extension is None
    assert "built for jaxlib 99.0.0" in reason


def test_an_untested_jaxlib_tries_the_extension_in_another_process(monkeypatch):
    monkeypatch.setattr(library, "_NEWEST_TESTED_JAXLIB", (0, 1))
    assert library._load() == (library.extension, None)
    # XLA refuses this as it would an old handler: only as its backend starts.
    refused = library._TRIAL.replace('platform="cpu"', 'platform="cpu", api_version=77')
    monkeypatch.setattr(library, "_TRIAL", refused)
    monkeypatch.delattr(jax.ffi, "register_ffi_target")
    extension, reason = library._load()
    assert extension is None
    assert "refuses the extension" in reason


def test_a_backend_that_has_started_may_refuse_the_extension(monkeypatch):
    jax.devices()
    refused = functools.partial(jax.ffi.register_ffi_target, api_version=77)
    monkeypatch.setattr(jax.ffi, "register_ffi_target", refused)
    assert "refuses the extension" in library._load()[1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Scalar", "scalar"), ("sse9", "JAX_CANN_ISA on this CPU must be one of")],
)
def test_forcing_an_instruction_set(monkeypatch, name, expected):
    monkeypatch.setenv("JAX_CANN_ISA", name)
    code = (
        "import jax_cann; jax_cann.ger([1.0], [1.0]);"
        "print(jax_cann._core.library.extension.active_instruction_set())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert expected in (done.stdout if name == "Scalar" else done.stderr)
