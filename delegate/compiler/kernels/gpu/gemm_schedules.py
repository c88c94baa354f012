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
_STAGES = (4, 8, 16, 32, 64, 128)
_MOST_UNROLLED = 32
"""A work-item's loads from local memory in one stage. Intel's compiler holds the address of each in a register."""
_MOST_SUMS_IN_TURN = 8
"""In a loop over tiles, compilers keep the epilogue's addresses in registers too. With more sums, Intel's spills."""
_MOST_FETCHED = 8
"""Vectors of one factor that a work-item holds on their way to local memory."""
_MOST_LOCAL_BYTES = 32 * 1024
"""More would leave room for only one work-group on most compute units."""
_RESERVED_LOCAL_BYTES = 256

# Scalar registers, for a target that spills early. Past each limit, Intel's or Adreno's compiler spills.
_MOST_HELD = 84
"""Sums and fetches. The rest go to the factors of one multiplication and to local addresses."""
_MOST_FETCHING = 40
_MOST_WHILE_COMPUTING = 112
"""32 sums, a vector of the right factor, and all the loads for a vector of a 3x3 depthwise convolution."""
_PROLOGUE_REGISTERS = 24
_ADDRESS_REGISTERS = 2

# The cost model counts the instructions of one work-item, as read from compilers' listings. No GPU has timed them.
_LANES = 4
_FETCH_WORK = 10
"""To address a vector, load it and store it in local memory: 6 in NVIDIA's listings, and 12 or more in AMD's."""
_LOCAL_WORK = 3
"""For each word read from local memory, which serves a quarter to a half as many work-items as can multiply."""
_LOOP_WORK = 20
_STAGE_WORK = 20
"""What staging adds to that: two barriers, and the waits and copies around them."""
_EPILOGUE_WORK = 30
_JOINING_WORK = 8
"""For each partial sum that a member of a team reads and adds."""
_ISSUE_INTERVAL = 2
"""A lone work-item issues at most every second cycle."""
_BYTES_PER_CYCLE = 32
"""What a compute unit gets from the second-level cache: about an H100's published bandwidth, shared out."""


