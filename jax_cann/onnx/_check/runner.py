"""Has another process do all that a model could crash, hang or fill the memory with."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

LONGEST_STEP_SECONDS = 120


class RunError(Exception):
    """Says in one line why ONNX's code could not do a step."""


class Runner(contextlib.AbstractContextManager["Runner"]):
    _process: Any = None

    def __call__(self, method: str, argument: Any) -> Any:
        """Calls that method of the `Server` in child.py."""
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("child.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            )
        watchdog = threading.Timer(LONGEST_STEP_SECONDS, self._process.kill)
        watchdog.start()
        try:
            pickle.dump((method, argument), self._process.stdin)
            self._process.stdin.flush()
            has_worked, answer = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.__exit__()
            raise RunError(f"it crashed, or took over {LONGEST_STEP_SECONDS} s") from None
        finally:
            watchdog.cancel()
        if not has_worked:
            raise RunError(" ".join(answer.rpartition(" : ")[2].split())[:200])
        return answer

    def __exit__(self, *_: object) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()
