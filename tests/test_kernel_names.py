"""The kernels share a namespace. Where two of its types share a name, the linker silently gives
both the same member functions, unless the compiler has inlined them all."""

import re
from collections import Counter
from pathlib import Path

CPP = Path(__file__).parents[1] / "cpp"


def test_no_two_kernel_headers_define_the_same_type():
    headers = [*CPP.glob("ops/*/*.h"), *CPP.glob("simd/*.h")]
    definition = re.compile(r"^(?:class|struct|union|enum(?: class)?) (\w+) [:{]", re.MULTILINE)
    counts = Counter(name for path in headers for name in definition.findall(path.read_text()))
    assert counts["Planner"] == 1
    assert [name for name, count in counts.items() if count > 1] == []
