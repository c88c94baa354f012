"""A GPU's launches. Groups of steps that do not depend on one another share one, each with its own work-groups."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection, Hashable, Mapping
from typing import TypeAlias

from delegate.alignment import ALIGNMENT
from delegate.compiler.codegen.prelude import prelude_for
from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.kernels.gpu.kernel import GpuKernel
from delegate.compiler.kernels.sharing import Job
from delegate.compiler.memory_planner import MemoryNeeds, MemoryPlan
from delegate.compiler.plan import ARENA, CONSTANTS, Code, Launch, Place
from delegate.compiler.program.backend import Phase, Rendered, ScheduledProgram
from delegate.compiler.program.functions import Functions, op_names
from delegate.compiler.program.gpu.slices import crossing_buffers, fits_one_launch
from delegate.compiler.program.in_place import InPlaceReuse
from delegate.compiler.target import Target
from delegate.sizes import TABLE

GpuJob: TypeAlias = Job[GpuKernel]
_Jobs: TypeAlias = list[GpuJob]
"""Those of one group of steps, which each of its work-groups runs in turn."""

_BETWEEN_JOBS = "\n    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n    "
_INLINED = "static inline __attribute__((always_inline))"
"""Mesa 25 on llvmpipe leaves large functions out of line, and corrupts its stack when one of those calls another."""
_SCRATCH_WORD = 32
"""Bytes in a long4, which is aligned for any vector."""


class Launches(ScheduledProgram):
    def __init__(
        self, phases: list[Phase], jobs: Mapping[Step, GpuJob], external: Collection[Buffer], target: Target
    ) -> None:
        self._target, self._functions = target, Functions()
        self._kernels: dict[Hashable, tuple[str, str]] = {}
        """The name and the definition of each distinct entry point."""
        grouped = [[[jobs[step] for step in group.steps] for group in phase] for phase in phases]
        reuse = InPlaceReuse(grouped, external)
        for group in (group for phase in phases for group in phase):
            busy = crossing_buffers(group)
            for step in group.steps:
                reuse.apply(jobs[step], busy)
        self._batches = [batch for phase in grouped for batch in _batches(phase)]
        self.needs = MemoryNeeds(list(map(_views, grouped)), reuse.replaced)

    def render(self, memory: MemoryPlan) -> Rendered:
        launches = [self._launch(batch, memory) for batch in self._batches]
        functions = self._functions.definitions(_INLINED)
        prelude = prelude_for("".join(functions), self._target.instructions)
        kernels = "\n".join(definition for _, definition in self._kernels.values())
        return Rendered(Code(prelude, functions, "", kernels), launches, launches)

    def jobs_by_launch(self) -> list[list[GpuJob]]:
        return [[job for jobs in batch for job in jobs] for batch in self._batches]

    def _launch(self, batch: list[_Jobs], memory: MemoryPlan) -> Launch:
        places, first = [memory.place(view.buffer, view.offset) for view in _views(batch)], batch[0][0]
        regions = list(dict.fromkeys([ARENA, CONSTANTS, *(place.region for place in places)]))
        arguments = tuple(regions.index(place.region) for place in places)
        if (key := (*map(_code, batch), arguments)) not in self._kernels:
            name = f"run{len(self._kernels)}"
            self._kernels[key] = name, self._entry_point(name, batch, arguments, memory.size_table)
        return Launch(
            kernel=self._kernels[key][0],
            groups=sum(jobs[0].kernel.parts for jobs in batch),
            group_size=first.kernel.group_size,
            regions=tuple(regions[2:]),
            numbers=tuple(number for place in places for number in divmod(place.offset, ALIGNMENT)),
            name=self._functions.name(self._number(first)),
            ops=op_names(job for jobs in batch for job in jobs),
        )

    def _number(self, job: GpuJob) -> int:
        return self._functions.number(job.kernel, job.in_place)

    def _entry_point(self, name: str, batch: list[_Jobs], arguments: tuple[int, ...], table: Place | None) -> str:
        """Offsets are arguments, so that equal layers share it. Given in cache lines, they keep their alignment."""
        size, branches, start = batch[0][0].kernel.group_size, [], 0
        regions = ["arena", "constants", *(f"region{number}" for number in range(2, max(arguments) + 1))]
        parameters = [f"__global uchar *{region}" for region in regions]
        parameters += [f"int line{number}, int byte{number}" for number in range(len(arguments))]
        addresses = (f"{regions[x]} + (size_t)line{n} * {ALIGNMENT} + byte{n}" for n, x in enumerate(arguments))
        for _, equal in itertools.groupby(batch, _code):
            twins = list(equal)
            branch = self._branch(twins[0], [[next(addresses) for _ in _views([x])] for x in twins], start, size)
            start += len(twins) * twins[0][0].kernel.parts
            if len(twins) == len(batch):
                branches.append(f"{{\n    {branch}\n  }}")
            else:
                # PoCL 3.0 mishandles a test on the work-item that follows a branch's last barrier.
                end = _BETWEEN_JOBS.rstrip() if _has_barriers(twins[0]) else ""
                branches.append(f"if (group < {start}) {{\n    {branch}{end}\n  }}")
        local_bytes = max(self._functions.rendered[self._number(job)].local_bytes for job in batch[0])
        sizes = (
            f"  __global const int *{TABLE} = (__global const int *)(constants + {table.offset});\n" if table else ""
        )
        return (
            f"__kernel __attribute__((reqd_work_group_size({size}, 1, 1))) __attribute__((vec_type_hint(float4)))\n"
            f"void {name}({', '.join(parameters)}) {{\n"
            f"  __local long4 scratch[{max(1, local_bytes // _SCRATCH_WORD)}];\n"
            f"{sizes}  int group = get_group_id(0);\n  {' else '.join(branches)}\n}}\n"
        )

    def _branch(self, jobs: _Jobs, addresses: list[list[str]], start: int, size: int) -> str:
        """Runs the jobs once for each list of addresses, as for the queries, keys and values of an attention layer."""
        parts, calls = jobs[0].kernel.parts, []
        tests = [f"group < {start + count * parts} ? " for count in range(1, len(addresses))] + [""]
        pointers = (" : ".join(map(operator.add, tests, each)) for each in zip(*addresses, strict=True))
        group = f"(uint)(group - {start}) % {parts}" if len(addresses) > 1 else f"group - {start}"
        for job in jobs:
            arguments = [
                *(f"(__global void *)({next(pointers)})" for _ in job.views),
                group,
                "(__local uchar *)scratch",
            ]
            guard = f"if (get_local_id(0) < {job.kernel.group_size}) " if job.kernel.group_size < size else ""
            calls.append(f"{guard}{self._functions.name(self._number(job))}({', '.join(arguments)});")
        return _BETWEEN_JOBS.join(calls)


def _views(batch: list[_Jobs]) -> list[View]:
    return [view for jobs in batch for job in jobs for view in job.views]


def _has_barriers(jobs: _Jobs) -> bool:
    return len(jobs) > 1 or jobs[0].kernel.has_barriers


def _code(jobs: _Jobs) -> Hashable:
    return tuple((job.kernel, job.in_place) for job in jobs)


def _batches(phase: list[_Jobs]) -> list[list[_Jobs]]:
    """The groups of a phase, shared out among as few launches as can hold them."""
    batches: list[list[_Jobs]] = []
    for jobs in sorted(phase, key=lambda jobs: (not _has_barriers(jobs), -jobs[0].kernel.group_size)):
        if batch := next((batch for batch in batches if _can_join(jobs, batch)), None):
            batch.append(jobs)
        else:
            batches.append([jobs])
    return batches


def _can_join(jobs: _Jobs, batch: list[_Jobs]) -> bool:
    """Only one branch of a kernel may have barriers. OpenCL allows more, but PoCL 7.1 then gives wrong answers."""
    is_smaller = jobs[0].kernel.group_size <= batch[0][0].kernel.group_size
    fits = _code(jobs) == _code(batch[0]) if _has_barriers(jobs) else is_smaller
    return fits and fits_one_launch(job.step for each in (jobs, *batch) for job in each)
