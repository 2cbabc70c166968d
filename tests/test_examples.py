import re
import subprocess
import sys

import pytest

from examples import data_parallel


def test_two_processes_train_as_one_does():
    printed = subprocess.check_output(
        [sys.executable, data_parallel.__file__], text=True, timeout=120
    )
    first, last = map(float, re.search(r"on 2 processes: (\S+) -> (\S+)", printed).groups())
    alone = data_parallel.train(*data_parallel.batch())
    assert [first, last] == pytest.approx([alone[0], alone[-1]], rel=1e-3)
    assert last < first / 100
