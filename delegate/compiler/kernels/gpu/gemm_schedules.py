"""Schedules for contractions on a GPU, and a rough model of their cost."""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple

from delegate.compiler.codegen.nest import widest
from delegate.compiler.kernels.gemm import Product
from delegate.compiler.target import Target

_TILES = [(1, 1), (2, 1), (4, 1), (4, 2), (8, 2)]
_SIDES = (1, 2, 4, 8, 16, 32, 64, 128)
_ROUND = 300
"""In cycles."""
_MOST_FETCHED = 8
"""Vectors of one factor that a work-item holds on their way to local memory."""


class Schedule(NamedTuple):
    """A group is `team` x `down` x `across` work-items, and each holds `rows` x `vectors` sums."""

    rows: int
    vectors: int
    down: int
    across: int
    team: int
    """Work-items that share each sum."""
    words: int
    """How much of the depth is staged in local memory at a time. With 0, each work-item loads its own factors."""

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

    @property
    def lanes(self) -> int:
        """Rows that one load takes from local memory."""
        return min(self.rows, 4)

    @property
    def pitch(self) -> int:
        """Of the staged left factor. More than the height, so that a row's words fall into different banks."""
        return self.height + self.lanes

    def tiles(self, product: Product) -> list[int]:
        return [product.group.size, -(-product.height // self.height), -(-product.columns.tiles // self.width)]


def ranked(product: Product, target: Target) -> list[Schedule]:
    """The best schedule for each register tile, team and group size, the most promising first."""
    word_bytes, most_items = max(product.dtype.itemsize, 4), widest(target.group_size, 256 if target.stages else 64)
    local_bytes = min(target.local_bytes, 32768)
    every = _candidates(most_items, local_bytes, word_bytes, product.columns.lanes, target.registers, target.stages)
    best: dict[tuple[int, ...], Schedule] = {}
    for schedule in sorted(every, key=functools.partial(_cost, product, target)):
        best.setdefault((schedule.rows, schedule.vectors, schedule.team, schedule.items), schedule)
    return list(best.values())


def least_cost(product: Product, target: Target) -> float:
    """In rounds."""
    return _cost(product, target, ranked(product, target)[0]) / _ROUND


def factor_cost(product: Product, target: Target) -> float:
    """The rounds that a kernel would take to store the left factor rather than have the prologue give it."""
    work = product.group.size * product.height * product.words * (product.prologue_work + 4)
    return 1 + max(work / (target.workers * issue_width(target)), 4 * product.prologue_work) / _ROUND


def issue_width(target: Target) -> int:
    """A compute unit issues for so many work-items at once."""
    return 128 if target.stages else 32


def _cost(product: Product, target: Target, schedule: Schedule) -> float:
    """Large tiles load less for each multiplication. Small ones, and teams, fill a large device."""
    sums = schedule.rows * schedule.vectors
    if schedule.words:
        waits = -(-product.words // schedule.words)
        staging = 6 * schedule.words * (schedule.height / 2 + schedule.width) / schedule.items
        staging += product.prologue_work * max(
            schedule.words * schedule.height / schedule.items, product.words_per_load
        )
        computing = schedule.words / schedule.team * (4 * sums + schedule.rows + 4 * schedule.vectors)
    else:
        waits, staging = -(-product.words // (4 * schedule.team)), 4 * schedule.rows * product.prologue_work
        # Neighbours share the lines that they load, most of all in a square group.
        lines = 4 * (schedule.height + schedule.width) / (schedule.down * schedule.across)
        computing = 16 * sums + 4 * schedule.rows + 16 * schedule.vectors + lines
    work = waits * (staging + computing + 10) + sums * (30 + 12 * schedule.team.bit_length())
    groups = -(-math.prod(schedule.tiles(product)) // target.workers)
    width = issue_width(target)
    # A lone group waits for memory at every stage.
    return max(groups * max(schedule.items, width / 4) / width * work, 2 * work + _ROUND * waits)


@functools.cache
def _candidates(
    most_items: int, local_bytes: int, word_bytes: int, lanes: int, registers: int, stages: bool
) -> list[Schedule]:
    def fits(schedule: Schedule) -> bool:
        sums = schedule.rows * schedule.vectors
        staged = schedule.words * (schedule.pitch + schedule.width * lanes)
        shared = (schedule.team > 1) * schedule.items * sums * lanes
        fetched = schedule.words * max(schedule.height // 2, schedule.width) / schedule.items
        is_whole = schedule.items in (most_items, most_items // 2) and (schedule.team <= schedule.words or not stages)
        holds = sums * word_bytes <= 4 * registers and fetched <= _MOST_FETCHED
        return is_whole and holds and (staged + shared) * word_bytes + 256 <= local_bytes

    every = itertools.product(_TILES, _SIDES, _SIDES[:6], _SIDES[:5], _SIDES[2:7] if stages else [0])
    return list(filter(fits, (Schedule(*tile, *rest) for tile, *rest in every)))
