import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import jax_cann
from benchmarks import allocator, builds, case, cores, grid_sample, paths, report, rows, run, timing
from benchmarks.case import Case, Contender, to_numpy
from jax_cann._core import cuda, library

TINY = {
    "grid_sample": [
        {"name": "warp", "x": [2, 3, 20, 30], "out": [20, 30], "grid": "smooth"},
        {"name": "other", "x": [1, 1, 4, 4], "out": [2, 2], "grid": "random"},
    ],
    "stack_group_points": [{"name": "small_a", "n": 50, "c": 3, "m": 9, "nsample": 4, "batch": 2}],
    "drop_out_v3": [{"name": "small_b", "x": [99, 101], "p": 0.5}],
    "extract_glimpse_v2": [{"name": "small_c", "x": [2, 9, 9, 1], "size": [4, 4]}],
    "ger": [{"name": "small_d", "m": 3, "n": 5, "dtype": "float16"}],
    "stack_ball_query": [
        {
            "name": "small_e",
            "n": 99,
            "m": 9,
            "batch": 2,
            "cloud": "scan",
            "radius": 0.3,
            "nsample": 4,
        }
    ],
    "stack_furthest_point_sample": [
        {"name": "small_f", "n": 99, "npoint": 9, "batch": 2, "cloud": "cube"}
    ],
    "stack_knn": [{"name": "knn_a", "batch": 2, "points": 50, "centers": 9, "k": 3}],
    "multi_scale_deformable_attn": [
        {"name": "attn_a", "n": 2, "levels": [[4, 5], [2, 3]], "locations": "local"}
        | {"queries": 26, "heads": 2, "depth": 4, "points": 2}
    ],
    "roi_align": [
        {"name": "roi_a", "x": [2, 3, 9, 9], "boxes": 5, "largest": 6, "size": [2, 2]}
        | {"sampling_ratio": -1}
    ],
    "nms": [{"name": "nms_a", "boxes": 300, "most": 300, "iou_threshold": 0.3}],
}


needs_glibc = pytest.mark.skipif(not allocator.can_reuse(), reason="needs glibc")


@pytest.fixture(autouse=True)
def reuse_freed_memory(monkeypatch):
    """The real one would keep this process from ever giving memory back."""
    monkeypatch.setattr(allocator, "reuse_freed_memory", mock.Mock())
    return allocator.reuse_freed_memory


@pytest.fixture
def workloads(tmp_path):
    path = tmp_path / "rows.json"
    path.write_text(json.dumps(TINY), encoding="utf-8-sig")
    return ["--workloads", str(path), "--rounds", "1"]


def test_rows_run_once_each_in_the_order_asked_for(workloads):
    parser = run._parser()
    options = parser.parse_args(["nms", "knn", "grid_sample", "warp", *workloads])
    names = [row["name"] for _, row in rows.chosen(parser, options)]
    assert names == ["nms_a", "knn_a", "warp", "other"]


def test_a_filtered_run_prints_and_stores_its_rows(workloads, tmp_path, capsys):
    run.main(["WARP", *workloads, "--json", str(tmp_path / "out.json")])
    results = json.loads((tmp_path / "out.json").read_text())
    assert [(row["name"], row["direction"]) for row in results["rows"]] == [
        ("warp", "forward"),
        ("warp", "backward"),
    ]
    assert {"native", "jax", "map_coordinates", "copy floor"} <= set(results["rows"][0]["seconds"])
    assert capsys.readouterr().out.strip() == report.to_text(results)


@pytest.mark.filterwarnings("ignore::jax_cann.TargetFallbackWarning")
@pytest.mark.slow
def test_the_other_operators_on_a_chip_with_a_chart(workloads, tmp_path, capsys):
    chart = tmp_path / "speed.png"
    run.main(
        ["small", *workloads, "--direction=forward", "--target=Ascend910B1", f"--chart={chart}"]
    )
    text = capsys.readouterr().out
    assert "target ascend910b" in text
    assert text.count("| auto ") == 6
    assert chart.read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_detectors_rows_agree_with_their_peers(workloads, capsys):
    run.main(["knn", "attn", "roi", "nms", *workloads, "--direction=forward"])
    assert capsys.readouterr().out.count("| vs fastest peer") == 4


