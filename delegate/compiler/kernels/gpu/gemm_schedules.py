"""Schedules for GEMM on a GPU, and their cost model."""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple

from delegate.compiler.codegen.nest import widest
from delegate.compiler.ir.steps import Step
from delegate.compiler.kernels.gemm import Gemm
from delegate.compiler.target import Target

_TILES = [(1, 1), (2, 1), (4, 1), (4, 2), (8, 2)]
_SIDES = (1, 2, 4, 8, 16, 32, 64, 128)
MOST_STAGED_WORDS = 64
_MOST_FETCHED = 8
"""Vectors of one factor that a work-item holds on their way to local memory."""
_MOST_LOCAL_BYTES = 32 * 1024
"""More would leave room for only one work-group on most compute units."""
_RESERVED_LOCAL_BYTES = 256

# The cost model counts the instructions of one work-item, as read from the generated source. No GPU has timed them.
_LANES = 4
_FETCH_WORK = 6
"""To address a vector, load it and store it in local memory."""
_LOOP_WORK = 10
_EPILOGUE_WORK = 30
_JOINING_WORK = 12
"""For each round of a work-group reduction."""
_ISSUE_INTERVAL = 2
"""A lone work-item issues at most every second cycle."""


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

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self._asdict().items())

    def tiles(self, gemm: Gemm) -> list[int]:
        return [gemm.group.size, -(-gemm.height // self.height), -(-gemm.columns.tiles // self.width)]


def ranked(gemm: Gemm, target: Target) -> list[Schedule]:
    """The best schedule for each register tile, team and group size, the most promising first."""
    word_bytes = max(gemm.dtype.itemsize, 4)
    most_items = widest(target.group_size, 256 if target.has_local_memory else 64)
    local_bytes = min(target.local_bytes, _MOST_LOCAL_BYTES)
    every = _candidates(
        most_items, local_bytes, word_bytes, gemm.columns.lanes, target.registers, target.has_local_memory
    )
    best: dict[tuple[int, ...], Schedule] = {}
    for schedule in sorted(every, key=functools.partial(_cost, gemm, target)):
        best.setdefault((schedule.rows, schedule.vectors, schedule.team, schedule.items), schedule)
    return list(best.values())


def gemm_rounds(step: Step, target: Target) -> float:
    """The estimated time of a contraction under its default schedule."""
    gemm = Gemm(step, target)
    return _cost(gemm, target, ranked(gemm, target)[0]) / target.round_cycles


def prologue_pays(target: Target, plain: Step, fused: Step) -> bool:
    """Whether a launch and a round trip through memory cost more than to compute the left factor for each tile."""
    gemm = Gemm(fused, target)
    work = gemm.group.size * gemm.height * gemm.words * (gemm.prologue_work + _LANES)
    cycles = max(work / (target.workers * target.issue_width), _LANES * gemm.prologue_work)
    apart = 1 + cycles / target.round_cycles + target.launch_rounds + gemm_rounds(plain, target)
    return gemm_rounds(fused, target) < apart


def _cost(gemm: Gemm, target: Target, schedule: Schedule) -> float:
    """In cycles. Large tiles load less for each multiplication. Small ones, and teams, fill a large device."""
    sums = schedule.rows * schedule.vectors
    per_word = _LANES * sums + schedule.rows + _LANES * schedule.vectors
    if schedule.words:
        waits = -(-gemm.words // schedule.words)
        staging = _FETCH_WORK * schedule.words * (schedule.height / 2 + schedule.width) / schedule.items
        staging += gemm.prologue_work * max(schedule.words * schedule.height / schedule.items, gemm.words_per_load)
        computing = schedule.words / schedule.team * per_word
    else:
        waits, staging = -(-gemm.words // (_LANES * schedule.team)), _LANES * schedule.rows * gemm.prologue_work
        # Neighbours share the lines that they load, most of all in a square group.
        lines = (schedule.height + schedule.width) / (schedule.down * schedule.across)
        computing = _LANES * (per_word + lines)
    finishing = sums * (_EPILOGUE_WORK + _JOINING_WORK * schedule.team.bit_length())
    work = waits * (staging + computing + _LOOP_WORK) + finishing
    groups, width = -(-math.prod(schedule.tiles(gemm)) // target.workers), target.issue_width
    # A lone group waits for memory at every stage.
    return max(
        groups * max(schedule.items, width / 4) / width * work, _ISSUE_INTERVAL * work + target.round_cycles * waits
    )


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
        return is_whole and holds and (staged + shared) * word_bytes + _RESERVED_LOCAL_BYTES <= local_bytes

    every = itertools.product(_TILES, _SIDES, _SIDES[:6], _SIDES[:5], _SIDES[2:7] if stages else [0])
    return list(filter(fits, (Schedule(*tile, *rest) for tile, *rest in every)))
