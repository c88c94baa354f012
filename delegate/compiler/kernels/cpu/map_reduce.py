"""Maps and reductions on a CPU."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from delegate.compiler.codegen.formulas import MOST_LANES
from delegate.compiler.codegen.nest import Axis, Point, tile_count, tile_points, widest
from delegate.compiler.codegen.prelude import WIDEST_JOINED
from delegate.compiler.codegen.writer import Site, Writer
from delegate.compiler.ir.expressions import LookUp
from delegate.compiler.ir.steps import Reduction, Step
from delegate.compiler.kernels.cpu.kernel import FLOATS_PER_LINE, CpuKernel
from delegate.compiler.kernels.cpu.register_transpose import crosswise, finish_square, folded
from delegate.compiler.kernels.map_reduce import MapReduce, TileReduction
from delegate.compiler.kernels.map_reduce_schedules import Costs, Schedule, default_schedule, ranked
from delegate.compiler.target import Config, Target
from delegate.sizes import always_at_least

_SPARE_REGISTERS = 2
_LEAST_INTERLEAVED, _MOST_INTERLEAVED = 6, 100
"""The cycles of a formula from which it pays, and the expressions beyond which it takes too long to build."""
_MANY_STORES = 4
"""As in Winograd's transforms. Such a step has enough to do at once, and no registers to spare."""
_LEAST_RAGGED = 8
"""Tiles along an axis, from which the overlap of the last matters little."""
_MOST_PAIRED_TAPS, _LEAST_PAIRED_ROWS = 25, 6
"""A tile of two rows has all its taps unrolled, and the last may repeat a row."""
_LONGEST_SQUARED = 64
"""Vectors in a sum."""
_TRANSPOSE_GAIN = 2
"""Over gathering each lane, as measured on Zen 3."""


