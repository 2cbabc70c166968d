"""Looks for few nodes whose staying in float32 mends a model."""

import time
from collections.abc import Callable, Sequence

from tqdm import tqdm

_LONGEST_SECONDS = 120


def fewest(names: Sequence[str], holds: Callable[[set[str]], bool]) -> tuple[list[str], bool]:
    """Starts from all the names, which must hold, and drops ever smaller runs of them.

    Errors do not always shrink as more is kept, so every set on the way is one that was seen to
    hold. Returns the last, and whether the search ended before its time was up.
    """
    kept, size, end = list(names), len(names), time.monotonic() + _LONGEST_SECONDS
    # It shows only once the search has run for a while.
    with tqdm(desc="narrowing down", unit=" runs", delay=2, mininterval=1, leave=False) as progress:
        while size > 1:
            size = (min(size, len(kept)) + 1) // 2
            # From the outputs backwards, so that a cause stays and what follows from it goes.
            for start in reversed(range(0, len(kept), size)):
                if time.monotonic() > end:
                    return kept, False
                if (fewer := kept[:start] + kept[start + size :]) and holds(set(fewer)):
                    kept = fewer
                progress.set_postfix_str(f"{len(kept)} nodes kept", refresh=False)
                progress.update()
    return kept, True
