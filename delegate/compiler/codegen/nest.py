"""The axes that a kernel runs over, and how they are cut into tiles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from delegate.compiler.codegen.source import ZERO, Index, Source
from delegate.compiler.ir.views import View


@dataclass(eq=False)
class Axis:
    """A tile takes `block` vectors of `lanes` elements from it.

    The last tile, or the last vector, moves back to end where the axis does. It repeats some work and stores the same
    values again, and in return no kernel has a remainder loop or a test for the edge.
    """

    size: int
    strides: Mapping[View, int]
    lanes: int = 1
    block: int = 1

    @property
    def tiles(self) -> int:
        return -(-self.size // (self.lanes * self.block))

    @property
    def is_ragged(self) -> bool:
        """Whether the last tile overlaps the one before."""
        return self.size % (self.block * self.lanes) != 0

    def stride(self, view: View) -> int:
        return self.strides.get(view, 0)

    def position(self, source: Source, tile: Index, within: Index = ZERO) -> Index:
        """Where a vector of a tile begins."""
        start = tile * (self.block * self.lanes)
        if not self.is_ragged:
            return start + within * self.lanes
        if self.lanes == 1:
            return source.at_most(start, self.size - self.block, "start") + within
        return source.at_most(start + within * self.lanes, self.size - self.lanes, "start")


Point: TypeAlias = dict[Axis, Index]


def merged_axes(views: Iterable[View], order: Iterable[int]) -> list[Axis]:
    """The axes listed in `order`, without those of size one, and joined wherever every view continues across two."""
    listed, axes = list(views), list[Axis]()
    for number in order:
        axis = Axis(listed[0].shape[number], {view: view.strides[number] for view in listed})
        if axes and all(axes[-1].strides[view] == axis.size * axis.strides[view] for view in listed):
            axis.size *= axes.pop().size
        if axis.size > 1:
            axes.append(axis)
    return axes


def offset(view: View, point: Point) -> Index:
    return sum((index * axis.stride(view) for axis, index in point.items()), ZERO)


def tile_count(axes: Iterable[Axis]) -> int:
    return math.prod(axis.tiles for axis in axes)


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
