"""Every operator on every chip, as literals, and the proof in the lowered module."""

import warnings

import jax
import pytest

import jax_cann
from jax_cann.targets import _routing
from tests.support import custom_calls
from tests.targets import calls
from tests.targets.calls import CHIPS, drop, glimpse, gradient_of, group, outer, sample

F16, F32, F64, BF16 = "float16", "float32", "float64", "bfloat16"
KEEP, FORCE, MIX = "must_keep_origin_dtype", "force_fp16", "allow_mix_precision"
ROUTES = {
    "core": ("ai_core", "native"),
    "cpu": ("ai_cpu", "jax"),
    "none": ("none", "jax"),
    "?": ("unknown", "native"),
}
DTYPES = {"16": F16, "32": F32, "64": F64, "bf": BF16}

# Each cell is a route and a compute dtype, for the chips in this order:
#    310b    310p    910b    910_93  950     mc62    x90     9030
FORWARD = [
    ("cpu:32  core:32 core:32 core:32 core:32 core:32 none:32 none:32", KEEP, sample, {}),
    ("cpu:16  core:32 core:16 core:16 core:16 core:16 core:16 core:16", KEEP, sample, {"dtype": F16}),
    ("none:bf none:bf core:bf core:bf core:bf core:bf none:bf none:bf", KEEP, sample, {"dtype": BF16}),
    ("cpu:64  cpu:64  cpu:64  cpu:64  cpu:64  cpu:64  none:64 none:64", KEEP, sample, {"dtype": F64}),
    ("none:64 " * 8, KEEP, sample, {"dtype": F64, "interpolation_mode": "bicubic"}),
    ("cpu:32  core:32 core:32 core:32 core:32 core:32 none:32 none:32", KEEP, sample, {"dtype": BF16, "grid_dtype": F32}),
    ("cpu:32  cpu:32  core:32 core:32 core:32 core:32 none:32 none:32", KEEP, sample, {"padding_mode": "border"}),
    ("cpu:32  cpu:32  core:32 core:32 core:32 core:32 none:32 none:32", KEEP, sample, {"interpolation_mode": "nearest"}),
    ("none:32 none:32 core:32 core:32 core:32 core:32 none:32 none:32", KEEP, sample, {"interpolation_mode": "bicubic"}),
    ("none:32 none:32 core:32 core:32 core:32 core:32 none:32 none:32", KEEP, sample, {"size": (4, 4, 4)}),
    ("cpu:32  core:32 core:32 core:32 core:32 core:32 none:32 none:32", KEEP, sample, {"channels": 1, "size": (1, 20479)}),
    ("cpu:32  cpu:32  core:32 core:32 core:32 core:32 none:32 none:32", KEEP, sample, {"channels": 1, "size": (1, 20480)}),
    ("cpu:16  core:32 core:16 core:16 core:16 core:16 core:16 core:16", KEEP, sample, {"dtype": F16, "channels": 1, "size": (1, 20479)}),
    ("cpu:16  cpu:16  core:16 core:16 core:16 core:16 core:16 core:16", KEEP, sample, {"dtype": F16, "channels": 1, "size": (1, 20480)}),
    ("cpu:32  core:32 core:32 core:32 core:32 core:32 core:32 core:32", KEEP, sample, {"channels": 32, "size": (64, 64)}),
    ("cpu:32  cpu:32  core:32 core:32 core:32 core:32 core:32 core:32", KEEP, sample, {"channels": 33, "size": (64, 64)}),
    ("core:16 cpu:16  core:16 core:16 core:16 core:16 core:16 core:16", KEEP, sample, {"dtype": F16, "channels": 32, "size": (64, 64), "channel_last": True}),
    ("cpu:16  cpu:16  core:16 core:16 core:16 core:16 core:16 core:16", KEEP, sample, {"dtype": F16, "channels": 33, "size": (64, 64)}),
    ("cpu:32  core:32 core:16 core:16 core:16 core:16 core:16 core:16", FORCE, sample, {}),
    ("core:16 core:32 core:16 core:16 core:16 core:16 core:16 core:16", FORCE, sample, {"channels": 32}),
    ("none:32 none:32 core:16 core:16 core:16 core:16 none:32 none:32", FORCE, sample, {"interpolation_mode": "bicubic"}),
    ("none:bf none:bf core:16 core:16 core:16 core:16 core:16 core:16", FORCE, sample, {"dtype": BF16}),
    ("cpu:32  core:32 core:32 core:32 core:32 core:32 core:16 core:16", MIX, sample, {"channels": 32}),
    ("cpu:32  core:32 core:32 core:32 core:32 core:32 none:32 none:32", KEEP, sample, {"channels": 32, "size": (64, 64), "scheduler_mode": 0}),
    ("none:32 none:32 core:32 core:32 core:32 none:32 core:32 core:32", KEEP, group, {}),
    ("none:16 none:16 core:16 core:16 core:16 none:16 core:16 core:16", KEEP, group, {"dtype": F16, "index_dtype": "int16"}),
    ("none:bf " * 8, KEEP, group, {"dtype": BF16}),
    ("none:32 none:32 core:16 core:16 core:16 none:32 core:16 core:16", MIX, group, {}),
    ("none:32 none:32 core:32 core:32 core:32 none:32 none:32 none:32", FORCE, glimpse, {}),
    ("none:16 " * 8, KEEP, glimpse, {"dtype": F16}),
    ("none:32 none:32 ?:32    ?:32    none:32 none:32 none:32 none:32", KEEP, glimpse, {"noise": "uniform", "uniform_noise": True}),
    ("none:32 none:32 ?:32    ?:32    none:32 none:32 none:32 none:32", KEEP, glimpse, {"uniform_noise": True}),
    ("none:32 none:32 ?:32    ?:32    none:32 none:32 none:32 none:32", KEEP, glimpse, {"size": (0, 2)}),
    ("none:32 none:32 core:32 core:32 core:32 none:32 none:32 none:32", KEEP, outer, {}),
    ("none:bf none:bf none:bf none:bf core:bf none:bf none:bf none:bf", KEEP, outer, {"dtype": BF16}),
    ("none:32 none:32 core:32 core:32 core:16 none:32 none:32 none:32", MIX, outer, {}),
    ("none:bf none:bf none:bf none:bf core:16 none:bf none:bf none:bf", MIX, outer, {"dtype": BF16}),
    ("none:32 none:32 none:32 none:32 core:32 none:32 none:32 none:32", KEEP, drop, {"rank": 8}),
    ("none:32 none:32 none:32 none:32 core:16 none:32 none:32 none:32", MIX, drop, {}),
    ("none:32 " * 8, FORCE, drop, {"rank": 9}),
    ("none:32 " * 8, KEEP, drop, {"noise_shape": (1, 2)}),
    ("none:64 " * 8, KEEP, drop, {"dtype": F64}),
    ("none:32 core:32 core:32 core:32 core:16 none:32 none:32 none:32", MIX, calls.mask, {}),
    ("none:bf none:bf core:bf core:bf core:bf none:bf none:bf none:bf", KEEP, calls.mask, {"dtype": BF16}),
    ("?:32    core:32 core:32 core:32 core:16 ?:32    ?:32    ?:32   ", FORCE, calls.attend, {}),
    ("?:bf    none:bf none:bf none:bf core:bf ?:bf    ?:bf    ?:bf   ", KEEP, calls.attend, {"dtype": BF16}),
    ("?:32    core:16 core:16 core:16 ?:32    ?:32    ?:32    ?:32   ", FORCE, calls.pool, {}),
    ("?:32    core:16 ?:32    ?:32    ?:32    ?:32    ?:32    ?:32   ", FORCE, calls.suppress, {"count": 700}),
    ("?:32    none:32 ?:32    ?:32    ?:32    ?:32    ?:32    ?:32   ", KEEP, calls.suppress, {"count": 701}),
    ("?:32    ?:32    core:16 core:16 ?:32    ?:32    ?:32    ?:32   ", MIX, calls.deform, {}),
    ("?:32    ?:32    core:16 core:16 ?:32    ?:32    core:16 core:16", MIX, calls.ball, {}),
    ("?:32    ?:32    core:32 core:32 core:16 ?:32    ?:32    ?:32   ", MIX, calls.interpolate, {}),
    ("?:32    ?:32    none:32 none:32 none:32 ?:32    ?:32    ?:32   ", KEEP, calls.interpolate, {"count": 4}),
    ("?:32 " * 8, FORCE, calls.nearest, {}),
]  # fmt: skip
BACKWARD = [
    ("none:32 none:32 core:32 core:32 core:32 none:32 none:32 none:32", KEEP, sample, {"channels": 2048}),
    ("none:32 none:32 cpu:32  cpu:32  core:32 none:32 none:32 none:32", KEEP, sample, {"channels": 2049}),
    ("none:32 none:32 cpu:32  cpu:32  cpu:32  none:32 none:32 none:32", KEEP, sample, {"channels": 2049, "size": (2, 2, 2)}),
    ("none:32 none:32 core:16 core:16 core:16 none:16 none:16 none:16", FORCE, sample, {}),
    ("none:32 " * 8, KEEP, group, {}),
    ("none:32 " * 8, KEEP, glimpse, {}),
    ("none:32 none:32 none:32 none:32 core:32 none:32 none:32 none:32", KEEP, drop, {}),
    ("?:32 " * 8, KEEP, calls.pool, {}),
]  # fmt: skip
ROWS = [("forward", *row) for row in FORWARD] + [("backward", *row) for row in BACKWARD]
every_row = pytest.mark.parametrize(
    ("direction", "cells", "mode", "build", "options"),
    ROWS,
    ids=lambda v: getattr(v, "__name__", None),
)