class CpuMapReduce(MapReduce, CpuKernel):
    def __init__(self, step: Step, target: Target) -> None:
        super().__init__(step, target)
        self.cycles = self.schedule.cycles
        kept = self.schedule.kept
        # A row of so many results would outgrow the cache, and depth-first tiling cuts only between parts.
        count = len(kept) - 1 if len(step.stores) >= _MANY_STORES and len(kept) > 2 else None
        self.distribute(kept, count, self.schedule.reduced)

    def default_schedule(self, step: Step) -> Schedule:
        target = self.target
        if not step.core and all(x.dtype == np.int16 for x in step.epilogue):
            # The compiler narrows the arithmetic to the stored type, so a register holds twice as many.
            target = replace(target, lanes=min(2 * target.lanes, _most_lanes(step, target)))
        schedule = default_schedule(step, target, target.registers // 2 - _SPARE_REGISTERS, target.workers)
        self._pair_rows_of_windows(step, schedule)
        self._square_if_short(step, schedule)
        self._transpose_if_strided(step, schedule)
        self._widen_if_slow(step, schedule)
        return schedule

    def candidates(self) -> list[Config]:
        return ranked(self.step, self.schedule, self.target.registers // 2) if self.step.core else []

    def write_tile(self, writer: Writer, tile: Point) -> None:
        if not self.step.core and (across := next((axis for axis in tile if axis.block > axis.lanes == 1), None)):
            finish_square(writer, tile, across)
        elif not self.step.core:
            writer.finish_together(list(map(Site, tile_points(writer.source, tile))))
        elif isinstance(self.step.core, Reduction) and (across := _side_of_square(self.step, self.schedule)):
            reduction = TileReduction(writer, self.schedule, self.step.core)
            total = folded(writer, reduction.by_lane(tile), reduction.combined)
            first = tile_points(writer.source, tile)[0]
            writer.finish({replace(x, lanes=x.block) if x is across else x: at for x, at in first.items()}, total)
        else:
            super().write_tile(writer, tile)

    def _square_if_short(self, step: Step, schedule: Schedule) -> None:
        """Combining the lanes of each sum by itself, and a scalar epilogue, would take longer than a short sum."""
        lanes = schedule.reduced_lanes
        roomy = [axis for axis in schedule.kept if axis.room(self.target) >= lanes]
        is_short = lanes > 2 and tile_count(schedule.reduced) <= _LONGEST_SQUARED
        if is_short and roomy and tile_count(schedule.kept) > self.target.workers:
            for axis in schedule.kept:
                axis.block = lanes if axis is roomy[-1] else 1

    def _pair_rows_of_windows(self, step: Step, schedule: Schedule) -> None:
        """A depthwise layer waits for rows of its image from the second-level cache. Two rows of outputs share most.

        Integers gain nothing: they take less room, and their rescaling would spill.
        """
        if step.core is None or step.core.dtype.kind != "f":
            return
        if step.scope or len(schedule.kept) < 3 or len(schedule.reduced) != 2 or step.depth > _MOST_PAIRED_TAPS:
            return
        costs, (*_, down, across, channels), taps = Costs(step), schedule.kept, schedule.reduced[0]
        shared = (view for view in costs.inner_views if 0 < down.stride(view) < taps.size * taps.stride(view))
        image = next(shared, None)
        if image is None or channels.lanes == 1 or across.block == 1 or down.size < _LEAST_PAIRED_ROWS:
            return
        tiles = -(-across.size // (self.target.registers // 4))
        down.block, across.block, taps.block = 2, -(-across.size // tiles), taps.size
        schedule.image = image

    def _widen_if_slow(self, step: Step, schedule: Schedule) -> None:
        """A long formula waits for its own results, unless a tile has several vectors to work on."""
        along = next((axis for axis in schedule.kept if axis.lanes > 1), None)
        is_slow = Costs(step).outer >= _LEAST_INTERLEAVED or any(isinstance(x, LookUp) for x in step.epilogue)
        is_long = is_slow and len(step.epilogue) <= _MOST_INTERLEAVED and len(step.stores) < _MANY_STORES
        if along and is_long and not step.core and all(axis.block == 1 for axis in schedule.kept):
            vectors = along.room(self.target) // along.lanes
            counts = (x for x in (4, 2, 1) if x * along.lanes <= WIDEST_JOINED)
            along.block = next(x for x in counts if vectors % x == 0 or vectors >= _LEAST_RAGGED * x)

    def _transpose_if_strided(self, step: Step, schedule: Schedule) -> None:
        """If no axis is contiguous in every view, take the lanes along the one that is written, and load across it."""
        kept = schedule.kept
        if all(stride in (0, 1) for axis in kept if axis.lanes > 1 for stride in axis.strides.values()):
            return
        along = replace(kept[-1], lanes=widest(kept[-1].room(self.target), self.target.lanes))
        roomy = (axis for axis in kept[:-1] if axis.room(self.target) > 1)
        if across := next((axis for axis in roomy if crosswise(step, along, axis)), None):
            for axis in kept:
                axis.lanes = 1
            kept[-1], across.block = along, widest(across.size, FLOATS_PER_LINE)
            schedule.cycles /= _TRANSPOSE_GAIN


def _side_of_square(step: Step, schedule: Schedule) -> Axis | None:
    """The axis along which a tile has as many sums as each has lanes, if there is one."""
    blocked = [axis for axis in schedule.kept if axis.block > 1]
    is_square = (
        step.core and step.core.dtype.itemsize <= 4 and [axis.block for axis in blocked] == [schedule.reduced_lanes]
    )
    return blocked[0] if is_square else None


def _most_lanes(step: Step, target: Target) -> int:
    """Only clang has wider vectors than OpenCL, and their lanes cannot be named: they must move as a whole."""
    is_whole = all(view.strides[-1:] == (1,) for view in step.views) and not step.tables
    is_long = is_whole and always_at_least(step.shape[-1], 2 * MOST_LANES)
    return WIDEST_JOINED if target.is_native and is_long else MOST_LANES
