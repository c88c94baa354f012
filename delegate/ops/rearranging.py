"""Ops that only choose where values stand. Each evaluation is also the op's shape rule and its lowering."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

from delegate.graph import Array, Shape, Tensor
from delegate.ops.base import NATIVE, KnownOp, integers, normalize_axis, placeholder, require


class Rearranging(KnownOp):
    """`evaluate` may use only `shape`, `reshape`, `transpose` and basic indexing, which device views also have."""

    types = NATIVE

    def shape(self, *inputs: Any) -> Shape | list[Shape]:
        result = self.evaluate(*(placeholder(x.shape) if isinstance(x, Tensor) else x for x in inputs))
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
        require(all(size >= -1 for size in sizes), f"{list(sizes)} is not a shape")
        return x.reshape(placeholder(x.shape).reshape(sizes).shape)


@dataclass(frozen=True)
class Squeeze(Rearranging):
    name = "SQUEEZE"
    options_table = "SqueezeOptions"
    squeeze_dims: tuple[int, ...] = ()

    def evaluate(self, x: Array) -> Array:
        axes = tuple({normalize_axis(axis, len(x.shape)) for axis in self.squeeze_dims})
        return x.reshape(placeholder(x.shape).squeeze(axes or None).shape)


class ExpandDims(Rearranging):
    name = "EXPAND_DIMS"
    static_inputs = (1,)

    def evaluate(self, x: Array, axis: Array) -> Array:
        position = normalize_axis(axis.item(), len(x.shape) + 1)
        return x.reshape((*x.shape[:position], 1, *x.shape[position:]))


class Transpose(Rearranging):
    name = "TRANSPOSE"
    static_inputs = (1,)

    def evaluate(self, x: Array, permutation: Array) -> Array:
        return x.transpose([normalize_axis(axis, len(x.shape)) for axis in integers(permutation)])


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
        bounds = zip(integers(begin), integers(end), integers(strides), strict=True)
        index = [self._entry(1 << position, *bound) for position, bound in enumerate(bounds)]
        return x[tuple(index) if ... in index else (*index, ...)]

    def _entry(self, bit: int, begin: int, end: int, stride: int) -> slice | int | EllipsisType | None:
        if self.ellipsis_mask & bit:
            return ...
        if self.new_axis_mask & bit:
            return None
        if self.shrink_axis_mask & bit:
            return 0 if self.begin_mask & bit else begin
        stop = begin + end if self.offset else end
        return slice(None if self.begin_mask & bit else begin, None if self.end_mask & bit else stop, stride)


def _along(x: Array, axis: int, entry: slice | int) -> Array:
    return x[(*[slice(None)] * axis, entry, ...)]


def _cut(x: Array, axis: int, sizes: list[int]) -> list[Array]:
    fits = min(sizes) >= 0 and sum(sizes) == x.shape[axis]
    require(fits, f"an axis of {x.shape[axis]} cannot be split into {sizes}")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [_along(x, axis, slice(start, stop)) for start, stop in edges]


@dataclass(frozen=True)
class Split(Rearranging):
    name = "SPLIT"
    options_table = "SplitOptions"
    static_inputs = (0,)
    num_splits: int = 1

    def evaluate(self, axis: Array, x: Array) -> list[Array]:
        require(self.num_splits > 0, "the number of splits must be positive")
        position = normalize_axis(axis.item(), len(x.shape))
        return _cut(x, position, [x.shape[position] // self.num_splits] * self.num_splits)


@dataclass(frozen=True)
class SplitV(Rearranging):
    name = "SPLIT_V"
    options_table = "SplitVOptions"
    static_inputs = (1, 2)
    num_splits: int = 1

    def evaluate(self, x: Array, sizes: Array, axis: Array) -> list[Array]:
        position, listed = normalize_axis(axis.item(), len(x.shape)), integers(sizes)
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
        return [_along(x, axis, index) for index in range(x.shape[axis])]


@dataclass(frozen=True)
class BlockShuffle(Rearranging):
    block_size: int = 1

    def _sizes(self, x: Array) -> Shape:
        require(len(x.shape) == 4 and self.block_size > 0, "the input must have rank 4, and blocks a positive size")
        return (*x.shape, self.block_size)


class DepthToSpace(BlockShuffle):
    name = "DEPTH_TO_SPACE"
    options_table = "DepthToSpaceOptions"

    def evaluate(self, x: Array) -> Array:
        batch, height, width, channels, block = self._sizes(x)
        blocks = x.reshape((batch, height, width, block, block, channels // block**2))
        return blocks.transpose((0, 1, 3, 2, 4, 5)).reshape((batch, height * block, width * block, blocks.shape[5]))


class SpaceToDepth(BlockShuffle):
    name = "SPACE_TO_DEPTH"
    options_table = "SpaceToDepthOptions"

    def evaluate(self, x: Array) -> Array:
        batch, height, width, channels, block = self._sizes(x)
        rows, columns = height // block, width // block
        blocks = x.reshape((batch, rows, block, columns, block, channels))
        return blocks.transpose((0, 1, 3, 2, 4, 5)).reshape((batch, rows, columns, channels * block**2))
