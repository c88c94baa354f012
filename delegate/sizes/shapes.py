"""NumPy's rules for shapes, for those that hold open sizes too."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from delegate.sizes.symbolic import Size, is_open, maximum, minimum

_Shape: TypeAlias = tuple[int, ...]
_BEYOND_ANY_AXIS = 2**31 - 1
"""Converters write this, or more, for the end of an axis."""


class Span(NamedTuple):
    """What a slice takes of an axis."""

    start: int
    length: int
    step: int


def span_of(size: int, part: slice) -> Span:
    if not is_open((size, part.start, part.stop)):
        picked = range(size)[part]
        return Span(picked.start if picked else 0, len(picked), picked.step)
    step = operator.index(part.step or 1)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: int | None, default: int) -> int:
        if given is None:
            return default
        if not isinstance(given, Size) and abs(given) >= _BEYOND_ANY_AXIS:
            return high if given > 0 else low
        return maximum(given + size, low) if given < 0 else minimum(given, high)

    start, stop = bound(part.start, low if step > 0 else high), bound(part.stop, high if step > 0 else low)
    return Span(start, maximum(-((start - stop) // step), 0), step)


def position_in(size: int, index: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for an axis of {size}")
    return index + size if index < 0 else index


def basic_index(index: Any, rank: int) -> list[Any]:
    """The same index with an entry for every axis, and no ellipsis."""
    entries = list(index) if isinstance(index, tuple) else [index]
    if ... not in entries:
        entries.append(...)
    position, named = entries.index(...), sum(entry is not None for entry in entries) - 1
    entries[position : position + 1] = [slice(None)] * (rank - named)
    return [entry if entry is None or isinstance(entry, slice | Size) else operator.index(entry) for entry in entries]


def reshaped(shape: _Shape, *wanted: Any) -> _Shape:
    """The shape that `reshape(*wanted)` gives."""
    sizes = tuple(wanted[0]) if len(wanted) == 1 and isinstance(wanted[0], tuple | list) else wanted
    if not is_open((*shape, *sizes)):
        return tuple(_empty(shape).reshape(sizes).shape)
    count, known = math.prod(shape), [size for size in sizes if size >= 0]
    result = tuple(size if size >= 0 else count // math.prod(known) for size in sizes)
    if len(known) < len(sizes) - 1 or math.prod(result) != count:
        raise ValueError(f"cannot reshape {list(shape)} into {list(sizes)}")
    return result


def broadcast_shapes(*shapes: _Shape) -> _Shape:
    if not any(map(is_open, shapes)):
        return np.broadcast_shapes(*shapes)
    result = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        # Sizes with one formula are not compared with 1, so that they may be 1 at run time.
        first, *others = dict.fromkeys(size for size in sizes if isinstance(size, Size) or size != 1) or [1]
        for other in others:
            if other != first and other != 1:
                if first != 1:
                    raise ValueError("the shapes do not broadcast")
                first = other
        result.append(first)
    return tuple(reversed(result))


def with_stand_ins(function: Callable[[Any], Any], shape: _Shape) -> _Shape:
    """The shape that a function gives an array, if it only adds axes of 1 or drops them."""
    kept = iter([size for size in shape if size != 1])
    result = function(_empty(tuple(1 if size == 1 else 2 for size in shape)))
    return tuple(1 if size == 1 else next(kept) for size in result.shape)


def _empty(shape: _Shape) -> NDArray[Any]:
    return np.empty(shape, np.dtype([]))


class OpenArray:
    """An array that has an open shape and no values, on which an op's evaluation doubles as its shape rule."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape, self.ndim = tuple(shape), len(shape)

    def reshape(self, *wanted: Any) -> OpenArray:
        return OpenArray(reshaped(self.shape, *wanted))

    def transpose(self, axes: Sequence[int]) -> OpenArray:
        return OpenArray([self.shape[axis] for axis in axes])

    def __getitem__(self, index: Any) -> OpenArray:
        remaining, shape = iter(self.shape), []
        for entry in basic_index(index, self.ndim):
            if entry is None or isinstance(entry, slice):
                shape.append(1 if entry is None else span_of(next(remaining), entry).length)
            else:
                position_in(next(remaining), entry)
        return OpenArray(shape)