@needs_glibc
@pytest.mark.parametrize(("flags", "mode"), [([], "system"), (["--malloc", "Reuse"], "reuse")])
def test_a_run_sets_malloc_and_records_how(workloads, tmp_path, reuse_freed_memory, flags, mode):
    path = tmp_path / "out.json"
    run.main(["small_d", *workloads, "--direction=forward", f"--json={path}", *flags])
    assert json.loads(path.read_text())["malloc"] == mode
    assert reuse_freed_memory.called == (mode == "reuse")


def test_without_glibc_malloc_is_left_alone(workloads, monkeypatch, reuse_freed_memory, capsys):
    monkeypatch.setattr(allocator, "can_reuse", lambda: False)
    run.main(["small_d", *workloads, "--direction=forward"])
    assert "malloc system" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        run.main([*workloads, "--malloc=reuse"])
    assert "needs glibc" in capsys.readouterr().err
    assert not reuse_freed_memory.called


FAULTS_OF_A_SECOND_THREAD = """
import resource, sys, threading
from benchmarks import allocator
if sys.argv[1] == "reuse":
    allocator.reuse_freed_memory()
def fill(size):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * size
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
fill(81 << 20)
threading.Thread(target=fill, args=[80 << 20]).start()
"""


@needs_glibc
def test_one_thread_reuses_the_pages_that_another_has_freed():
    def faults(mode):
        command = [sys.executable, "-c", FAULTS_OF_A_SECOND_THREAD, mode]
        printed = subprocess.check_output(command, cwd=Path(__file__).parents[1])
        return int(printed.split()[-1])

    assert 10 * faults("reuse") < faults("system")


def test_an_unknown_row_lists_the_known_ones(workloads, capsys):
    with pytest.raises(SystemExit, match="2"):
        run.main(["wrap", *workloads])
    assert "the rows are warp, other" in capsys.readouterr().err


@pytest.mark.parametrize("wrong", [1.01, np.nan])
def test_a_contender_that_disagrees_is_refused(wrong):
    contenders = {
        "native": Contender(lambda: [np.ones(9)]),
        "peer": Contender(lambda: [np.full(9, wrong)]),
    }
    with pytest.raises(ValueError, match="peer disagrees with native"):
        timing.check_agreement(Case("grid_sample", "row", "forward", contenders, 2e-3))


def test_a_contender_that_leaves_out_a_result_is_refused():
    contenders = {
        "native": Contender(lambda: [np.ones(9)] * 2),
        "peer": Contender(lambda: [np.ones(9)]),
    }
    with pytest.raises(ValueError, match="peer has 1 results, not 2"):
        timing.check_agreement(Case("grid_sample", "row", "backward", contenders, 2e-3))


def test_each_path_is_timed_on_the_rows_that_take_it(workloads, capsys):
    paths.main(["warp", *workloads])
    assert re.search(r"\| boxes +\| grad_x +\| 1 .*\| warp \d+\.\d\dx", capsys.readouterr().out)


def test_two_builds_take_turns(workloads, tmp_path, capsys):
    shutil.copy(library.extension.__file__, tmp_path)
    _, lines = paths.verbose(lambda: builds.main([str(tmp_path), "other", *workloads]))
    assert re.search(r"\| geometric mean( +\| \d+\.\d{3}x){2}", capsys.readouterr().out)
    # Only this build is verbose, so a contender that ran it by mistake would show here.
    with builds._lowering_to_other():
        other = builds._compiled(jax_cann.grid_sample, [np.ones((1, 1, 2, 2), np.float32)] * 2)
    assert lines
    assert paths.verbose(other.run)[1] == []
    jax.clear_caches()


