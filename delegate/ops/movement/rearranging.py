"""Ops that only choose where values stand. Each evaluation is also the op's shape rule and its lowering."""

from __future__ import annotations

import itertools
import math
import sys
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import integers, normalize_axis, placeholder, require
from delegate.ops.core.moving import Moving, along, read_integer
from delegate.sizes import OpenArray

_MOST_PARTS = 2**16
"""Far more outputs than a real node has. Without a limit, a bad option would have us list billions of them."""


class Rearranging(Moving):
    """`evaluate` may use only `shape`, `reshape`, `transpose` and basic indexing, which device views also have."""

    def shape(self, *inputs: Any) -> Shape | list[Shape]:
        has_open_values = any(isinstance(x, np.ndarray) and x.dtype.hasobject for x in inputs)
        empty: Any = OpenArray if has_open_values else placeholder
        result = self.evaluate(*(empty(x.shape) if isinstance(x, Tensor) else x for x in inputs))
        return [part.shape for part in result] if isinstance(result, list) else tuple(result.shape)


@dataclass(frozen=True)
class Reshape(Rearranging):
    name = "RESHAPE"
    options_table = "ReshapeOptions"
    static_inputs = (1,)
    new_shape: tuple[int, ...] = ()

    def evaluate(self, x: Array, shape: Array | None = None) -> Array:
        if shape is not None and shape.ndim == 1:
            sizes = tuple(integers(shape))
        else:  # Old converters wrote the shape of a scalar as [0].
            sizes = () if self.new_shape == (0,) else self.new_shape
        if any(size < -1 for size in sizes):
            raise ValueError(f"{list(sizes)} is not a shape")
        return x.reshape(sizes)


@dataclass(frozen=True)
class Squeeze(Rearranging):
    name = "SQUEEZE"
    options_table = "SqueezeOptions"
    squeeze_dims: tuple[int, ...] = ()

    def evaluate(self, x: Array) -> Array:
        axes = tuple({normalize_axis(axis, len(x.shape)) for axis in self.squeeze_dims})
        require(all(x.shape[axis] == 1 for axis in axes), f"axes {sorted(axes)} of {list(x.shape)} must have size 1")
        dropped = axes or [axis for axis, size in enumerate(x.shape) if size == 1]
        return x.reshape(tuple(size for axis, size in enumerate(x.shape) if axis not in dropped))


class ExpandDims(Rearranging):
    name = "EXPAND_DIMS"
    static_inputs = (1,)

    def evaluate(self, x: Array, axis: Array) -> Array:
        position = normalize_axis(read_integer(axis, "axis"), len(x.shape) + 1)
        return x.reshape((*x.shape[:position], 1, *x.shape[position:]))


class Transpose(Rearranging):
    name = "TRANSPOSE"
    static_inputs = (1,)

    def evaluate(self, x: Array, permutation: Array) -> Array:
        rank = len(x.shape)
        axes = [normalize_axis(axis, rank) for axis in integers(permutation)]
        require(sorted(axes) == list(range(rank)), f"{axes} is not a permutation of the axes of {list(x.shape)}")
        return x.transpose(axes)


class Slice(Rearranging):
    name = "SLICE"
    static_inputs = (1, 2)

    def evaluate(self, x: Array, begin: Array, size: Array) -> Array:
        require(begin.size == size.size == len(x.shape), "begin and size must have one value for each axis")
        ranges: list[Any] = []
        for start, length, limit in zip(integers(begin), integers(size), x.shape, strict=True):
            stop = limit if length == -1 else start + length
            require(0 <= start <= stop <= limit, f"{length} values from {start} do not fit an axis of {limit}")
            ranges.append(slice(start, stop))
        return x[(*ranges, ...)]


