"""The axes that a kernel runs over, and how they are cut into tiles."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from delegate.compiler.codegen.source import ZERO, Index, Source
from delegate.compiler.ir.views import View
from delegate.compiler.target import Target
from delegate.sizes import Size, estimate, known_factor


@dataclass(eq=False)
class Axis:
    """A tile takes `block` vectors of `lanes` elements from it.

    The last tile, or the last vector, moves back to end where the axis does. It repeats some work and stores the same
    values again, and in return no kernel has a remainder loop or a test for the edge.
    """

    length: int
    """It may be an open size."""
    strides: Mapping[View, int]
    lanes: int = 1
    block: int = 1
    may_be_short: bool = False
    """Whether it must work when an open length is less than a tile. Each place of a tile then moves back by itself."""

    @functools.cached_property
    def size(self) -> int:
        """What schedules go by: its length or, if that is open, an estimate."""
        return max(estimate(self.length), 1) if self.is_open else self.length

    @property
    def is_open(self) -> bool:
        return isinstance(self.length, Size)

    @property
    def tiles(self) -> int:
        """Of `size`."""
        return -(-self.size // (self.lanes * self.block))

    @property
    def turns(self) -> int:
        """The tiles of its true length."""
        return (self.length + self.lanes * self.block - 1) // (self.lanes * self.block)

    @property
    def is_ragged(self) -> bool:
        """Whether the last tile may overlap the one before."""
        return known_factor(self.length) % (self.block * self.lanes) != 0

    @property
    def least_length(self) -> int:
        """That it can work with."""
        return self.lanes if self.lanes > 1 or self.may_be_short else self.block

    def room(self, target: Target) -> int:
        """How many elements a vector or a tile may take of it."""
        return self.size if target.spans_open_axes else known_factor(self.length)

    def stride(self, view: View) -> int:
        return self.strides.get(view, 0)

    def position(self, source: Source, tile: Index, within: Index = ZERO) -> Index:
        """Where a vector of a tile begins."""
        start = tile * (self.block * self.lanes)
        if not self.is_ragged:
            return start + within * self.lanes
        if self.lanes == 1 and not self.may_be_short:
            return source.at_most(start, self.length - self.block, "start") + within
        return source.at_most(start + within * self.lanes, self.length - self.lanes, "start")


Point: TypeAlias = dict[Axis, Index]


def merged_axes(views: Iterable[View], order: Iterable[int]) -> list[Axis]:
    """The axes listed in `order`, without those of size one, and joined wherever every view continues across two."""
    listed, axes = list(views), list[Axis]()
    for number in order:
        axis = Axis(listed[0].shape[number], {view: view.strides[number] for view in listed})
        if axes and all(axes[-1].strides[view] == axis.length * axis.strides[view] for view in listed):
            axis.length *= axes.pop().length
        if axis.length not in (0, 1):
            axes.append(axis)
    return axes


def offset(view: View, point: Point) -> Index:
    return sum((index * axis.stride(view) for axis, index in point.items()), ZERO)


def tile_count(axes: Iterable[Axis]) -> int:
    return math.prod(axis.tiles for axis in axes)


def turn_count(axes: Iterable[Axis]) -> int:
    return math.prod(axis.turns for axis in axes)


def located(source: Source, tile: Point, within: Sequence[Index]) -> Point:
    """From the number of a tile along each axis, and a place within the tile, to positions."""
    return {axis: axis.position(source, tile[axis], place) for axis, place in zip(tile, within, strict=True)}


def tile_points(source: Source, tile: Point) -> list[Point]:
    """Where each vector of a tile begins, the last axis varying fastest."""
    places = itertools.product(*([ZERO + place for place in range(axis.block)] for axis in tile))
    return [located(source, tile, within) for within in places]


def widest(size: int, most: int) -> int:
    """The most lanes that `size` elements fill."""
    return min(most, 1 << size.bit_length() - 1)
