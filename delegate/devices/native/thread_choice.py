"""Whether a short plan is quicker on several threads or on one.

That depends on what a cache line costs to move between two cores, which differs several times over within one
processor, and on whether the workers have gone to sleep since the last run. Both change while a program runs, so now
and then each way is timed. They give the same results, bit for bit.
"""

from __future__ import annotations

import time

from delegate.devices.interface import Run

_LONGEST = 400e-6
"""Seconds. A plan that takes longer on several threads does not gain from one."""
_TRIAL_RUNS = 5
_FIRST_INTERVAL, _LONGEST_INTERVAL = 64, 1024
"""Runs between two trials. They get so rare that their slower runs stay out of the 99th percentile."""


class ThreadChoice:
    def __init__(self, shared: Run, alone: Run) -> None:
        self._shared, self._alone, self._best = shared, alone, shared
        self._interval, self._until_trial = _FIRST_INTERVAL, 0
        self._shared_times: list[float] = []
        self._alone_times: list[float] = []

    def run(self) -> None:
        if self._until_trial:
            self._until_trial -= 1
            self._best()
        elif len(self._shared_times) < _TRIAL_RUNS:
            self._shared_times.append(_timed(self._shared))
        elif len(self._alone_times) < _TRIAL_RUNS and _median(self._shared_times) < _LONGEST:
            self._alone_times.append(_timed(self._alone))
        else:
            self._choose()
            self._best()

    def _choose(self) -> None:
        is_alone = self._alone_times and _median(self._alone_times) < _median(self._shared_times)
        self._best = self._alone if is_alone else self._shared
        self._shared_times, self._alone_times = [], []
        self._until_trial, self._interval = self._interval, min(2 * self._interval, _LONGEST_INTERVAL)


def _timed(run: Run) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _median(times: list[float]) -> float:
    """Importing `statistics` would add to every start."""
    return sorted(times)[len(times) // 2]
