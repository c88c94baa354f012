"""Maps and reductions on a CPU."""

from __future__ import annotations

from dataclasses import replace

from delegate.compiler.codegen.nest import Point, widest
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.ir.steps import Step
from delegate.compiler.kernels.cpu.kernel import CpuKernel
from delegate.compiler.kernels.cpu.register_transpose import crosswise, finish_square
from delegate.compiler.kernels.map_reduce import MapReduce
from delegate.compiler.kernels.map_reduce_schedules import Schedule, default_schedule, ranked
from delegate.compiler.target import Config, Target

_FLOATS_PER_LINE = 16
_SPARE_REGISTERS = 2
_TRANSPOSE_GAIN = 2
"""Over gathering each lane, as measured on Zen 3."""


class CpuMapReduce(MapReduce, CpuKernel):
    def __init__(self, step: Step, target: Target) -> None:
        super().__init__(step, target)
        self.cycles = self.schedule.cycles
        self.distribute(self.schedule.kept, reduced=self.schedule.reduced)

    def default_schedule(self, step: Step) -> Schedule:
        target = self.target
        schedule = default_schedule(step, target, target.registers // 2 - _SPARE_REGISTERS, target.workers)
        self._transpose_if_strided(step, schedule)
        return schedule

    def candidates(self) -> list[Config]:
        return ranked(self.step, self.schedule, self.target.registers // 2) if self.step.core else []

    def write_tile(self, writer: Writer, tile: Point) -> None:
        if not self.step.core and (across := next((axis for axis in tile if axis.block > 1), None)):
            finish_square(writer, tile, across)
        else:
            super().write_tile(writer, tile)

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
            kept[-1], across.block = along, widest(across.size, _FLOATS_PER_LINE)
            schedule.cycles /= _TRANSPOSE_GAIN
