"""Checks that a row's contenders agree, then times them in turns."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.case import COPY_FLOOR, Case, Contender, to_numpy

_TURN_SECONDS, _SHORT_TURN_SECONDS = 0.03, 0.005
# Lets the last contender's threads stop spinning.
_PAUSE_SECONDS = 0.02
# Each holds its result's memory until it has run.
_MOST_QUEUED = 30
# A point within rounding of a pixel's edge may take another tap, or another slope.
_MOST_OUTLIERS = 2e-3
_MOST_COMPARED = 2**23


def _results(contender: Contender) -> list[np.ndarray]:
    return [to_numpy(result) for result in (contender.comparable or contender.run)()]


def _share_of_outliers(got: np.ndarray, want: np.ndarray, case: Case) -> float:
    # A large batch would take longer to compare than to time. A prime step meets every channel.
    step = 13 if want.size > _MOST_COMPARED else 1
    got, want = got.ravel()[::step], want.ravel()[::step]
    bound = case.tolerance * (np.abs(want) + np.sqrt(np.mean(np.square(want))))
    return float(np.mean(~(np.abs(got - want) <= bound)))


def check_agreement(case: Case) -> None:
    (first, reference), *others = case.contenders.items()
    expected, label = _results(reference), f"{case.name} ({case.direction})"
    for name, contender in others:
        if name == COPY_FLOOR:
            continue
        if contender.check_itself:
            contender.check_itself()
            continue
        results = _results(contender)
        if len(results) != len(expected):
            raise ValueError(f"{label}: {name} has {len(results)} results, not {len(expected)}")
        for want, got in zip(expected, results, strict=True):
            if want.shape != got.shape or _share_of_outliers(got, want, case) > _MOST_OUTLIERS:
                raise ValueError(f"{label}: {name} disagrees with {first}")


def one_turn(run: Callable[[], Any]) -> float:
    """The median time of a call. A first call warms the caches, unless it fills the turn."""
    time.sleep(_PAUSE_SECONDS)
    times: list[float] = []
    while sum(times) < _TURN_SECONDS or (len(times) < 3 and sum(times) < 5 * _TURN_SECONDS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def speed_up(run: Callable[[], Any], other: Callable[[], Any], rounds: int) -> float:
    """The median over many short pairs of turns, which a busy machine slows alike. For calls on
    one thread pool, which need no pause."""

    def turn(call: Callable[[], Any]) -> float:
        call()
        times: list[float] = []
        while sum(times) < _SHORT_TURN_SECONDS or len(times) < 2:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    ratios = []
    for _ in range(rounds):
        # Both orders, since the first of a pair finds the caches otherwise.
        first, second, third, fourth = map(turn, (run, other, other, run))
        ratios += [second / first, third / fourth]
    return statistics.median(ratios)


def _gpu_turn(queue: Callable[[], Any], run: Callable[[], Any]) -> float:
    """Calls queue up as in a training step, so that the host's work hides behind the device's."""

    def burst(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls - 1):
            queue()
        run()
        return (time.perf_counter() - start) / calls

    calls = min(max(int(_TURN_SECONDS / burst(1)), 1), _MOST_QUEUED)
    return burst(calls)


def measure(case: Case, rounds: int) -> dict[str, float]:
    """Seconds per call of each contender: the median of its turns."""
    turns: dict[str, list[float]] = {name: [] for name in case.contenders}
    for _ in range(rounds):
        for name, contender in case.contenders.items():
            queue, run = contender.queue, contender.run
            turns[name].append(_gpu_turn(queue, run) if queue else one_turn(run))
    return {name: statistics.median(times) for name, times in turns.items()}
