"""Device memory, and strided views of it. Moving data about is, wherever possible, only a new view."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from delegate.graph import Array, Shape
from delegate.sizes import Scope, estimate, exact_quotient, is_open, position_in, span_of

Axes: TypeAlias = tuple[int, ...]
MOST_VARIABLES = 2048
"""In the formulas of a plan's open sizes."""
_MOST_WRITTEN_OUT = 8192
"""Elements to which `regroup` may expand a constant. More would crowd the first-level cache."""


@dataclass(eq=False)
class Buffer:
    """A block of elements. Unless it is mutable, each is written at most once in a run."""

    dtype: np.dtype[Any]
    size: int
    data: Array | Callable[[], Array] | None = None
    """A constant's flat values. Packed weights have a function that makes them, so that only one exists at a time."""
    base: Buffer | None = None
    """For the result of a partial update: the buffer whose values it has wherever no step writes."""
    is_mutable: bool = False
    """True for state, and for a buffer that is updated in place. Lowering writes to neither; `mutation` does."""

    def values(self) -> Array:
        assert self.data is not None
        return self.data() if callable(self.data) else self.data

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class View(NamedTuple):
    """Strides and the offset count elements. An axis of one has stride 0, so that equal views compare equal."""

    buffer: Buffer
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def dense(buffer: Buffer, shape: Shape, order: Axes | None = None) -> View:
        """All of `buffer`. `order` lists the axes from the outermost in memory to the innermost."""
        strides, stride = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis], stride = stride, stride * shape[axis]
        return View(buffer, (), ()).restrided(zip(shape, strides, strict=True))

    @staticmethod
    def new(dtype: Any, shape: Shape, order: Axes | None = None) -> View:
        return View.dense(Buffer(np.dtype(dtype), math.prod(shape)), shape, order)

    @staticmethod
    def of(array: Array) -> View:
        """A constant. It keeps the array's order in memory and its broadcasting, so weights are not copied."""
        distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        order = _by_stride(distinct.shape, distinct.strides)
        data = distinct.transpose(order).ravel()
        return View.dense(Buffer(data.dtype, data.size, data), distinct.shape, order).broadcast_to(array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.buffer.data is not None

    @property
    def is_broadcast(self) -> bool:
        return any(size != 1 and stride == 0 for size, stride in self.axes())

    @property
    def layout(self) -> tuple[object, ...]:
        """All but which buffer it is."""
        return self.dtype, self.buffer.size, self.shape, self.strides, self.offset

    @property
    def order(self) -> Axes:
        """The axes from the outermost in memory to the innermost."""
        return _by_stride(self.shape, self.strides)

    def array(self) -> Array:
        """The values of a constant."""
        strides = [stride * self.dtype.itemsize for stride in self.strides]
        return as_strided(self.buffer.values()[self.offset :], self.shape, strides, writeable=False)

    def axes(self, chosen: Iterable[int] | None = None) -> list[tuple[int, int]]:
        """(size, stride) pairs."""
        return [(self.shape[i], self.strides[i]) for i in (range(len(self.shape)) if chosen is None else chosen)]

    def runs(self, chosen: Iterable[int] | None = None) -> list[tuple[int, int]]:
        """The runs of evenly spaced elements: like `axes`, without those of size one, and merged where possible."""
        merged: list[tuple[int, int]] = []
        for size, stride in self.axes(chosen):
            if merged and merged[-1][1] == size * stride:
                merged[-1] = (merged[-1][0] * size, stride)
            elif size != 1:
                merged.append((size, stride))
        return merged

    def restrided(self, axes: Iterable[tuple[int, int]], moved: int = 0) -> View:
        pairs = list(axes)
        shape, strides = tuple(size for size, _ in pairs), tuple(0 if size == 1 else step for size, step in pairs)
        return View(self.buffer, shape, strides, self.offset + moved)

    def transpose(self, order: Iterable[int]) -> View:
        return self.restrided(self.axes(order))

    def broadcast_to(self, shape: Shape) -> View:
        strides = (0,) * (len(shape) - len(self.shape)) + self.strides
        return View(self.buffer, shape, strides, self.offset)

    def reshape(self, shape: Shape) -> View | None:
        """None if no strides give that shape."""
        if self.size == 0:
            return View.dense(self.buffer, shape)
        runs, axes, remaining, stride = self.runs(), [], 1, 0
        for size in reversed(shape):
            if remaining == 1 and size != 1 and runs:
                remaining, stride = runs.pop()
            if (left := exact_quotient(remaining, size)) is None:
                return None
            axes.append((size, stride))
            remaining, stride = left, stride * size
        return self.restrided(reversed(axes)) if remaining == 1 and not runs else None

    def regroup(self, shape: Shape) -> View | None:
        """Like `reshape`, but where no strides will do, a small constant is written out as far as it must be."""
        found = self.reshape(shape)
        if found or not self.is_constant:
            return found
        spans = [span for span, stride in zip(_spans(self.shape), self.strides, strict=True) if stride != 0]
        varies = [any(_overlap(own, span) for own in spans) for span in _spans(shape)]
        distinct = [size if varying else 1 for size, varying in zip(shape, varies, strict=True)]
        steps = [low if varying else 0 for (low, _), varying in zip(_spans(shape), varies, strict=True)]
        if (
            is_open((*distinct, *steps, *itertools.chain(*spans), self.offset))
            or math.prod(distinct) > _MOST_WRITTEN_OUT
        ):
            return None
        flat = np.tensordot(steps, np.indices(distinct), 1)
        strides = (stride for stride in self.strides if stride != 0)
        places = sum((flat % end // start * x for (start, end), x in zip(spans, strides, strict=True)), 0 * flat)
        return View.of(self.buffer.values()[self.offset + places]).broadcast_to(shape)

    def select(self, index: Sequence[slice | int | None]) -> View:
        """NumPy's basic indexing, with an entry for every axis."""
        remaining, axes, moved = iter(self.axes()), [], 0
        for entry in index:
            size, stride = (1, 0) if entry is None else next(remaining)
            if entry is None or isinstance(entry, slice):
                start, length, step = span_of(size, entry or slice(None))
                axes.append((length, stride * step))
            else:
                start = position_in(size, entry)
            moved += stride * start
        return self.restrided(axes, moved)

    def along(self, axis: int, part: slice) -> View:
        return self.select([part if other == axis else slice(None) for other in range(len(self.shape))])

    def part(self, axis: int, start: int, length: int) -> View:
        """Like `along`, for a run that is known to lie within the axis."""
        axes = self.axes()
        axes[axis] = length, self.strides[axis]
        return self.restrided(axes, start * self.strides[axis])

    def follow(self, source: View, target: View) -> View | None:
        """This view, which is indexed like `source`, indexed like `target` instead.

        None unless those two list the same elements, and strides can express the change.
        """
        if source == target:
            return self
        if source.size != target.size or source.is_broadcast:
            return None
        wanted = target.transpose(target.order)
        if source.transpose(source.order).reshape(wanted.shape) != wanted:
            return None
        moved = self.transpose(source.order).regroup(wanted.shape)
        return moved and moved.transpose(target.order.index(axis) for axis in range(len(target.shape)))


def size_table(scope: Scope) -> View:
    """The value of each of the scope's variables, which kernels with open sizes read."""
    table: View = scope.table or View.new(np.int32, (MOST_VARIABLES,))
    scope.table = table
    return table


def _by_stride(shape: Shape, strides: Sequence[int]) -> Axes:
    return tuple(sorted(range(len(shape)), key=lambda axis: (shape[axis] != 1, -abs(estimate(strides[axis])))))


def _overlap(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Whether a step along one axis can change the index along the other. Both are given as `_spans`."""
    return exact_quotient(second[0], first[1]) is None and exact_quotient(first[0], second[1]) is None


def _spans(shape: Shape) -> list[tuple[int, int]]:
    """For each axis, the flat distance of one step along it, and that of its whole length."""
    return [(math.prod(shape[axis + 1 :]), math.prod(shape[axis:])) for axis in range(len(shape))]
