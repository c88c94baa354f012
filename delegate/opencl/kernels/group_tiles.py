"""Contractions on a GPU: a work-group stages both factors in local memory, and each work-item keeps a tile of sums."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from delegate.opencl.codegen.formulas import Vector
from delegate.opencl.codegen.nest import Axis, Point, offset, tile_points, widest
from delegate.opencl.codegen.routine import Routine, Writer
from delegate.opencl.codegen.source import Index, flattened
from delegate.opencl.kernels.distribution import GROUP, ITEM, joined
from delegate.opencl.kernels.products import Product
from delegate.opencl.steps import Contraction, Step
from delegate.opencl.target import Target


class Schedule(NamedTuple):
    """A group is `team` x `down` x `across` work-items, and each holds `rows` x `vectors` sums."""

    rows: int
    vectors: int
    down: int
    across: int
    team: int
    """Work-items that share each sum."""
    words: int
    """How much of the depth is staged at a time."""

    @property
    def items(self) -> int:
        return self.team * self.down * self.across

    @property
    def height(self) -> int:
        return self.down * self.rows

    @property
    def width(self) -> int:
        """In vectors."""
        return self.across * self.vectors


def generate(step: Step, core: Contraction, target: Target) -> Routine:
    product, writer = Product(step, core, target), Writer(step, target)
    product.columns.lanes = widest(product.columns.size, target.lanes)
    schedule = choose(product, target)
    _GroupTile(writer, product, schedule).write()
    description = ", ".join(f"{name} {value}" for name, value in schedule._asdict().items())
    return writer.for_groups("contraction", description, math.prod(_tiles(product, schedule)), schedule.items)


def _tiles(product: Product, schedule: Schedule) -> list[int]:
    rows = math.prod(axis.size for axis in product.rows)
    return [product.group.size, -(-rows // schedule.height), -(-product.columns.tiles // schedule.width)]


def choose(product: Product, target: Target) -> Schedule:
    """Large tiles load less for each multiplication. Small ones, and teams, fill a large device."""
    vector_bytes, most_items = product.columns.lanes * max(product.dtype.itemsize, 4), widest(target.group_size, 256)

    def cost(schedule: Schedule) -> float:
        sums, stages = schedule.rows * schedule.vectors, -(-product.words // schedule.words)
        staging = 6 * schedule.words * (schedule.height / 2 + schedule.width) / schedule.items
        computing = schedule.words / schedule.team * (4 * sums + schedule.rows + 4 * schedule.vectors)
        work = stages * (staging + computing + 10) + sums * (30 + 12 * schedule.team.bit_length())
        groups = -(-math.prod(_tiles(product, schedule)) // target.workers)
        # A compute unit issues for about 128 work-items at once, and a lone group waits for memory at every stage.
        return max(groups * max(schedule.items, 32) / 128 * work, 2 * work + 300 * stages)

    return min(_candidates(most_items, min(target.local_bytes, 32768), vector_bytes, target.registers), key=cost)


@functools.cache
def _candidates(most_items: int, local_bytes: int, vector_bytes: int, registers: int) -> list[Schedule]:
    def fits(schedule: Schedule) -> bool:
        staged = schedule.words * ((schedule.height + 1) * 8 + schedule.width * vector_bytes)
        shared = (schedule.team > 1) * schedule.items * schedule.rows * schedule.vectors * vector_bytes
        loads = schedule.words * max(schedule.height // 2, schedule.width) / schedule.items
        is_whole = schedule.items in (most_items, most_items // 2) and schedule.team <= schedule.words
        holds = schedule.rows * schedule.vectors <= registers and loads <= 8
        return is_whole and holds and staged + shared + 256 <= local_bytes

    tiles, sides = [(1, 1), (2, 1), (4, 1), (4, 2), (8, 2)], (1, 2, 4, 8, 16, 32, 64, 128)
    every = itertools.product(tiles, sides, sides[:6], (1, 2, 4, 8, 16), (4, 8, 16, 32, 64))
    return list(filter(fits, (Schedule(*tile, *rest) for tile, *rest in every)))


class _GroupTile:
    """Loads past the edge repeat the last row or column, and stores there are skipped."""

    def __init__(self, writer: Writer, product: Product, schedule: Schedule) -> None:
        self._writer, self._source, self._product, self._schedule = writer, writer.source, product, schedule
        self._group, down, self._tile = self._source.digits(GROUP, _tiles(product, schedule), "tile")
        self._top, self._height = down * schedule.height, math.prod(axis.size for axis in product.rows)
        self._stages = -(-product.words // schedule.words)
        # One more than the height, so that neighbouring words of a row fall into different banks.
        self._pitch = schedule.height + 1

    def write(self) -> None:
        source, schedule, product, writer = self._source, self._schedule, self._product, self._writer
        member, down, across = source.digits(ITEM, [schedule.team, schedule.down, schedule.across], "item")
        rows = [down + row * schedule.down for row in range(schedule.rows)]
        vectors = [across + vector * schedule.across for vector in range(schedule.vectors)]
        sums = [[product.new_sum(writer) for _ in vectors] for _ in rows]
        lefts = writer.scratch(Vector("", product.dtype), schedule.words * self._pitch, "lefts")
        rights = writer.scratch(sums[0][0], schedule.words * schedule.width, "rights")
        with source.loop(self._stages, "stage") as stage:
            self._stage(stage * schedule.words, lefts, rights)
            with source.loop(schedule.words // schedule.team, "share", pragma="unroll 8") as share:
                word, name = share * schedule.team + member, writer.formulas.named
                for row, totals in zip(rows, sums, strict=True):
                    left = name(f"{lefts}[{word * self._pitch + row}]", product.dtype, 1, "left")
                    for vector, total in zip(vectors, totals, strict=True):
                        right = name(f"{rights}[{word * schedule.width + vector}]", total.dtype, total.lanes, "right")
                        product.accumulate(writer, total, left, right)
        if schedule.team > 1:
            flat, stride = list(itertools.chain(*sums)), schedule.down * schedule.across
            joined(writer, flat, member, schedule.team, stride, schedule.items, lambda a, b: f"{a.text} + {b.text}")
        self._finish(sums, member, down, across)

    def _stage(self, first: Index, lefts: str, rights: str) -> None:
        """Loads come before the barrier, so that they overlap what other work-items still compute."""
        stores = self._left_stores(first, lefts) + self._right_stores(first, rights)
        if self._stages > 1:
            self._source.line("barrier(CLK_LOCAL_MEM_FENCE);")
        for line in stores:
            self._source.line(line)
        self._source.line("barrier(CLK_LOCAL_MEM_FENCE);")

    def _left_stores(self, first: Index, lefts: str) -> list[str]:
        product, schedule, run, stores = self._product, self._schedule, self._product.depth[-1], []
        count = 4 if run.stride(product.left) == 1 and run.size % (4 * run.lanes) == 0 else 1
        for guard, (row, chunk) in self._shares([schedule.height, schedule.words // count]):
            point = (
                {product.group: self._group} | self._row(self._top + row) | self._depth(first + chunk * count, count)
            )
            value = self._zeroed(product.left_word(self._writer, point, count), first + chunk * count)
            for lane in range(count):
                slot = (chunk * count + lane) * self._pitch + row
                stores.append(f"{guard}{lefts}[{slot}] = {value.text}{f'.s{lane}' * (count > 1)};")
        return stores

    def _right_stores(self, first: Index, rights: str) -> list[str]:
        product, schedule, stores = self._product, self._schedule, []
        for guard, (word, vector) in self._shares([schedule.words, schedule.width]):
            if product.right.is_constant:
                packed = product.packed(schedule.width, self._stages * schedule.words)
                at = flattened([self._group, self._tile, first + word, vector], packed.shape)
                value = product.right_words(self._writer, packed, at)
            else:
                point = {product.group: self._group} | self._depth(first + word, 1) | self._column(vector)
                value = product.right_words(self._writer, product.right, offset(product.right, point))
                value = self._zeroed(value, first + word)
            stores.append(f"{guard}{rights}[{word * schedule.width + vector}] = {value.text};")
        return stores

    def _shares(self, counts: list[int]) -> list[tuple[str, list[Index]]]:
        """This work-item's places in a staged block, each with the condition on which it is one."""
        total, items = math.prod(counts), self._schedule.items
        if total < items:
            return [
                (
                    f"if ({ITEM} < {total}) ",
                    self._source.digits(self._source.at_most(ITEM, total - 1, "share"), counts, "place"),
                )
            ]
        return [("", self._source.digits(ITEM + start, counts, "place")) for start in range(0, total, items)]

    def _zeroed(self, value: Vector, word: Index) -> Vector:
        """Past the depth both factors must be zero: infinity times zero is not."""
        if self._product.words % self._schedule.words == 0:
            return value
        text = f"{word} < {self._product.words} ? {value.text} : ({value.kind})(0)"
        return self._writer.formulas.named(text, value.dtype, value.lanes)

    def _row(self, number: Index) -> Point:
        return self._point(self._product.rows, self._source.at_most(number, self._height - 1, "row"), 1)

    def _depth(self, word: Index, count: int) -> Point:
        if self._product.words % self._schedule.words:
            word = self._source.at_most(word, self._product.words - count, "word")
        return self._point(self._product.depth, word, count)

    def _column(self, vector: Index) -> Point:
        columns = self._product.columns
        start = (self._tile * self._schedule.width + vector) * columns.lanes
        return {columns: self._source.at_most(start, columns.size - columns.lanes, "column")}

    def _point(self, axes: Sequence[Axis], number: Index, multiple: int) -> Point:
        """`multiple` divides the number and the innermost axis."""
        digits = self._source.digits(number, [axis.tiles for axis in axes], "digit")
        if multiple > 1:
            digits[-1] = self._source.index(str(digits[-1]), "aligned", multiple)
        return tile_points(self._source, dict(zip(axes, digits, strict=True)))[0]

    def _finish(self, sums: list[list[Vector]], member: Index, down: Index, across: Index) -> None:
        source, schedule, product = self._source, self._schedule, self._product
        array = self._writer.array(list(itertools.chain(*sums)))
        with self._writer.elements(array, [schedule.rows, schedule.vectors], "unroll") as (place, result):
            row, vector = self._top + down + place[0] * schedule.down, across + place[1] * schedule.across
            inside = f"{row} < {self._height} && {self._tile * schedule.width + vector} < {product.columns.tiles}"
            with source.block(f"if ({inside}" + f" && {member} == 0" * bool(member.terms) + ")"):
                self._writer.finish({product.group: self._group} | self._row(row) | self._column(vector), result)
