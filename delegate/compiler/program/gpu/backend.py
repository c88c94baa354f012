"""The stages for a GPU."""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import replace

from delegate.compiler.fusion.merging import fuse
from delegate.compiler.ir.steps import Attention, Computation, Contraction, Step, phases_of
from delegate.compiler.kernels.gpu.attention import GpuAttention
from delegate.compiler.kernels.gpu.gemm import GpuGemm
from delegate.compiler.kernels.gpu.gemm_schedules import RowBlock, prologue_pays
from delegate.compiler.kernels.gpu.kernel import GpuKernel
from delegate.compiler.kernels.gpu.map_reduce import GpuMapReduce
from delegate.compiler.kernels.sharing import share_kernels
from delegate.compiler.program.backend import Backend, Group, Phase
from delegate.compiler.program.gpu.input_padding import pad_inputs_on_host
from delegate.compiler.program.gpu.launch_fusion import Slicing, launch_groups, sliced_kernel, slicings_of
from delegate.compiler.program.gpu.launches import GpuJob, Launches
from delegate.compiler.program.gpu.split_k import split_long_products


class GpuBackend(Backend):
    def fuse(self, lowered: Computation) -> Computation:
        steps = split_long_products(lowered.steps, self.target)
        steps = fuse(steps, lowered.results, functools.partial(prologue_pays, self.target))
        return replace(lowered, steps=steps) if lowered.scope else pad_inputs_on_host(replace(lowered, steps=steps))

    def group(self, fused: Computation) -> list[Phase]:
        # Whether slices stay apart is worked out for known sizes.
        groups = (Group([step]) for step in fused.steps) if fused.scope else launch_groups(fused.steps, self.target)
        return phases_of(groups, lambda group: group.steps)

    def schedule(self, phases: list[Phase], fused: Computation) -> Launches:
        by_slicing = defaultdict[Slicing | RowBlock | None, list[Step]](list)
        for group in (group for phase in phases for group in phase):
            for step, slicing in zip(group.steps, slicings_of(group, self.target), strict=True):
                by_slicing[slicing].append(step)
        jobs: dict[Step, GpuJob] = {}
        for slicing, steps in by_slicing.items():
            kernel = functools.partial(sliced_kernel, slicing, self.target) if slicing else self.kernel
            jobs.update(zip(steps, share_kernels(steps, self.target, kernel), strict=True))
        return Launches(phases, jobs, fused.external, self.target)

    def kernel(self, step: Step) -> GpuKernel:
        if isinstance(step.core, Attention):
            return GpuAttention(step, self.target)
        return (GpuGemm if isinstance(step.core, Contraction) else GpuMapReduce)(step, self.target)
