"""Ops that treat every axis alike as they spread values out or reduce windows of them."""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from delegate.graph import Array, Shape, Tensor, TensorType
from delegate.ops.base import NATIVE, integers, require
from delegate.ops.moving import Moving, along, require_scalar, with_axis
from delegate.ops.primitives import pad


def dilated_size(size: int, factor: int) -> int:
    return max((size - 1) * factor + 1, 0)


def dilated(x: Array, factors: Sequence[int], fill: Array) -> Array:
    """Each value gets an axis of its own, which is padded and merged back."""
    for axis, factor in enumerate(factors):
        if factor > 1 and (size := x.shape[axis]) > 1:
            margins = [(0, factor - 1 if other == axis + 1 else 0) for other in range(x.ndim + 1)]
            spread = pad(np.expand_dims(x, axis + 1), margins, fill).reshape(with_axis(x.shape, axis, size * factor))
            x = along(spread, axis, slice(dilated_size(size, factor)))
    return x


def require_positive(values: Sequence[int], rank: int, role: str) -> None:
    require(len(values) == rank and min(values, default=1) > 0, f"the {role} must be {rank} positive numbers")


class Dilate(Moving):
    name = "DILATE"
    types = NATIVE - {TensorType.STRING}
    static_inputs = (1,)

    def shape(self, x: Tensor, factors: Array, fill: Tensor) -> Shape:
        require_positive(integers(factors), x.rank, "dilations")
        require_scalar(fill, "padding value")
        return tuple(map(dilated_size, x.shape, integers(factors)))

    def evaluate(self, x: Array, factors: Array, fill: Array) -> Array:
        return dilated(x, integers(factors), fill.reshape(()))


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
    types = NATIVE - {TensorType.STRING}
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
