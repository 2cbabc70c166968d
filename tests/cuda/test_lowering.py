"""What a program compiled for `cuda` holds. None of this needs a GPU."""

import dataclasses
import functools
import re
import types

import jax
import numpy as np
import pytest

import jax_cann
from jax_cann._cli import main
from jax_cann._core import cuda
from jax_cann._core.operation import Operation
from tests.support import DTYPES, normal, uniform, with_gradients
from tests.transformations.table import ROWS, squared

SAMPLING = ["grid_sample_grad_grid_v1", "grid_sample_grad_x_v1", "grid_sample_v1"]
CALLS = {
    "grid_sample": SAMPLING,
    "stack_group_points": ["stack_group_points_grad_v1", "stack_group_points_v1"],
    "drop_out_v3": ["dropout_apply_v1", "dropout_draw_v1"],
    "attention": [
        f"deformable_attn_{end}v1" for end in ("grad_points_", "grad_points_", "grad_value_", "")
    ],
    "roi_align": ["roi_align_grad_v1", "roi_align_v1"],
}
BY_NAME = {row.name: row for row in ROWS}


def gpu(kind, capability):
    return types.SimpleNamespace(device_kind=kind, compute_capability=capability)


@pytest.fixture(autouse=True)
def built_for_a100_and_h100(monkeypatch):
    """So that these tests also run where there is no nvcc."""
    monkeypatch.setattr(cuda, "kernels", object())
    monkeypatch.setattr(cuda, "toolkit", lambda: "13.0")
    monkeypatch.setattr(cuda, "architectures", lambda: [80, 90])
    monkeypatch.delenv("XLA_FLAGS", raising=False)


@pytest.fixture
def auto_is_on(monkeypatch):
    for operation in Operation.by_primitive.values():
        if calls := operation.implementations.get("cuda"):
            trusted = [dataclasses.replace(call, is_auto=True) for call in calls]
            monkeypatch.setitem(operation.implementations, "cuda", trusted)
    yield
    jax.clear_caches()


def lowered(function, *arguments, platforms=("cuda",)):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=platforms).as_text()


def names_in(text):
    return sorted(re.findall(r"custom_call @jax_cann_(\w+)", text))


def calls_of(name, lowering, dtype="float32", **options):
    row = BY_NAME[name]
    x, *rest = row.arguments()
    run = jax.value_and_grad(squared(row.function(lowering)), tuple(range(row.moving)))
    return names_in(lowered(run, x.astype(dtype), *rest, **options))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", CALLS)
def test_native_has_the_custom_calls_and_auto_has_none(name, dtype):
    assert calls_of(name, "native", dtype) == CALLS[name]
    assert calls_of(name, "auto", dtype) == []


@pytest.mark.parametrize("lowering", ["native", "auto"])
def test_the_neighbour_searches(lowering):
    def run(xyz):
        picks = jax_cann.stack_furthest_point_sample(xyz, [9], 2, lowering=lowering)
        clouds = xyz, [9], xyz[picks[0]], [2]
        balls = jax_cann.stack_ball_query(*clouds, 1.0, 4, lowering=lowering)
        return balls, jax_cann.stack_knn(*clouds, 4, lowering=lowering)

    native = ["stack_ball_query_v1", "stack_furthest_point_sample_v1", "stack_knn_v1"]
    assert names_in(lowered(run, normal(0, (9, 3)))) == (native if lowering == "native" else [])


@pytest.mark.parametrize(
    ("name", "platform", "reason"),
    [
        ("ger", "cuda", "ger has a kernel for cpu only"),
        ("extract_glimpse_v2", "cuda", "glimpse_window has a kernel for cpu only"),
        ("grid_sample", "tpu", "grid_sample has a kernel for cpu and cuda only"),
    ],
)
def test_native_says_where_there_is_no_kernel(name, platform, reason):
    with pytest.raises(ValueError, match=f"{reason}. Use lowering='auto'"):
        calls_of(name, "native", platforms=(platform,))


def test_without_the_kernels_native_raises_and_auto_is_pure_jax(monkeypatch, auto_is_on):
    monkeypatch.setattr(cuda, "kernels", None)
    monkeypatch.setattr(cuda, "why_unavailable", "there was no nvcc")
    with pytest.raises(ValueError, match="there was no nvcc"):
        calls_of("grid_sample", "native")
    assert calls_of("grid_sample", "auto") == []