def test_a_row_that_disagrees_fails_the_run_but_not_the_later_rows(
    workloads, tmp_path, monkeypatch
):
    def check(case):
        if case.name == "warp":
            raise ValueError("warp: peer disagrees with native")

    monkeypatch.setattr(timing, "check_agreement", check)
    with pytest.raises(SystemExit, match="1 cases were not timed"):
        run.main(["grid_sample", *workloads, "--direction=forward", f"--json={tmp_path}/out.json"])
    timed = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert [row["name"] for row in timed] == ["other"]


def test_rows_grow_along_their_batch():
    grown = dict(rows.enlarged([(name, each[0]) for name, each in TINY.items()], 1))
    assert list(grown) == ["grid_sample", "stack_group_points", "drop_out_v3"]
    assert (grown["grid_sample"]["name"], grown["grid_sample"]["x"]) == (
        "warp x27",
        [54, 3, 20, 30],
    )
    assert grown["drop_out_v3"]["x"] == [99 * 13, 101]
    assert grown["stack_group_points"]["n"] == 25 * grown["stack_group_points"]["batch"]


def test_the_rows_of_a_gpu_run(monkeypatch):
    """The CPU stands in for the device."""
    monkeypatch.setattr(case, "on_gpu", lambda: True)
    monkeypatch.setattr(grid_sample, "peer", lambda name: None)
    monkeypatch.setattr(cuda, "kernels", object())
    (sampling,) = rows.cases_of("grid_sample", TINY["grid_sample"][1], ["forward"])
    assert list(sampling.contenders) == ["native", "jax", "map_coordinates", "copy floor"]
    # Half of the bytes of x, the grid and y.
    assert sampling.contenders["copy floor"].run()[0].nbytes == (16 + 8 + 4) * 4 // 2
    (product,) = rows.cases_of("ger", TINY["ger"][0], ["forward"])
    assert "native" not in product.contenders

    calls = mock.Mock()
    timing.measure(Case("", "", "", {"ours": Contender(calls.run, queue=calls.queue)}, 0), 1)
    order = [name for name, *_ in calls.mock_calls]
    assert (order[0], order[-1], order.count("run")) == ("run", "run", 2)


def test_speed_up_by_cores(workloads, capsys):
    cores.main(["small_f", "other", *workloads])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[2:5]] == ["small_f", "other", "other,"]
    assert all(" 1.00x" in line for line in lines[2:5])


def test_the_speed_up_is_over_the_fastest_peer():
    row = {"seconds": {"native": 2, "jax": 1, "pytorch": 8, "opencv": 6, "copy floor": 1}}
    assert (report.speed_up(row), report.speed_up(row, "pytorch")) == (3, 4)


@pytest.mark.parametrize(
    ("image", "out", "can_remap"),
    [([9, 1], [40_000, 1], True), ([9, 1], [40_001, 1], False), ([1, 40_000], [1, 9], False)],
)
def test_opencv_is_a_peer_only_where_its_sides_allow(image, out, can_remap):
    pytest.importorskip("cv2")
    work = grid_sample.workload({"x": [1, 1, *image], "out": out, "grid": "random"})
    peers = work.peers(None, *work.arguments)
    assert ("opencv" in peers) == can_remap
    for peer in peers.values():
        assert to_numpy(peer.run()[0]).size == out[0] * out[1]


def test_photographs_and_the_drop_in(tmp_path, capsys):
    path = tmp_path / "rows.json"
    path.write_text(
        json.dumps(dict.fromkeys(("grid_sample", "grid_sample_uint8"), TINY["grid_sample"][:1]))
    )
    run.main(
        ["uint8", "map_coordinates", f"--workloads={path}", "--rounds=1", "--direction=forward"]
    )
    titles = re.findall(r"^(\w+), forward$", capsys.readouterr().out, re.MULTILINE)
    assert titles == ["grid_sample_uint8", "map_coordinates"]
