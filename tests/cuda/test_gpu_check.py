import sys

import pytest

from benchmarks.gpu_check import __main__ as gpu_check
from benchmarks.gpu_check import steps, targets


def python(code):
    return [sys.executable, "-uc", code]


@pytest.mark.parametrize(
    ("command", "outcome", "logged"),
    [
        (python("print('fine')"), steps.PASSED, "next"),
        (python("raise SystemExit('broken')"), steps.FAILED, "broken"),
        (["no-such-program"], steps.FAILED, "no-such-program'"),
    ],
)
def test_a_step_stops_at_its_first_failure(tmp_path, command, outcome, logged):
    run = steps.Steps(tmp_path)
    commands = [command, python("print('next')")]
    run.run("step", commands, log="step.log", until=600, folder=tmp_path, variables={})
    assert run.outcomes == {"step": outcome}
    assert (tmp_path / "step.log").read_text().strip().endswith(logged)
    assert f"step: {outcome}" in (tmp_path / "summary.txt").read_text()


def test_a_step_past_its_deadline_is_cut_off_and_reported(tmp_path):
    run = steps.Steps(tmp_path)
    sleeper = python("import time; time.sleep(600)")
    assert not run.run("slow", [sleeper], log="slow.log", until=0, folder=tmp_path, variables={})
    assert "slow: CUT OFF" in (tmp_path / "summary.txt").read_text()


def test_targets_are_geometric_means_of_the_rows_that_ran():
    rows = [
        {"operator": "grid_sample", "direction": "forward", "seconds": seconds}
        for seconds in (
            {"native": 1, "jax": 3, "pytorch": 1, "copy floor": 0.25},
            {"native": 1, "jax": 12, "pytorch": 4, "copy floor": 0.25},
        )
    ]
    assert list(targets.verdicts(rows)) == [
        "grid_sample, forward, over pytorch: 2.00x on 2 rows, which meets 1.5x",
        "grid_sample, backward, over pytorch: not measured",
        "drop_out_v3, forward, over pytorch: not measured",
        "all rows, forward, over copy floor: 0.25x on 2 rows, which MISSES 0.5x",
    ]
    assert list(targets.over_pure_jax(rows)) == [
        "grid_sample, forward, over pure JAX: 6.00x, at worst 3.00x"
    ]


def test_without_a_gpu_it_says_so_before_it_builds(monkeypatch, capsys):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    with pytest.raises(SystemExit, match="2"):
        gpu_check.main([])
    assert "JAX sees no NVIDIA GPU" in capsys.readouterr().err