@dataclass(frozen=True)
class StridedSlice(Rearranging):
    name = "STRIDED_SLICE"
    options_table = "StridedSliceOptions"
    static_inputs = (1, 2, 3)
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    offset: bool = False

    def evaluate(self, x: Array, begin: Array, end: Array, strides: Array) -> Array:
        require(begin.size == end.size == strides.size, "begin, end and strides must have one length")
        bounds = zip(integers(begin), integers(end), integers(strides), strict=True)
        index = [self._entry(1 << position, *bound) for position, bound in enumerate(bounds)]
        require(index.count(...) <= 1, "its ellipsis_mask marks more than one axis")
        sliced = len(index) - index.count(None) - index.count(...)
        require(sliced <= len(x.shape), f"it slices {sliced} axes of an input of shape {list(x.shape)}")
        if ... in index:
            return x[tuple(index)]
        return self._with_late_axes(x, sliced, len(index))[(*index, ...)]

    def _with_late_axes(self, x: Array, sliced: int, entries: int) -> Array:
        """LiteRT heeds bits of `new_axis_mask` past the entries, but keeps the rank: each displaces a last axis.

        It then reads the input's first values in that shape, which are all of them if the displaced axes have size 1.
        """
        bits = (self.new_axis_mask & ~self.ellipsis_mask) >> entries
        sizes = iter(x.shape[sliced:])
        rest = [1 if bits >> position & 1 else next(sizes) for position in range(len(x.shape) - sliced)]
        shape = (*x.shape[:sliced], *rest)
        return x if shape == x.shape else x.reshape(-1)[: math.prod(shape)].reshape(shape)

    def _entry(self, bit: int, begin: int, end: int, stride: int) -> slice | int | EllipsisType | None:
        if self.ellipsis_mask & bit:
            return ...
        if self.new_axis_mask & bit:
            return None
        if self.shrink_axis_mask & bit:
            return 0 if self.begin_mask & bit else begin
        require(stride, "strides must not be zero")
        start = None if self.begin_mask & bit else begin
        if self.offset:
            end = _stop_after(end, (0 if stride > 0 else -1) if start is None else start)
        return slice(start, None if self.end_mask & bit else end, stride)


def _stop_after(length: int, start: int) -> int:
    """A run that starts from one end of an axis and reaches the other must not wrap around."""
    stop = start + length
    return stop if (stop < 0) == (start < 0) else sys.maxsize if start < 0 else -sys.maxsize


def _cut(x: Array, axis: int, sizes: list[int]) -> list[Array]:
    fits = all(size >= 0 for size in sizes) and sum(sizes) == x.shape[axis]
    require(fits, f"an axis of {x.shape[axis]} cannot be split into {sizes}")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [along(x, axis, slice(start, stop)) for start, stop in edges]


@dataclass(frozen=True)
class Split(Rearranging):
    name = "SPLIT"
    options_table = "SplitOptions"
    static_inputs = (0,)
    num_splits: int = 1

    def evaluate(self, axis: Array, x: Array) -> list[Array]:
        require(0 < self.num_splits <= _MOST_PARTS, f"it cannot make {self.num_splits} parts")
        position = normalize_axis(read_integer(axis, "axis"), len(x.shape))
        return _cut(x, position, [x.shape[position] // self.num_splits] * self.num_splits)


@dataclass(frozen=True)
class SplitV(Rearranging):
    name = "SPLIT_V"
    options_table = "SplitVOptions"
    static_inputs = (1, 2)
    num_splits: int = 1

    def evaluate(self, x: Array, sizes: Array, axis: Array) -> list[Array]:
        position, listed = normalize_axis(read_integer(axis, "axis"), len(x.shape)), integers(sizes)
        if -1 in listed:
            listed[listed.index(-1)] = x.shape[position] - sum(listed) - 1
        return _cut(x, position, listed)


@dataclass(frozen=True)
class Unpack(Rearranging):
    name = "UNPACK"
    options_table = "UnpackOptions"
    num: int = 0
    axis: int = 0

    def evaluate(self, x: Array) -> list[Array]:
        axis = normalize_axis(self.axis, len(x.shape))
        require(x.shape[axis] == self.num <= _MOST_PARTS, f"an axis of {x.shape[axis]} cannot make {self.num} parts")
        return [along(x, axis, index) for index in range(self.num)]


class ReverseV2(Rearranging):
    name = "REVERSE_V2"
    static_inputs = (1,)

    def evaluate(self, x: Array, axes: Array) -> Array:
        reversed_axes = {normalize_axis(axis, x.ndim) for axis in integers(axes)}
        require(len(reversed_axes) == axes.size, "an axis is named twice")
        ranges: list[Any] = [slice(None, None, -1 if axis in reversed_axes else 1) for axis in range(x.ndim)]
        return x[(*ranges, ...)]
