"""Whether compiling would be repaid."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

# Timed on two Zen 3 cores, from a few nodes to ResNet-50.
_LEAST_COMPILE_SECONDS, _COMPILE_SECONDS_PER_NODE = 0.25, 0.012
_LEAST_SHARE = 1 / 16
"""Of a partition's time, which a size must take for a somewhat quicker plan to matter."""
_LEAST_RUNS = 3
_MOST_SIZES = 4096


def compile_seconds(nodes: int) -> float:
    return _LEAST_COMPILE_SECONDS + nodes * _COMPILE_SECONDS_PER_NODE


class Spending:
    """The time that a partition has run at each size without an exact plan.

    Compiling once that equals the time to compile never costs more than twice the best choice in hindsight.
    """

    def __init__(self, nodes: int) -> None:
        self._price, self._total = compile_seconds(nodes), 0.0
        self._seconds: dict[Hashable, float] = {}
        self._runs = Counter[Hashable]()

    def add(self, size: Hashable, seconds: float, is_on_device: bool) -> bool:
        """Count a run, and say whether the size has now earned its plan."""
        if len(self._seconds) > _MOST_SIZES:
            self._seconds, self._runs, self._total = {}, Counter(), 0.0
        self._seconds[size] = spent = self._seconds.get(size, 0.0) + seconds
        self._runs[size] += 1
        self._total += seconds
        matters = not is_on_device or spent >= _LEAST_SHARE * self._total
        return spent >= self._price and self._runs[size] >= _LEAST_RUNS and matters
