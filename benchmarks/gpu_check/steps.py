"""Runs commands under deadlines, and keeps a summary that is whole after every step."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

PASSED, FAILED, CUT_OFF, SKIPPED = "passed", "FAILED", "CUT OFF", "skipped"
# For an interrupted pytest to list its failures.
_GRACE_SECONDS = 8


class Steps:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.outcomes: dict[str, str] = {}
        self._start = time.monotonic()
        self._lines: list[str] = []

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def say(self, text: str) -> None:
        print(text, flush=True)
        self._lines.append(text)
        (self.output / "summary.txt").write_text("\n".join(self._lines) + "\n")

    def record(self, name: str, outcome: str, detail: str = "") -> None:
        self.outcomes[name] = outcome
        self.say(f"{self.elapsed():4.0f} s  {name}: {outcome}{detail and f' ({detail})'}")

    def run(
        self,
        name: str,
        commands: Sequence[Sequence[str | Path]],
        *,
        log: str,
        until: float,
        folder: Path,
        variables: Mapping[str, str],
    ) -> bool:
        """Stops at the first command that fails, or `until` seconds into the whole check."""
        path, outcome = self.output / log, PASSED
        with path.open("a") as file:
            for command in commands:
                print("$", *command, file=file, flush=True)
                try:
                    process = subprocess.Popen(
                        command,
                        cwd=folder,
                        env=os.environ | dict(variables),
                        stdout=file,
                        stderr=subprocess.STDOUT,
                        start_new_session=True,
                    )
                except OSError as error:
                    print(error, file=file)
                    outcome = FAILED
                    break
                if (outcome := _wait(process, until - self.elapsed())) != PASSED:
                    break
        last_line = path.read_text(errors="replace").strip().splitlines()[-1].strip("= ")
        self.record(name, outcome, f"{log}: {last_line[:100]}" if outcome != PASSED else "")
        return outcome == PASSED


def _wait(process: subprocess.Popen[bytes], seconds: float) -> str:
    try:
        return FAILED if process.wait(max(seconds - _GRACE_SECONDS, 0)) else PASSED
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        return CUT_OFF
    finally:
        # Its children too, which would hold the GPU's memory.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
