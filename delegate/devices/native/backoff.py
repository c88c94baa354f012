"""Using fewer threads while other programs have the cores.

A worker that loses its core in the middle of a task holds up the run for a whole time slice, which costs more than
the worker gains. One stall is only noise. After a second, runs leave some workers out for a while.
"""

from __future__ import annotations

import time

_CLEAN_RUNS = 3
"""With all workers and no stall, after which earlier stalls are forgotten."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
"""Seconds until all the workers are tried again. Each failed try makes the next pause longer."""
_GROWTH = 2.5


class Backoff:
    def __init__(self) -> None:
        self._suspicion = 0
        self._most = 0
        self._pause = self._until = 0.0

    def allowed(self, workers: int) -> int:
        """How many of these workers the next run should take."""
        return min(workers, self._most) if self._until and time.monotonic() < self._until else workers

    def note(self, workers: int, has_stalled: bool) -> None:
        """After a run that took this many."""
        if has_stalled:
            if self._suspicion:
                self._most = workers * 3 // 4
                self._pause = min(max(self._pause * _GROWTH, _FIRST_PAUSE), _LONGEST_PAUSE)
                self._until = time.monotonic() + self._pause
            self._suspicion = _CLEAN_RUNS
        elif self._suspicion and time.monotonic() >= self._until:
            self._suspicion -= 1
            if not self._suspicion:
                self._pause = self._until = 0.0
