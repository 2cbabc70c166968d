"""Builds the kernels, tests them on this machine's GPU and times them, with no network."""

import argparse
import concurrent.futures
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.gpu_check import targets
from benchmarks.gpu_check.steps import PASSED, SKIPPED, Steps

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build/gpu-check"
# A copy of the project with the kernels in it, so that nothing is installed.
COPY = WORK / "project"
PYTHON = sys.executable
# Each stage gets its share of the time that is left for it and the later ones. Nothing can run
# without the build, so that may take it all.
SHARES = {"tests": 4, "large": 7, "workloads": 3, "cores": 2}
_NEEDED = ("pybind11", "pytest", "tqdm")
_LARGE_MEGABYTES = "256"
# The stage "large" skips these kernels, so their rows go first, where a cut-off spares them.
_TIMED_ONLY_AS_THEY_ARE = ("deformable_attn", "roi_align", "knn", "ball_query", "furthest_point")


class Check:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.steps = Steps(options.output)
        self.on_gpu = not options.rehearse

    def _deadline(self, stage: str) -> float:
        if stage == "build":
            return self.options.seconds
        later = [name for name in SHARES if name in self.options.only]
        share = SHARES[stage] / sum(SHARES[name] for name in later[later.index(stage) :])
        now = self.steps.elapsed()
        return now + share * (self.options.seconds - now)

    def _run(self, name: str, stage: str, *commands: Sequence[str | Path], **more: str) -> bool:
        variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONUNBUFFERED": "1", **more}
        return self.steps.run(
            name,
            commands,
            log="speed.log" if stage in ("large", "workloads") else f"{name}.log",
            until=self._deadline(stage),
            folder=COPY,
            variables=variables,
        )

    def build(self) -> bool:
        shutil.rmtree(COPY, ignore_errors=True)
        stale = shutil.ignore_patterns("__pycache__", "*.so")
        for name in ("jax_cann", "tests", "benchmarks", "cpp"):
            shutil.copytree(ROOT / name, COPY / name, ignore=stale)
        for name in ("conftest.py", "pyproject.toml"):
            shutil.copy(ROOT / name, COPY)
        pybind11 = subprocess.check_output([PYTHON, "-m", "pybind11", "--cmakedir"], text=True)
        native = WORK / "native"
        settings = [
            "-DCMAKE_BUILD_TYPE=Release",
            "-DJAX_CANN_CUDA=ON",
            f"-DPython_EXECUTABLE={PYTHON}",
            f"-Dpybind11_DIR={pybind11.strip()}",
        ]
        return self._run(
            "build",
            "build",
            ["cmake", "-S", ROOT, "-B", native, *settings],
            ["cmake", "--build", native, "--parallel", str(_cores())],
            ["cmake", "--install", native, "--prefix", COPY],
            [PYTHON, "-c", _USES_THE_COPY],
        )

    def _contract(self) -> None:
        runner = ["pytest", "--cuda=gpu"] if self.on_gpu else ["tests.cuda.on_host"]
        workers = ["-n", str(min(_cores(), 12))] if importlib.util.find_spec("xdist") else []
        self._run("contract", "tests", [PYTHON, "-m", *runner, "--brief", "-q", *workers])

    def _sanitizer(self) -> None:
        if not self.on_gpu:
            return self.steps.record("sanitizer", SKIPPED, "compute-sanitizer needs a GPU")
        tests = [PYTHON, "-m", "pytest", "--cuda=gpu", "--exhaustive", "-q"]
        tests += ["tests/cuda/test_launches.py"]
        # XLA probes the driver with calls that are meant to fail.
        tool = ["compute-sanitizer", "--error-exitcode", "9", "--report-api-errors", "no"]
        tool += ["--kernel-name", "kns=jax_cann", "--tool"]
        self._run(
            "sanitizer",
            "tests",
            [*tool, "memcheck", *tests],
            # The only kernel with shared memory.
            [*tool, "racecheck", *tests, "-k", "registers"],
            # A pool would hide an overrun inside its own allocation.
            XLA_PYTHON_CLIENT_ALLOCATOR="platform",
        )

    def tests(self) -> None:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda step: step(), (self._contract, self._sanitizer)))

    def _speed(self, name: str, *arguments: str) -> list[dict[str, object]]:
        path = self.options.output / f"{name}.json"
        device = ["--device", "gpu" if self.on_gpu else "cpu"]
        command = [PYTHON, "-m", "benchmarks.run", *device, "--rounds", "3", "--json", str(path)]
        self._run(name, name, [*command, *arguments])
        rows = json.loads(path.read_bytes())["rows"] if path.exists() else []
        for line in targets.over_pure_jax(rows):
            self.steps.say(f"        {line}")
        return rows

    def large(self) -> None:
        rows = self._speed("large", "--megabytes", _LARGE_MEGABYTES if self.on_gpu else "8")
        for line in targets.verdicts(rows):
            self.steps.say(f"        {line}")

    def workloads(self) -> None:
        # The empty name matches all other rows.
        self._speed("workloads", *_TIMED_ONLY_AS_THEY_ARE, "")

    def cores(self) -> None:
        self._run("cores", "cores", [PYTHON, "-m", "benchmarks.cores", "--rounds", "3"])


_USES_THE_COPY = """
import pathlib, sys, jax_cann, jax_cann._cli
if pathlib.Path.cwd() not in pathlib.Path(jax_cann.__file__).parents:
    sys.exit("an editable jax-cann hides this build: use a Python without one")
jax_cann._cli.main(["info"])
"""


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    add = parser.add_argument
    stages = list(SHARES)
    add("--only", nargs="+", type=str.lower, choices=stages, default=stages, help="after the build")
    add("--output", type=Path, default=WORK / "results", metavar="FOLDER")
    add("--seconds", type=float, default=570, help="for everything (default: 570)")
    add("--rehearse", action="store_true", help="with the host in the GPU's place")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    probe = [PYTHON, "-c", "import jax; jax.devices('cuda')"]
    if not options.rehearse and subprocess.run(probe, capture_output=True).returncode:
        parser.error("JAX sees no NVIDIA GPU: install jax[cuda13], set PYTHON, or pass --rehearse")
    if missing := [name for name in _NEEDED if not importlib.util.find_spec(name)]:
        parser.error(f"{PYTHON} lacks {', '.join(missing)}: install them, or set PYTHON")
    options.output = options.output.resolve()
    options.output.mkdir(parents=True, exist_ok=True)
    for name in ("build", "contract", "sanitizer", "speed", "cores"):
        (options.output / f"{name}.log").unlink(missing_ok=True)
    for name in ("large", "workloads"):
        (options.output / f"{name}.json").unlink(missing_ok=True)

    check = Check(options)
    check.steps.say(
        "A rehearsal: no figure below is a GPU's." if options.rehearse else "On the GPU."
    )
    if check.build():
        for stage in (check.tests, check.large, check.workloads, check.cores):
            if stage.__name__ in options.only:
                stage()
    check.steps.say(f"The logs are in {options.output}")
    return int(any(outcome not in (PASSED, SKIPPED) for outcome in check.steps.outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
