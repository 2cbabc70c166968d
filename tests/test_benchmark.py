import json

import numpy as np
import pytest

from benchmarks import report, run, timing
from benchmarks.case import Case, Contender

TINY = {
    "grid_sample": [
        {"name": "warp", "x": [2, 3, 20, 30], "out": [20, 30], "grid": "smooth"},
        {"name": "other", "x": [1, 1, 4, 4], "out": [2, 2], "grid": "random"},
    ],
}


@pytest.fixture
def workloads(tmp_path):
    path = tmp_path / "rows.json"
    path.write_text(json.dumps(TINY), encoding="utf-8-sig")
    return ["--workloads", str(path), "--rounds", "1"]


def test_a_filtered_run_prints_and_stores_its_rows(workloads, tmp_path, capsys):
    run.main(["WARP", *workloads, "--json", str(tmp_path / "out.json")])
    results = json.loads((tmp_path / "out.json").read_text())
    assert [(row["name"], row["direction"]) for row in results["rows"]] == [
        ("warp", "forward"),
        ("warp", "backward"),
    ]
    assert {"native", "jax", "map_coordinates", "copy floor"} <= set(results["rows"][0]["seconds"])
    assert capsys.readouterr().out.strip() == report.to_text(results)


def test_an_unknown_row_lists_the_known_ones(workloads, capsys):
    with pytest.raises(SystemExit, match="2"):
        run.main(["wrap", *workloads])
    assert "the rows are warp, other" in capsys.readouterr().err


@pytest.mark.parametrize("wrong", [1.01, np.nan])
def test_a_contender_that_disagrees_stops_the_run(wrong):
    contenders = {
        "native": Contender(lambda: [np.ones(9)]),
        "peer": Contender(lambda: [np.full(9, wrong)]),
    }
    with pytest.raises(ValueError, match="peer disagrees with native"):
        timing.check_agreement(Case("grid_sample", "row", "forward", contenders, 2e-3))


def test_the_speed_up_is_over_the_fastest_peer():
    row = {"seconds": {"native": 2, "jax": 1, "pytorch": 8, "opencv": 6, "copy floor": 1}}
    assert (report.speed_up(row), report.speed_up(row, "pytorch")) == (3, 4)
