"""Winograd's minimal filters for three taps, each given along one side of a tile."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from delegate.graph import Array


class Transforms(NamedTuple):
    """Transformed inputs are multiplied by transformed filters, point by point, and the sums are transformed back."""

    outputs: int
    of_inputs: Callable[..., list[Any]]
    of_filters: Array
    """A matrix of whole numbers. Results come out `scale` times too large along each side."""
    of_sums: Callable[..., list[Any]]
    scale: int

    @property
    def points(self) -> int:
        return self.outputs + 2

    @property
    def filter_growth(self) -> int:
        """The most by which both sides together can magnify a weight."""
        return int(np.abs(self.of_filters).sum(axis=1).max()) ** 2


def _inputs_for_two(a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    return [a - c, b + c, c - b, b - d]


def _sums_for_two(a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    return [a + b + c, b - c - d]


def _inputs_for_four(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> list[Any]:
    even, odd, far_even, far_odd = e - c * 4, d - b * 4, e - c, (d - b) * 2
    return [(a - c) * 4 + far_even, even + odd, even - odd, far_even + far_odd, far_even - far_odd, f - d - far_odd * 2]


def _sums_for_four(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> list[Any]:
    even, odd, far_even, far_odd = b + c, b - c, d + e, d - e
    return [a + even + far_even, odd + far_odd * 2, even + far_even * 4, odd + far_odd * 8 + f * 2]


F2 = Transforms(2, _inputs_for_two, np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]), _sums_for_two, 2)
"""F(2,3) only adds, subtracts and halves values from within an output's window. So in floats an outlier or a NaN stays
in its own windows, and a window of zeros gives exactly zero."""

_FILTERS_FOR_FOUR = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 12]])
F4 = Transforms(4, _inputs_for_four, _FILTERS_FOR_FOUR, _sums_for_four, 24)
"""F(4,3) mixes in values from outside an output's window, and relies on them to cancel, which only integers do. It
magnifies an input 100 times at most, so a byte still fits 16 bits."""
