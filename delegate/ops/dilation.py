"""Ops that treat every axis alike as they spread values out or reduce windows of them."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from delegate.graph import Array, Shape, Tensor, TensorType
from delegate.ops.base import NATIVE, integers, require
from delegate.ops.moving import Moving, along, require_scalar, with_axis
from delegate.ops.primitives import pad


def _dilated_size(size: int, factor: int) -> int:
    return max((size - 1) * factor + 1, 0)


def _dilated(x: Array, factors: Sequence[int], fill: Array) -> Array:
    """Each value gets an axis of its own, which is padded and merged back."""
    for axis, factor in enumerate(factors):
        if factor > 1 and (size := x.shape[axis]) > 1:
            margins = [(0, factor - 1 if other == axis + 1 else 0) for other in range(x.ndim + 1)]
            spread = pad(np.expand_dims(x, axis + 1), margins, fill).reshape(with_axis(x.shape, axis, size * factor))
            x = along(spread, axis, slice(_dilated_size(size, factor)))
    return x


def _require_positive(values: Sequence[int], rank: int, role: str) -> None:
    require(len(values) == rank and min(values, default=1) > 0, f"the {role} must be {rank} positive numbers")


class Dilate(Moving):
    name = "DILATE"
    types = NATIVE - {TensorType.STRING}
    static_inputs = (1,)

    def shape(self, x: Tensor, factors: Array, fill: Tensor) -> Shape:
        _require_positive(integers(factors), x.rank, "dilations")
        require_scalar(fill, "padding value")
        return tuple(map(_dilated_size, x.shape, integers(factors)))

    def evaluate(self, x: Array, factors: Array, fill: Array) -> Array:
        return _dilated(x, integers(factors), fill.reshape(()))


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
        for values, role in (window, "window's sizes"), (strides, "strides"), (dilations, "dilations"):
            _require_positive(integers(values), x.rank, role)
        return _count_windows(x.shape, window, strides, dilations)

    def evaluate(self, x: Array, initial: Array, window: Array, strides: Array, dilations: Array) -> Array:
        shape = (*_count_windows(x.shape, window, strides, dilations), *integers(window))
        steps = [
            step * factor
            for factors in (strides, dilations)
            for step, factor in zip(x.strides, integers(factors), strict=True)
        ]
        combine = _COMBINERS[self.reduce_function]
        reduced = combine.reduce(as_strided(x, shape, steps, writeable=False), tuple(range(x.ndim, 2 * x.ndim)))
        return np.asarray(combine(reduced, initial.reshape(()))).astype(x.dtype)


def _count_windows(shape: Shape, window: Array, strides: Array, dilations: Array) -> Shape:
    reaches = map(_dilated_size, integers(window), integers(dilations))
    return tuple(
        max((size - reach) // stride + 1, 0)
        for size, reach, stride in zip(shape, reaches, integers(strides), strict=True)
    )
