"""A GPU program: a launch for each heavy step. The light steps of its phase ride along, as further work-groups."""

from __future__ import annotations

from delegate.opencl.assembly import Assembled, Functions, Job, op_names
from delegate.opencl.memory import ALIGNMENT, Memory
from delegate.opencl.plan import ARENA, Launch, Place

_MOST_VIEWS = 96
"""Each takes two kernel arguments of 4 bytes, and OpenCL promises room for 1024 bytes."""


class Launches:
    header_bytes = 0

    def __init__(self, phases: list[list[Job]]) -> None:
        self._phases = phases
        self.views = [[view for job in phase for view in job.routine.views] for phase in phases]

    def assemble(self, memory: Memory) -> Assembled:
        functions, kernels, launches = Functions(), dict[str, str](), []
        for jobs in (batch for phase in self._phases for batch in _batches(phase)):
            places = [[memory.place(view.buffer, view.offset) for view in job.routine.views] for job in jobs]
            name = kernels.setdefault(_kernel(jobs, places, functions), f"run{len(kernels)}")
            numbers = tuple(number for each in places for place in each for number in divmod(place.offset, ALIGNMENT))
            groups, size = sum(job.routine.parts for job in jobs), jobs[0].routine.group_size
            launches.append(Launch(name, groups, size, numbers, functions.name(jobs[0].routine), op_names(jobs)))
        entries = [text.replace("void run(", f"void {name}(") for text, name in kernels.items()]
        return Assembled("\n".join([*functions.definitions("static inline"), *entries]), launches, launches)


def _batches(phase: list[Job]) -> list[list[Job]]:
    """Only a batch's first job may use local memory, and with it barriers."""
    batches: list[list[Job]] = []
    for job in sorted(phase, key=lambda job: not job.routine.scratch_bytes):
        has_room = batches and sum(len(other.routine.views) for other in [job, *batches[-1]]) <= _MOST_VIEWS
        if has_room and not job.routine.scratch_bytes and job.routine.group_size <= batches[-1][0].routine.group_size:
            batches[-1].append(job)
        else:
            batches.append([job])
    return batches


def _kernel(jobs: list[Job], places: list[list[Place]], functions: Functions) -> str:
    """Offsets are arguments, so that equal layers share a kernel."""
    size, parameters, branches, start = jobs[0].routine.group_size, list[str](), [], 0
    for job, own in zip(jobs, places, strict=True):
        pointers = []
        for place in own:
            number, region = len(parameters), "arena" if place.region == ARENA else "constants"
            parameters.append(f", int line{number}, int byte{number}")
            pointers.append(f"(__global void *)({region} + (size_t)line{number} * {ALIGNMENT} + byte{number})")
        call = f"{functions.name(job.routine)}({', '.join(pointers)}, group - {start}, (__local uchar *)scratch);"
        call = f"if (get_local_id(0) < {job.routine.group_size}) " * (job.routine.group_size < size) + call
        start += job.routine.parts
        branches.append(f"if (group < {start}) {{\n    {call}\n  }}" if len(jobs) > 1 else call)
    return (
        f"__kernel __attribute__((reqd_work_group_size({size}, 1, 1))) __attribute__((vec_type_hint(float4)))\n"
        f"void run(__global uchar *arena, __global uchar *constants{''.join(parameters)}) {{\n"
        f"  __local long4 scratch[{max(1, jobs[0].routine.scratch_bytes // 32)}];\n"
        f"  int group = get_group_id(0);\n  {' else '.join(branches)}\n}}\n"
    )
