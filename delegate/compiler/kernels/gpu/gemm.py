"""GEMM on a GPU: a work-group takes a tile of the result, and each work-item keeps some of its accumulators."""

from __future__ import annotations

import math

from delegate.compiler.ir.steps import Step
from delegate.compiler.kernels.gemm import Gemm, GemmKernel
from delegate.compiler.kernels.gpu.gemm_schedules import MOST_STAGED_WORDS, Schedule, ranked
from delegate.compiler.kernels.gpu.item_tiles import DirectTile
from delegate.compiler.kernels.gpu.kernel import GpuKernel, GpuWriter
from delegate.compiler.kernels.gpu.staging import StagedTile
from delegate.compiler.kernels.tuned import picked, tuned_config
from delegate.compiler.kernels.weight_packing import Layout
from delegate.compiler.target import Config, Target


class GpuGemm(GemmKernel, GpuKernel):
    schedule: Schedule

    def __init__(self, step: Step, target: Target) -> None:
        super().__init__(step, target)
        self.gemm = gemm = Gemm(step, target)
        self.schedule = schedule = picked(ranked(gemm, target), tuned_config(step, target))
        self.parts, self.group_size = math.prod(schedule.tiles(gemm)), schedule.items
        self.has_barriers = schedule.words > 0 or schedule.team > 1
        columns, run = gemm.columns, gemm.depth[-1]
        self.has_overlaps = bool(gemm.height % schedule.height or columns.size % (schedule.width * columns.lanes))
        # Zeros follow the depth up to the end of the longest stage that any schedule has.
        stage = MOST_STAGED_WORDS if target.has_local_memory else 1
        self.layout = Layout(columns.lanes, -(-gemm.words // stage) * stage, run.lanes, run.size, in_panels=False)
        if gemm.blocks:
            self.layout = self.coded_layout(in_panels=False)

    def candidates(self) -> list[Config]:
        return [tuple(schedule) for schedule in ranked(self.gemm, self.target)]

    def write_group(self, writer: GpuWriter) -> None:
        packed = self.views[:2] if self.gemm.right.is_constant else []
        (StagedTile if self.schedule.words else DirectTile)(writer, self.gemm, packed, self.schedule).write()
