"""Timing loops, and the statistics of their results."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

_SETTLING_SECONDS = 0.1
"""A pause between engines, long enough for the previous one's threads to stop spinning and free their cores."""


@dataclass(frozen=True)
class Timing:
    """Statistics of `count` runs, in microseconds."""

    count: int
    mean: float
    median: float
    least: float
    most: float
    deviation: float

    @classmethod
    def of(cls, seconds: list[float]) -> Timing:
        times = [1e6 * each for each in seconds] or [0.0]
        mean, median = statistics.fmean(times), statistics.median(times)
        return cls(len(seconds), mean, median, min(times), max(times), statistics.pstdev(times))


def repeat(call: Callable[[], object], runs: int, min_seconds: float, max_seconds: float) -> list[float]:
    """The seconds of each call, made until both `runs` and `min_seconds` are reached or `max_seconds` is."""
    times: list[float] = []
    begun = now = time.perf_counter()
    while (len(times) < runs or now - begun < min_seconds) and (not times or now - begun < max_seconds):
        start = time.perf_counter()
        call()
        now = time.perf_counter()
        times.append(now - start)
    return times


def interleave(calls: Mapping[str, Callable[[], object]], rounds: int = 7, seconds: float = 0.15) -> dict[str, float]:
    """The median seconds of each call. They take turns, so that a change in the machine's load reaches them all."""
    medians: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(_SETTLING_SECONDS)
            call()
            medians[name].append(statistics.median(repeat(call, 3, seconds, 10 * seconds)))
    return {name: statistics.median(times) for name, times in medians.items()}
