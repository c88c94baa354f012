"""The accumulators that one work-item keeps of a GEMM: where their factors lie, and where they go."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Sequence

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.nest import Axis, Point, offset, tile_points
from delegate.compiler.codegen.source import ZERO, Index
from delegate.compiler.ir.expressions import Call, Load
from delegate.compiler.ir.steps import Blocks, Step
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.gemm import Gemm
from delegate.compiler.kernels.gpu.gemm_schedules import Schedule
from delegate.compiler.kernels.gpu.kernel import BARRIER, GpuWriter
from delegate.sizes import known_factor

_LONG_EPILOGUE = 12
"""Operations and loads: more than a bias, a residual and an activation take, and fewer than integer rescaling."""
_LONG_FUNCTIONS = frozenset({"divide", "sqrt", "exp", "exp2", "expm1", "log", "log1p", "tanh", "power", "sin", "cos"})


def lanes_of(value: Vector) -> list[Vector]:
    if value.lanes == 1:
        return [value]
    return [Vector(f"{value.text}.s{lane}", value.dtype) for lane in range(value.lanes)]


def _has_long_epilogue(step: Step) -> bool:
    work = [expr for expr in step.epilogue if isinstance(expr, Call | Load)]
    return len(work) >= _LONG_EPILOGUE or any(isinstance(x, Call) and x.function in _LONG_FUNCTIONS for x in work)


class Tile(abc.ABC):
    """Places past the edge repeat the last row or column, and store the same values again.

    So the stores have no test for the edge. PoCL 7.1's optimizer was seen to drop one, and the clamp behind it too.
    """

    def __init__(
        self, writer: GpuWriter, gemm: Gemm, packed: Sequence[View], schedule: Schedule, place: Sequence[Index]
    ) -> None:
        """`packed` begins with the packed weights, if they are constant, and then the scales of their blocks.

        `place` has the tile's number along each of `Schedule.tiles`, and then the work-item's number.
        """
        self._packed = packed
        self._writer, self._source, self._gemm, self._schedule = writer, writer.source, gemm, schedule
        self._group, top, self._tile, self._item = place
        self._member, down, across = self._source.delinearize(
            self._item, [schedule.team, schedule.down, schedule.across], "item"
        )
        self._top, self._first_row = top * schedule.height, down * schedule.rows
        self._vectors = [across + vector * schedule.across for vector in range(schedule.vectors)]
        self._sums = [[gemm.new_accumulator(writer) for _ in self._vectors] for _ in range(schedule.rows)]
        self._count = gemm.words_per_load
        self._depth_words = -(-gemm.true_words // (schedule.words or 1)) * (schedule.words or 1)

    def write(self) -> None:
        self._multiply()
        if self._schedule.team > 1:
            self._finish_as_team()
            return
        # Column by column, so that the bias and the scales of only one are held at a time.
        for vector, totals in zip(self._vectors, zip(*self._sums, strict=True), strict=True):
            if len(totals) > 1 and self._writer.target.spills_early and _has_long_epilogue(self._writer.step):
                self._finish_in_loop(vector, totals)
            else:
                for row, total in enumerate(totals):
                    self._finish(ZERO + row, vector, total)

    def _finish_as_team(self) -> None:
        """Each member adds up its own share of the team's sums, in a fixed order, and runs the epilogue on those."""
        source, schedule, sums = self._source, self._schedule, list(itertools.chain(*self._sums))
        shared = self._writer.local_array(sums[0], len(sums) * schedule.items, "partial")
        for place, total in enumerate(sums):
            source.line(f"{shared}[{self._item + place * schedule.items}] = {total.text};")
        source.line(BARRIER)
        teams = schedule.items // schedule.team
        team = source.delinearize(self._item, [schedule.team, teams], "team")[1]
        with source.loop(len(sums), "number", self._member, schedule.team, "nounroll") as number:
            total = self._gemm.new_accumulator(self._writer)
            with source.loop(schedule.team, "member", pragma="unroll 4") as member:
                source.line(f"{total.text} += {shared}[{number * schedule.items + member * teams + team}];")
            row, vector = source.delinearize(number, [schedule.rows, schedule.vectors], "sum")
            self._finish(row, self._vectors[0] + vector * schedule.across, total)

    def _finish_in_loop(self, vector: Index, totals: Sequence[Vector]) -> None:
        """Written out for each row, a long epilogue has all its loads moved up, and spills.

        The sums move up after each turn, since an array of them would go to scratch memory.
        """
        with self._source.loop(len(totals), "finished", pragma="nounroll") as row:
            self._finish(row, vector, totals[0])
            self._source.line(" ".join(f"{this.text} = {below.text};" for this, below in itertools.pairwise(totals)))

    def _finish(self, row: Index, vector: Index, total: Vector) -> None:
        point = {self._gemm.group: self._group} | self._row(self._first_row + row) | self._column(vector)
        self._writer.finish(point, total)

    @abc.abstractmethod
    def _multiply(self) -> None:
        """Add this work-item's share of the depth to its sums."""

    def _accumulate(self, lefts: Sequence[Vector], rights: Sequence[Vector]) -> None:
        for left, totals in zip(lefts, self._sums, strict=True):
            for right, total in zip(rights, totals, strict=True):
                self._gemm.accumulate(self._writer, total, left, right)

    def _left(self, row: Index, depth: Point) -> Vector:
        point = {self._gemm.group: self._group} | self._row(row) | depth
        return self._gemm.left_word(self._writer, point, self._count)

    def _right(self, word: Index, vector: Index) -> Vector:
        gemm = self._gemm
        if gemm.blocks:
            return self._decoded(gemm.blocks, word, vector)
        if self._packed:
            return gemm.right_words(self._writer, self._packed[0], self._in_packed(self._packed[0], word, vector))
        point = {gemm.group: self._group} | self._depth(word, 1) | self._column(vector)
        return gemm.right_words(self._writer, gemm.right, offset(gemm.right, point))

    def _in_packed(self, packed: View, word: Index, vector: Index) -> Index:
        number = self._tile * self._schedule.width + vector
        if packed.shape[1] % self._schedule.width:
            number = self._source.at_most(number, packed.shape[1] - 1, "vector")
        return self._group * packed.strides[0] + number * packed.strides[1] + word * packed.strides[2]

    def _decoded(self, blocks: Blocks, word: Index, vector: Index) -> Vector:
        """Past the depth it repeats the last weights, which are finite and meet zeros."""
        gemm, source, (codes, scales) = self._gemm, self._source, self._packed

        def load(packed: View, position: Index) -> Vector:
            return self._writer.load(packed, self._in_packed(packed, position, vector), 1, gemm.columns.lanes)

        word = source.at_most(word, gemm.words - 1, "word") if self._depth_words != gemm.words else word
        number, field, byte = source.delinearize(word, [codes.shape[2], 8 // blocks.bits, 4], "code")
        block = (
            source.delinearize(word, [scales.shape[2], gemm.words // scales.shape[2]], "block")[0]
            if blocks.scales
            else None
        )
        shift = f"({byte * 8 + field * blocks.bits})"
        return gemm.decoded(self._writer, load(codes, number), shift, None if block is None else load(scales, block))

    def _row(self, row: Index) -> Point:
        number = self._top + row
        if known_factor(self._gemm.true_height) % self._schedule.height:
            number = self._source.at_most(number, self._gemm.true_height - 1, "row")
        return self._point(self._gemm.rows, number, 1)

    def _depth(self, word: Index, count: int) -> Point:
        if self._depth_words != self._gemm.true_words:
            word = self._source.at_most(word, self._gemm.true_words - count, "word")
        return self._point(self._gemm.depth, word, count)

    def _column(self, vector: Index) -> Point:
        columns, width = self._gemm.columns, self._schedule.width
        start = (self._tile * width + vector) * columns.lanes
        if known_factor(columns.length) % (width * columns.lanes):
            start = self._source.at_most(start, columns.length - columns.lanes, "column")
        return {columns: start}

    def _point(self, axes: Sequence[Axis], number: Index, multiple: int) -> Point:
        """`multiple` divides the number and the innermost axis."""
        digits = self._source.delinearize(number, [axis.turns for axis in axes], "digit")
        if multiple > 1:
            digits[-1] = self._source.index(str(digits[-1]), "aligned", multiple)
        return tile_points(self._source, dict(zip(axes, digits, strict=True)))[0]


class DirectTile(Tile):
    """Where local memory is ordinary memory, staging would only add traffic and barriers."""

    def _multiply(self) -> None:
        schedule, count = self._schedule, self._count
        with self._source.loop(self._gemm.true_words // count, "chunk", self._member, schedule.team) as chunk:
            depth = self._depth(chunk * count, count)
            rows = [lanes_of(self._left(self._first_row + row, depth)) for row in range(schedule.rows)]
            for lane, lefts in enumerate(zip(*rows, strict=True)):
                self._accumulate(lefts, [self._right(chunk * count + lane, vector) for vector in self._vectors])
