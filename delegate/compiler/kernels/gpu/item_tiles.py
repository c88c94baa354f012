"""The sums that one work-item keeps of a contraction: where their factors lie, and where they go."""

from __future__ import annotations

import abc
import contextlib
import itertools
from collections.abc import Sequence

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.nest import Axis, Point, offset, tile_points
from delegate.compiler.codegen.source import Index, flattened
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.kernels.distribution import GROUP, ITEM, joined
from delegate.compiler.kernels.gemm import Product
from delegate.compiler.kernels.gpu.gemm_schedules import Schedule


def lanes_of(value: Vector) -> list[Vector]:
    return [Vector(value.text + f".s{lane}" * (value.lanes > 1), value.dtype) for lane in range(value.lanes)]


class Tile(abc.ABC):
    """Places past the edge repeat the last row or column, and store the same values again.

    So the stores have no test for the edge. PoCL 7.1's optimizer was seen to drop one, and the clamp behind it too.
    """

    def __init__(self, writer: Writer, product: Product, schedule: Schedule) -> None:
        self._writer, self._source, self._product, self._schedule = writer, writer.source, product, schedule
        self._group, top, self._tile = self._source.digits(GROUP, schedule.tiles(product), "tile")
        self._member, down, across = self._source.digits(ITEM, [schedule.team, schedule.down, schedule.across], "item")
        self._top, self._first_row = top * schedule.height, down * schedule.rows
        self._vectors = [across + vector * schedule.across for vector in range(schedule.vectors)]
        self._sums = [[product.new_sum(writer) for _ in self._vectors] for _ in range(schedule.rows)]
        self._count = product.words_per_load
        self._depth_words = -(-product.words // (schedule.words or 1)) * (schedule.words or 1)

    def write(self) -> None:
        schedule, sums = self._schedule, list(itertools.chain(*self._sums))
        self._multiply()
        if schedule.team > 1:
            stride = schedule.down * schedule.across
            joined(
                self._writer, sums, self._member, schedule.team, stride, schedule.items, "{0.text} + {1.text}".format
            )
        array = self._writer.array(sums)
        with (
            self._source.block(f"if ({self._member} == 0)") if schedule.team > 1 else contextlib.nullcontext(),
            self._writer.elements(array, [schedule.rows, schedule.vectors], "unroll") as ((row, vector), result),
        ):
            point = self._row(self._first_row + row) | self._column(self._vectors[0] + vector * schedule.across)
            self._writer.finish({self._product.group: self._group} | point, result)

    @abc.abstractmethod
    def _multiply(self) -> None:
        """Add this work-item's share of the depth to its sums."""

    def _accumulate(self, lefts: Sequence[Vector], rights: Sequence[Vector]) -> None:
        for left, totals in zip(lefts, self._sums, strict=True):
            for right, total in zip(rights, totals, strict=True):
                self._product.accumulate(self._writer, total, left, right)

    def _left(self, row: Index, word: Index) -> Vector:
        point = {self._product.group: self._group} | self._row(row) | self._depth(word, self._count)
        return self._product.left_word(self._writer, point, self._count)

    def _right(self, word: Index, vector: Index) -> Vector:
        product = self._product
        if product.right.is_constant:
            packed = product.packed(self._schedule.width, self._depth_words)
            at = flattened([self._group, self._tile, word, vector], packed.shape)
            return product.right_words(self._writer, packed, at)
        point = {product.group: self._group} | self._depth(word, 1) | self._column(vector)
        return product.right_words(self._writer, product.right, offset(product.right, point))

    def _row(self, row: Index) -> Point:
        number = self._top + row
        if self._product.height % self._schedule.height:
            number = self._source.at_most(number, self._product.height - 1, "row")
        return self._point(self._product.rows, number, 1)

    def _depth(self, word: Index, count: int) -> Point:
        if self._depth_words > self._product.words:
            word = self._source.at_most(word, self._product.words - count, "word")
        return self._point(self._product.depth, word, count)

    def _column(self, vector: Index) -> Point:
        columns, width = self._product.columns, self._schedule.width
        start = (self._tile * width + vector) * columns.lanes
        if columns.size % (width * columns.lanes):
            start = self._source.at_most(start, columns.size - columns.lanes, "column")
        return {columns: start}

    def _point(self, axes: Sequence[Axis], number: Index, multiple: int) -> Point:
        """`multiple` divides the number and the innermost axis."""
        digits = self._source.digits(number, [axis.tiles for axis in axes], "digit")
        if multiple > 1:
            digits[-1] = self._source.index(str(digits[-1]), "aligned", multiple)
        return tile_points(self._source, dict(zip(axes, digits, strict=True)))[0]


class DirectTile(Tile):
    """Where local memory is ordinary memory, staging would only add traffic and barriers."""

    def _multiply(self) -> None:
        schedule, count = self._schedule, self._count
        with self._source.loop(self._product.words // count, "chunk", self._member, schedule.team) as chunk:
            rows = [lanes_of(self._left(self._first_row + row, chunk * count)) for row in range(schedule.rows)]
            for lane, lefts in enumerate(zip(*rows, strict=True)):
                self._accumulate(lefts, [self._right(chunk * count + lane, vector) for vector in self._vectors])
