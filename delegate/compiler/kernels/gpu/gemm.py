"""GEMM on a GPU: a work-group takes a tile of the result, and each work-item keeps some of its accumulators."""

from __future__ import annotations

import math

from delegate.compiler.ir.steps import Step
from delegate.compiler.kernels.gemm import Gemm, GemmKernel
from delegate.compiler.kernels.gpu.gemm_schedules import RowBlock, Schedule, best_by_block, longest_stage, ranked
from delegate.compiler.kernels.gpu.item_tiles import DirectTile
from delegate.compiler.kernels.gpu.kernel import BARRIER, GROUP, ITEM, GpuKernel, GpuWriter
from delegate.compiler.kernels.gpu.staging import StagedTile
from delegate.compiler.kernels.tuned import picked, tuned_config
from delegate.compiler.kernels.weight_packing import Layout
from delegate.compiler.target import Config, Target
from delegate.sizes import known_factor


class GpuGemm(GemmKernel, GpuKernel):
    schedule: Schedule

    def __init__(self, step: Step, target: Target, block: RowBlock | None = None) -> None:
        """In a chain of products, a work-group takes all the tiles of its `block` of rows in turn."""
        super().__init__(step, target)
        self.gemm = gemm = Gemm(step, target)
        schedule = (
            best_by_block(gemm, target)[block] if block else picked(ranked(gemm, target), tuned_config(step, target))
        )
        self.schedule, self._turns = schedule, schedule.tiles(gemm)[-1] if block else 1
        rows, vectors = -(-gemm.true_height // schedule.height), -(-gemm.columns.turns // schedule.width)
        self._tiles = [gemm.group.length, rows, vectors // self._turns]
        self.parts, self.group_size = math.prod(self._tiles), schedule.items
        self.has_barriers = schedule.words > 0 or schedule.team > 1
        columns, run = gemm.columns, gemm.depth[-1]
        height, width = known_factor(gemm.true_height), known_factor(columns.length)
        self.has_overlaps = bool(height % schedule.height or width % (schedule.width * columns.lanes))
        # Zeros follow the depth up to the end of the longest stage that any schedule has.
        stage = longest_stage(gemm.words) if target.has_local_memory else 1
        self.layout = Layout(columns.lanes, -(-gemm.words // stage) * stage, run.lanes, run.size, in_panels=False)
        if gemm.blocks:
            self.layout = self.coded_layout(in_panels=False)

    def candidates(self) -> list[Config]:
        return [tuple(schedule) for schedule in ranked(self.gemm, self.target)]

    def write_group(self, writer: GpuWriter) -> None:
        packed = self.views[:2] if self.gemm.right.is_constant else []
        source = writer.source
        group, top, first = source.delinearize(GROUP, self._tiles, "tile")
        with source.loop(self._turns, "turn", pragma="nounroll") as turn:
            tile = StagedTile if self.schedule.words else DirectTile
            tile(
                writer, self.gemm, packed, self.schedule, (group, top, first + turn, writer.unhoisted(ITEM, turn))
            ).write()
            if self._turns > 1 and self.has_barriers:
                source.line(BARRIER)
