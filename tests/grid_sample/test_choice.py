"""Which paths a call takes by default, and the two variables that show and change that."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from benchmarks import grids
from jax_cann._core import library
from tests.grid_sample import calls
from tests.grid_sample.inputs import flow, scattered


@pytest.fixture
def eight_lanes():
    if "avx2" not in library.extension.supported_instruction_sets():
        pytest.skip("thresholds depend on the width of a vector")
    library.extension.use_instruction_set("avx2")


def taken_by(shape, pixels, interpolation="bilinear", layouts=(False, False)):
    x, dy = np.ones(shape, np.float32), np.ones((*shape[:2], *pixels.shape[1:-1]), np.float32)
    return calls.traced(
        calls.native(dy, x, pixels.astype(np.float32), interpolation, "zeros", layouts)
    )[1]


@pytest.mark.parametrize(
    ("shape", "points", "kind", "options", "forward", "grad_x", "grad_grid"),
    [
        ((1, 3, 120, 160), (120, 160), "smooth", {}, "windows", "boxes", "windows"),
        ((60, 1, 46, 62), (9, 9), "window", {}, "lattice", "stacks", "stacks"),
        ((8, 1, 28, 28), (28, 28), "smooth", {}, "cells", "cells", "cells"),
        ((1, 32, 64, 64), (1, 12000), "random", {}, "packed", "general", "packed"),
        ((1, 256, 60, 80), (1, 2048), "random", {}, "channel_blocks", "general", "channel_blocks"),
        ((1, 2, 384, 512), (1, 100), "random", {}, "boxes", "in_place", "boxes"),
        ((1, 3, 512, 512), (512, 512), "upright", {}, "transposed", "boxes", "boxes"),
        ((1, 3, 60, 80), (60, 80), "rotated", {"layouts": (True, True)}, "quads", "boxes", "quads"),
        (
            (1, 1, 64, 64),
            (64, 64),
            "smooth",
            {"interpolation": "nearest"},
            "pipeline",
            "nearest",
            None,
        ),
    ],
)
@pytest.mark.usefixtures("eight_lanes")
def test_the_first_path_of_typical_calls(shape, points, kind, options, forward, grad_x, grad_grid):
    sizes = np.array(shape[:1:-1])
    pixels = ((grids.make(kind, shape[0], shape[2:], points, False) + 1) * sizes - 1) / 2
    first = {kernel: paths[0] for kernel, paths in taken_by(shape, pixels, **options).items()}
    assert [first.get(k) for k in ("forward", "grad_x", "grad_grid")] == [
        forward,
        grad_x,
        grad_grid,
    ]


@pytest.mark.parametrize("count", [3, 7, 9])
def test_a_small_batch_is_not_judged_by_its_first_grid(count):
    shape, sizes = (count, 32, 40, 50), (40, 50)
    jumping, flowing = scattered(count, sizes, sizes), np.repeat(flow(sizes), count, 0)
    jumping[0], flowing[0] = flowing[0].copy(), jumping[0].copy()
    with calls.overriding(["channel_blocks"]):
        assert "packed" in taken_by(shape, jumping)["grad_grid"]
        if count > 3:
            assert "packed" not in taken_by(shape, flowing)["grad_grid"]


def test_switching_off_the_first_path_again_and_again_ends_at_general():
    disabled, pixels = [], flow((60, 80))
    for _ in calls.PATHS:
        with calls.overriding(disabled):
            first = taken_by((1, 3, 60, 80), pixels)["forward"][0]
        assert first not in disabled
        if first == "general":
            break
        disabled.append(first)
    assert (first, "windows" in disabled) == ("general", True)


PROGRAM = """
import numpy as np, jax_cann
x, grid = np.ones((2, 1, 28, 28), "f2"), np.zeros((2, 28, 30, 2), "f4")
jax_cann.grid_sample(x, grid).block_until_ready()
jax_cann.drop_out_v3(np.ones(16, "f4"), 0.5, 1)[0].block_until_ready()
"""


def stderr_under(**variables):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | variables
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stderr


def test_verbose_prints_one_line_for_each_call():
    printed = stderr_under(
        JAX_CANN_VERBOSE="1", JAX_CANN_ISA="scalar", JAX_CANN_DISABLE="Lattice, cells"
    )
    sampling, dropout = (line for line in printed.splitlines() if line.startswith("jax_cann"))
    assert re.fullmatch(
        r"jax_cann_grid_sample_v1 f16\[2,1,28,28\] f32\[2,28,30,2\] -> f16\[2,1,28,30\]"
        r" isa=scalar time=\d+\.\d{3}ms path=boxes also=line_prefetch",
        sampling,
    )
    assert re.fullmatch(
        r"jax_cann_dropout_draw_v1 .* u8\[1,2\] isa=scalar .* path=general", dropout
    )


def test_without_the_variable_nothing_is_printed(capfd):
    calls.native(
        *[np.ones((1, 1, 2, 2), np.float32)] * 2, scattered(1, (2, 2), (2, 2)), "nearest", "zeros"
    )()
    assert "jax_cann" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("JAX_CANN_DISABLE", "cells,latice", "did you mean 'lattice'"),
        ("JAX_CANN_VERBOSE", "loud", "'1'"),
    ],
)
def test_a_mistyped_variable_is_named(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} must be.*{message}"):
        library._obey_environment(library.extension)


def test_all_paths_can_be_switched_off_at_once(monkeypatch):
    monkeypatch.setenv("JAX_CANN_DISABLE", "all")
    library._obey_environment(library.extension)
    assert list(taken_by((1, 3, 60, 80), flow((60, 80))).values()) == [["general"]] * 3