def test_one_program_for_both_platforms():
    assert calls_of("grid_sample", "native", "float16", platforms=("cpu", "cuda")) == sorted(
        2 * SAMPLING
    )
    assert calls_of("grid_sample", "auto", platforms=("cpu", "cuda")) == SAMPLING


def sampling(x, grid):
    dy = np.ones((*x.shape[:2], *grid.shape[1:-1]), x.dtype)
    sample = functools.partial(jax_cann.grid_sample, lowering="native")
    return lowered(functools.partial(with_gradients, sample), dy, x, grid)


def test_a_half_gradient_is_a_float32_buffer():
    text = sampling(normal(0, (2, 3, 4, 5), "bfloat16"), uniform(1, (2, 6, 7, 2)))
    assert re.search(r"@jax_cann_grid_sample_grad_x_v1.*-> tensor<2x3x4x5xf32>", text)


@pytest.mark.parametrize(
    ("channels", "points", "is_repacked"), [(16, 40, True), (15, 40, False), (16, 39, False)]
)
def test_many_points_in_many_planes_read_rows(channels, points, is_repacked):
    text = sampling(normal(0, (2, channels, 4, 5)), uniform(1, (2, 1, points, 2)))
    assert len(re.findall(r"\bchannel_last = true", text)) == 3 * is_repacked


def test_a_symbolic_batch_exports():
    x, grid = jax.export.symbolic_args_specs(
        (normal(0, (2, 16, 4, 5)), uniform(1, (2, 8, 8, 2))), "n, ..."
    )
    sample = functools.partial(jax_cann.grid_sample, lowering="native")
    save = jax.export.export(
        jax.jit(jax.value_and_grad(squared(sample), (0, 1))),
        platforms=["cuda"],
        disabled_checks=jax_cann.export_safety_checks(),
    )
    assert names_in(save(x, grid).mlir_module()) == SAMPLING


@pytest.mark.parametrize(
    ("flags", "is_deterministic"),
    [
        ("", False),
        ("--xla_gpu_deterministic_ops", True),
        ("--xla_dump_to=x --xla_gpu_deterministic_ops=True", True),
        ("--xla_gpu_exclude_nondeterministic_ops=1 --xla_gpu_deterministic_ops=false", True),
        ("--xla_gpu_deterministic_ops=true --xla_gpu_deterministic_ops=false", False),
    ],
)
def test_auto_avoids_atomics_when_xla_must_be_deterministic(
    monkeypatch, auto_is_on, flags, is_deterministic
):
    jax.devices()  # XLA has then read its flags
    monkeypatch.setenv("XLA_FLAGS", flags)
    sums = "grid_sample_grad_x", "stack_group_points_grad", "deformable_attn_grad_value"
    atomic = {f"{name}_v1" for name in (*sums, "roi_align_grad") if is_deterministic}
    for name, calls in CALLS.items():
        assert calls_of(name, "auto") == [call for call in calls if call not in atomic]
    assert calls_of("grid_sample", "native") == SAMPLING


@pytest.mark.parametrize(
    ("capability", "fits"), [("7.5", False), ("8.0", True), ("8.9", True), ("12.0", True)]
)
def test_auto_passes_over_a_card_that_is_too_old(monkeypatch, auto_is_on, capability, fits):
    monkeypatch.setattr(cuda, "devices", lambda: [gpu("card", capability)])
    assert calls_of("grid_sample", "auto") == (SAMPLING if fits else [])


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ([], "nothing, because JAX sees no NVIDIA GPU"),
        ([gpu("Tesla T4", "7.5")], "nothing, because .* Tesla T4, which is sm_75"),
        ([gpu("H100", "9.0")], "on H100, for lowering='native'\nauto on cuda +pure JAX"),
    ],
)
def test_info_says_what_was_built_and_what_runs(monkeypatch, capsys, gpus, expected):
    monkeypatch.setattr(cuda, "devices", lambda: gpus)
    main(["info"])
    assert re.search(
        f"nvcc 13.0 for sm_80, sm_90 .*\ncuda runs +{expected}", capsys.readouterr().out
    )
