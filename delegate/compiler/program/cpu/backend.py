"""The stages for a CPU."""

from __future__ import annotations

import itertools
from dataclasses import replace

from delegate.compiler.fusion.merging import fuse
from delegate.compiler.instructions import DOT_PAIRS, MATRIX_PRODUCT
from delegate.compiler.ir.steps import Attention, Computation, Contraction, Step, phases_of
from delegate.compiler.kernels.cpu.attention import CpuAttention
from delegate.compiler.kernels.cpu.block_gemm import CpuBlockGemm
from delegate.compiler.kernels.cpu.decoding_attention import CpuDecodingAttention, suits_decoding
from delegate.compiler.kernels.cpu.gemm import CpuGemm
from delegate.compiler.kernels.cpu.kernel import CpuKernel
from delegate.compiler.kernels.cpu.map_reduce import CpuMapReduce
from delegate.compiler.kernels.cpu.matrix_gemm import CpuMatrixGemm
from delegate.compiler.kernels.cpu.pair_gemm import CpuPairGemm
from delegate.compiler.kernels.cpu.rows import row_kernel
from delegate.compiler.kernels.gemm import Gemm
from delegate.compiler.kernels.sharing import share_kernels
from delegate.compiler.program.backend import Backend, Group, Phase
from delegate.compiler.program.cpu.task_table import TaskTable

_GEMMS: dict[str | None, type[CpuGemm]] = {MATRIX_PRODUCT: CpuMatrixGemm, DOT_PAIRS: CpuPairGemm}


class CpuBackend(Backend):
    def fuse(self, lowered: Computation) -> Computation:
        return replace(lowered, steps=fuse(lowered.steps, lowered.results))

    def group(self, fused: Computation) -> list[Phase]:
        return [[Group([step]) for step in phase] for phase in phases_of(fused.steps)]

    def schedule(self, phases: list[Phase], fused: Computation) -> TaskTable:
        steps = [step for phase in phases for group in phase for step in group.steps]
        jobs = share_kernels(steps, self.target, self.kernel)
        needy = {step: job for step, job in zip(steps, jobs, strict=True) if job.kernel.spare_length != 0}
        narrow = CpuBackend(replace(self.target, spans_open_axes=False))
        for job, twin in zip(needy.values(), share_kernels(list(needy), self.target, narrow.kernel), strict=True):
            job.narrow = twin
        remaining = iter(jobs)
        return TaskTable([list(itertools.islice(remaining, len(phase))) for phase in phases], fused, self.target)

    def kernel(self, step: Step) -> CpuKernel:
        if isinstance(step.core, Contraction):
            if step.core.blocks:
                return CpuBlockGemm(step, self.target)
            return _GEMMS.get(Gemm(step, self.target).function, CpuGemm)(step, self.target)
        if isinstance(step.core, Attention):
            return (CpuDecodingAttention if suits_decoding(step, self.target) else CpuAttention)(step, self.target)
        return row_kernel(step, self.target) or CpuMapReduce(step, self.target)
