"""Reducing the windows of a tensor, along every axis alike."""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import NATIVE, integers, require
from delegate.ops.core.moving import Moving, require_scalar
from delegate.ops.movement.dilation import dilated_size, require_positive


class WindowFunction(enum.IntEnum):
    UNSUPPORTED = 0
    ADD = 1
    MUL = 2
    MINIMUM = 3
    MAXIMUM = 4
    ALL = 5
    ANY = 6


_COMBINERS: dict[WindowFunction, np.ufunc] = {
    WindowFunction.ADD: np.add,
    WindowFunction.MUL: np.multiply,
    WindowFunction.MINIMUM: np.minimum,
    WindowFunction.MAXIMUM: np.maximum,
    WindowFunction.ALL: np.logical_and,
    WindowFunction.ANY: np.logical_or,
}


@dataclass(frozen=True)
class ReduceWindow(Moving):
    name = "REDUCE_WINDOW"
    options_table = "ReduceWindowOptions"
    types = NATIVE
    static_inputs = (2, 3, 4)
    reduce_function: WindowFunction = WindowFunction.UNSUPPORTED

    def shape(self, x: Tensor, initial: Tensor, window: Array, strides: Array, dilations: Array) -> Shape:
        require(self.reduce_function in _COMBINERS, "it names no function to reduce with")
        require_scalar(initial, "initial value")
        return count_windows(x.shape, *map(integers, (window, strides, dilations)))

    def evaluate(self, x: Array, initial: Array, window: Array, strides: Array, dilations: Array) -> Array:
        combine = _COMBINERS[self.reduce_function]
        taps = window_view(x, *map(integers, (window, strides, dilations)))
        reduced = combine.reduce(taps, tuple(range(x.ndim, taps.ndim)))
        return np.asarray(combine(reduced, initial.reshape(()))).astype(x.dtype)


def count_windows(shape: Shape, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Shape:
    """How many windows fit along each axis."""
    for values, role in (window, "window's sizes"), (strides, "strides"), (dilations, "dilations"):
        require_positive(values, len(shape), role)
    axes = zip(shape, map(dilated_size, window, dilations), strides, strict=True)
    return tuple(max((size - reach) // stride + 1, 0) for size, reach, stride in axes)


def window_view(x: Array, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Array:
    """A view of a NumPy array with the axes (*windows, *taps)."""
    shape = (*count_windows(x.shape, window, strides, dilations), *window)
    # A factor larger than its axis is never stepped over, and could overflow.
    steps = map(operator.mul, x.strides * 2, map(min, (*strides, *dilations), x.shape * 2))
    return as_strided(x, shape, list(steps), writeable=False)
