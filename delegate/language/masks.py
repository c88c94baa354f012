"""Attention masks: what each token may see of the cache."""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.graph import Array

_HIDDEN_SHARE = 0.7
"""A float mask hides with this share of the lowest float, as LiteRT-LM's does, so that adding a score is safe."""


def hidden_score(dtype: np.dtype[Any]) -> float:
    return _HIDDEN_SHARE * float(np.finfo(dtype).min)


class CausalMask:
    """Lets each row see its own position and those before it. Moving it writes only the columns that change."""

    def __init__(self, array: Array) -> None:
        self._rows = array[0, 0]
        self._seen: float = True if array.dtype == np.bool_ else 0.0
        self._hidden: float = False if array.dtype == np.bool_ else hidden_score(array.dtype)
        self._triangle = np.where(np.tri(len(self._rows), dtype=bool), self._seen, self._hidden).astype(array.dtype)
        self._rows[:] = self._hidden
        self._start = 0

    def move_to(self, start: int) -> None:
        """`start` is the position of the first row."""
        length = len(self._rows)
        self._rows[:, self._start : start] = self._seen
        self._rows[:, start : start + length] = self._triangle
        self._rows[:, start + length : self._start + length] = self._hidden
        self._start = start