class RowBlock(NamedTuple):
    """What the products of a chain must agree on."""

    height: int
    items: int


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

    def tiles(self, gemm: Gemm | _Sizes) -> list[int]:
        sizes = _Sizes.of(gemm) if isinstance(gemm, Gemm) else gemm
        return [sizes.groups, -(-sizes.height // self.height), -(-sizes.vectors // self.width)]


class _Sizes(NamedTuple):
    """All that the cost model knows of a product, so that equal layers are ranked once."""

    groups: int
    height: int
    vectors: int
    lanes: int
    words: int
    word_bytes: int
    words_per_load: int
    prologue_work: int
    prologue_loads: int
    is_packed: bool

    @staticmethod
    def of(gemm: Gemm) -> _Sizes:
        shape = gemm.group.size, gemm.height, gemm.columns.tiles, gemm.columns.lanes, gemm.words
        left = gemm.words_per_load, gemm.prologue_work, gemm.prologue_loads
        return _Sizes(*shape, max(gemm.dtype.itemsize, 4), *left, gemm.right.is_constant)


def group_sizes(target: Target) -> tuple[int, int]:
    """The two that a product may have, the smaller first."""
    most = widest(target.group_size, 256 if target.has_local_memory else 64)
    return max(most // 2, 1), most


def longest_stage(words: int) -> int:
    """That any schedule has for this depth. Weights are padded to whole stages, which may add up to a third."""
    return max((stage for stage in _STAGES if 3 * (-words % stage) <= words), default=_STAGES[0])


def ranked(gemm: Gemm, target: Target) -> list[Schedule]:
    """The best schedule for each register tile, team and group size, the most promising first."""
    return _ranked(_Sizes.of(gemm), target)


def best_by_block(gemm: Gemm, target: Target) -> dict[RowBlock, Schedule]:
    """For a work-group that takes all the columns of its rows."""
    return _best_by_block(_Sizes.of(gemm), target)


def gemm_rounds(step: Step, target: Target) -> float:
    """The estimated time of a contraction under its default schedule."""
    sizes = _Sizes.of(Gemm(step, target))
    return _cost(sizes, target, _ranked(sizes, target)[0]) / target.round_cycles


def rounds_by_block(step: Step, target: Target) -> dict[RowBlock, float]:
    sizes = _Sizes.of(Gemm(step, target))
    best = _best_by_block(sizes, target).items()
    return {block: _cost(sizes, target, x, takes_all_columns=True) / target.round_cycles for block, x in best}


def prologue_pays(target: Target, plain: Step, fused: Step) -> bool:
    """Whether a launch and a round trip through memory cost more than to compute the left factor for each tile."""
    gemm = Gemm(fused, target)
    work = gemm.group.size * gemm.height * gemm.words * (gemm.prologue_work + _LANES)
    cycles = max(work / (target.workers * target.issue_width), _LANES * gemm.prologue_work)
    apart = 1 + cycles / target.round_cycles + target.launch_rounds + gemm_rounds(plain, target)
    return gemm_rounds(fused, target) < apart


@functools.lru_cache(256)
def _ranked(sizes: _Sizes, target: Target) -> list[Schedule]:
    best: dict[tuple[int, ...], Schedule] = {}
    for schedule in sorted(_possible(sizes, target), key=functools.partial(_cost, sizes, target)):
        best.setdefault((schedule.rows, schedule.vectors, schedule.team, schedule.items), schedule)
    return list(best.values())


@functools.lru_cache(256)
def _best_by_block(sizes: _Sizes, target: Target) -> dict[RowBlock, Schedule]:
    possible = (x for x in _possible(sizes, target) if x.rows * x.vectors <= _MOST_SUMS_IN_TURN)
    best: dict[RowBlock, Schedule] = {}
    for schedule in sorted(possible, key=functools.partial(_cost, sizes, target, takes_all_columns=True)):
        best.setdefault(RowBlock(schedule.height, schedule.items), schedule)
    return best


def _cost(sizes: _Sizes, target: Target, schedule: Schedule, takes_all_columns: bool = False) -> float:
    """In cycles. Large tiles load less for each multiplication. Small ones, and teams, fill a large device."""
    sums = schedule.rows * schedule.vectors
    products, operands = _LANES * sums, schedule.rows + _LANES * schedule.vectors
    if schedule.words:
        waits = -(-sizes.words // schedule.words)
        staging = _FETCH_WORK * schedule.words * (schedule.height / 2 + schedule.width) / schedule.items
        staging += _STAGE_WORK + sizes.prologue_work * max(
            schedule.words * schedule.height / schedule.items, sizes.words_per_load
        )
        computing = schedule.words / schedule.team * (products + _LOCAL_WORK * operands)
    else:
        waits, staging = -(-sizes.words // (_LANES * schedule.team)), _LANES * schedule.rows * sizes.prologue_work
        # Neighbours share the lines that they load, most of all in a square group.
        lines = (schedule.height + schedule.width) / (schedule.down * schedule.across)
        computing = _LANES * (products + operands + lines)
    joining = _JOINING_WORK * schedule.team if schedule.team > 1 else 0
    finishing = -(-sums // schedule.team) * (_EPILOGUE_WORK + joining)
    work = waits * (staging + computing + _LOOP_WORK) + finishing
    tiles, width = schedule.tiles(sizes), target.issue_width
    turns = tiles[-1] if takes_all_columns else 1
    groups = -(-math.prod(tiles) // (turns * target.workers))
    issuing = max(schedule.items, width / 4) / width * work
    loading = 4 * sizes.words * (schedule.height + _LANES * schedule.width) / _BYTES_PER_CYCLE
    # A lone group waits for memory at every stage.
    return turns * max(groups * (issuing + loading), _ISSUE_INTERVAL * work + target.round_cycles * waits)


def _possible(sizes: _Sizes, target: Target) -> list[Schedule]:
    local_bytes = min(target.local_bytes, _MOST_LOCAL_BYTES)
    stage = longest_stage(sizes.words) if target.has_local_memory else 0
    candidates = _candidates(group_sizes(target), local_bytes, sizes.word_bytes, sizes.lanes, target.registers, stage)
    return [x for x in candidates if not target.spills_early or _keeps_in_registers(sizes, x)]


def _keeps_in_registers(sizes: _Sizes, schedule: Schedule) -> bool:
    """Whether 128 scalar registers hold a work-item's sums, and what it fetches with the addresses of that."""
    sums = schedule.rows * schedule.vectors * sizes.lanes * sizes.word_bytes // 4
    lefts = -(-schedule.words * schedule.height // (schedule.items * sizes.words_per_load))
    rights = -(-schedule.words * schedule.width // schedule.items)
    # A word of the left factor is stored alone, so it takes a local address too.
    left = max(
        lefts * (2 * sizes.words_per_load + _ADDRESS_REGISTERS), _PROLOGUE_REGISTERS if sizes.prologue_work else 0
    )
    # A right factor that is not packed may have an address for each lane.
    fetching = left + rights * (sizes.lanes + _ADDRESS_REGISTERS * (1 if sizes.is_packed else sizes.lanes))
    computing = sums + rights * sizes.lanes + sizes.prologue_loads * sizes.words_per_load
    # Where the left factor's loads are too many for any tile, the smallest is left.
    can_compute = computing <= _MOST_WHILE_COMPUTING or schedule.rows == 1
    return fetching <= _MOST_FETCHING and sums + fetching <= _MOST_HELD and can_compute


@functools.cache
def _candidates(
    items: tuple[int, int], local_bytes: int, word_bytes: int, lanes: int, registers: int, most_words: int
) -> list[Schedule]:
    def fits(schedule: Schedule) -> bool:
        sums = schedule.rows * schedule.vectors
        staged = schedule.words * (schedule.pitch + schedule.width * lanes)
        shared = (schedule.team > 1) * schedule.items * sums * lanes
        fetched = schedule.words * max(schedule.height // 2, schedule.width) / schedule.items
        is_whole = schedule.items in items and (schedule.team <= schedule.words or not most_words)
        holds = sums * word_bytes <= 4 * registers and fetched <= _MOST_FETCHED
        is_short = (
            schedule.rows // schedule.lanes + schedule.vectors
        ) * schedule.words <= _MOST_UNROLLED * schedule.team
        return (
            is_whole and holds and is_short and max(staged, shared) * word_bytes + _RESERVED_LOCAL_BYTES <= local_bytes
        )

    stages = [words for words in _STAGES if words <= most_words] or [0]
    every = itertools.product(_TILES, _SIDES, _SIDES[:6], _SIDES[:6], stages)
    return list(filter(fits, (Schedule(*tile, *rest) for tile, *rest in every)))
