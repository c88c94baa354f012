"""The input shapes that some ranges stand for."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from delegate.graph import Shape

ShapeRange: TypeAlias = tuple[range, ...]


class ShapeSets:
    """The shapes of several inputs go together in order. An input that is given one shape keeps it throughout."""

    def __init__(self, ranges: Mapping[str, Sequence[ShapeRange]]) -> None:
        self._ranges = ranges
        counts = {name: sum(map(_count, own)) for name, own in ranges.items()}
        self.count = max(counts.values(), default=1)
        if any(count not in (1, self.count) for count in counts.values()):
            raise ValueError(f"each input needs one shape, or {self.count} as another has")
        self._counts = counts
        self.are_listed = all(_count(each) == 1 for own in ranges.values() for each in own)
        """Whether each was given by itself, and none as part of a range."""

    def sample(self, most: int) -> Iterator[dict[str, Shape]]:
        """The two ends, and then others in no order. They are all there if there are at most so many."""
        others = random.Random(0).sample(range(self.count), min(self.count, most))
        for number in dict.fromkeys([self.count - 1, 0, *others]):
            yield {name: _shape(own, number % self._counts[name]) for name, own in self._ranges.items()}


def _count(shapes: ShapeRange) -> int:
    return math.prod(map(len, shapes))


def _shape(ranges: Sequence[ShapeRange], number: int) -> Shape:
    for shapes in ranges:
        if number < _count(shapes):
            places = np.unravel_index(number, [len(axis) for axis in shapes])
            return tuple(axis[place] for axis, place in zip(shapes, places, strict=True))
        number -= _count(shapes)
    raise IndexError(number)