def misses(cell):
    return cell.startswith(("cpu", "none"))


def traceable(direction, build, options):
    return gradient_of(*build(**options)) if direction == "backward" else build(**options)


def explained(direction, mode, build, options, targets=None):
    with jax.enable_x64(options.get("dtype") == F64):
        records = jax_cann.explain(
            *traceable(direction, build, options), targets=targets, precision_mode=mode
        )
    return [record for record in records if record.direction == direction]


@every_row
def test_route_dtype_and_lowering(direction, cells, mode, build, options):
    expected = [
        (chip, *ROUTES[route], DTYPES[dtype])
        for chip, (route, dtype) in zip(
            CHIPS, (cell.split(":") for cell in cells.split()), strict=True
        )
    ]
    records = explained(direction, mode, build, options)
    assert [(r.target, r.route, r.lowering, r.compute_dtype) for r in records] == expected


@every_row
def test_the_route_takes_effect(direction, cells, mode, build, options):
    # One chip for each different cell.
    for cell, chip in dict(zip(cells.split(), CHIPS, strict=True)).items():
        function, *arguments = traceable(direction, build, options)
        with (
            jax.enable_x64(options.get("dtype") == F64),
            jax_cann.use_target(chip, precision_mode=mode),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always")
            names = custom_calls(function, *arguments)
            text = jax.jit(function).lower(*arguments).as_text()
        is_backward = direction == "backward"
        native = [n for n in names if not is_backward or "grad" in n or "apply" in n]
        warned = [w for w in caught if str(w.message).startswith("the gradient") == is_backward]
        assert (len(native), len(warned)) == ((0, 1) if misses(cell) else (1, 0)), chip
        assert ("f16>" in text.replace("bf16", "")) == (
            cell.endswith("16") or options.get("dtype") == F16
        )


AS_OPTIONS = {
    "has_noise_shape": {"noise_shape": None},
    "is_empty_window": {"size": (1, 2)},
}


@every_row
def test_each_suggestion_reaches_the_ai_core(monkeypatch, direction, cells, mode, build, options):
    found = []
    search = _routing.changes_to_reach_ai_core
    monkeypatch.setattr(
        _routing, "changes_to_reach_ai_core", lambda *a: found.append(search(*a)) or found[-1]
    )
    for chip, cell in zip(CHIPS, cells.split(), strict=True):
        _routing.way_out.cache_clear()
        (record,) = explained(direction, mode, build, options, chip)
        assert bool(record.suggestion) == misses(cell)
        if not misses(cell):
            continue
        changed, chips = dict(options), [chip]
        for field, value, advice in found[-1]:
            assert advice in record.suggestion
            changed |= AS_OPTIONS.get(field, {field: value})
            if field == "dtype":
                changed.pop("grid_dtype", None)
        if not found[-1]:
            chips = [word for word in record.suggestion.split() if word in CHIPS]
        assert all(r.route == "ai_core" for r in explained(direction, mode, build, changed, chips))


@pytest.mark.parametrize(
    ("call", "chip", "text", "is_there"),
    [
        (sample(), "ascend910b", "transposes x", True),
        (sample(channel_last=True), "ascend910b", "transposes x", False),
        (sample(), "ascend950", "transposes x", False),
        (sample(interpolation_mode="nearest"), "ascend950", "transposes x", True),
        (sample(channels=1, size=(1, 20480)), "kirinx90", "in float32 only", True),
        (sample(channels=1, size=(1, 20481)), "kirinx90", "in float32 only", False),
        (glimpse(uniform_noise=True), "ascend950", "refuses uniform_noise=True", True),
        (group(index_dtype="int16"), "ascend910b", "cast to int32", True),
        (group(), "ascend910b", "cast to int32", False),
    ],
)
def test_what_the_reason_mentions(call, chip, text, is_there):
    (record,) = jax_cann.explain(*call, targets=[chip])
    assert (text in record.reason) == is_there


def test_the_gradient_of_ger_is_not_routed():
    assert [r.direction for r in jax_cann.explain(*gradient_of(*outer()), targets="mc62")] == [
        "forward"
    ]
