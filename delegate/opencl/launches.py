"""A GPU program: a launch for each heavy step. The light steps of its phase ride along, as further work-groups."""

from __future__ import annotations

from typing import TypeAlias

from delegate.opencl.assembly import Assembled, Functions, Job, op_names
from delegate.opencl.kernels.slabs import MOST_VIEWS, chains
from delegate.opencl.memory import ALIGNMENT, Memory
from delegate.opencl.plan import ARENA, Launch
from delegate.opencl.target import Target
from delegate.opencl.views import Buffer, View

_Chain: TypeAlias = list[Job]
"""Jobs that each work-group runs in turn. Most chains have only one."""

_BETWEEN_JOBS = "\n    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n    "


class Launches:
    header_bytes = 0

    def __init__(self, phases: list[list[Job]], target: Target) -> None:
        self._phases: list[list[_Chain]] = []
        written: set[Buffer] = set()
        for chain in chains([job for phase in phases for job in phase], target):
            if not self._phases or any(view.buffer in written for job in chain for view in job.step.reads()):
                self._phases.append([])
                written.clear()
            self._phases[-1].append(chain)
            written.update(store.view.buffer for job in chain for store in job.step.stores)
        self.views = list(map(_views, self._phases))

    def assemble(self, memory: Memory) -> Assembled:
        functions, kernels, launches = Functions(), dict[str, str](), []
        for batch in (batch for phase in self._phases for batch in _batches(phase)):
            places, first = [memory.place(view.buffer, view.offset) for view in _views(batch)], batch[0][0].routine
            regions = ["arena" if place.region == ARENA else "constants" for place in places]
            name = kernels.setdefault(_kernel(batch, regions, functions), f"run{len(kernels)}")
            numbers = tuple(number for place in places for number in divmod(place.offset, ALIGNMENT))
            groups, ops = sum(chain[0].routine.parts for chain in batch), op_names(job for x in batch for job in x)
            launches.append(Launch(name, groups, first.group_size, numbers, functions.name(first), ops))
        entries = [text.replace("void run(", f"void {name}(") for text, name in kernels.items()]
        return Assembled("\n".join([*functions.definitions("static inline"), *entries]), launches, launches)


def _views(batch: list[_Chain]) -> list[View]:
    return [view for chain in batch for job in chain for view in job.routine.views]


def _has_barriers(chain: _Chain) -> bool:
    return len(chain) > 1 or chain[0].routine.scratch_bytes > 0


def _batches(phase: list[_Chain]) -> list[list[_Chain]]:
    """Only a batch's first chain may have barriers."""
    batches: list[list[_Chain]] = []
    for chain in sorted(phase, key=lambda chain: (not _has_barriers(chain), -chain[0].routine.group_size)):
        fits = batches and chain[0].routine.group_size <= batches[-1][0][0].routine.group_size
        if fits and not _has_barriers(chain) and len(_views([chain, *batches[-1]])) <= MOST_VIEWS:
            batches[-1].append(chain)
        else:
            batches.append([chain])
    return batches


def _kernel(batch: list[_Chain], regions: list[str], functions: Functions) -> str:
    """Offsets are arguments, so that equal layers share a kernel. Given in lines, they keep their known alignment."""
    size, branches, start = batch[0][0].routine.group_size, [], 0
    parameters = "".join(f", int line{number}, int byte{number}" for number in range(len(regions)))
    pointers = (f"(__global void *)({x} + (size_t)line{n} * {ALIGNMENT} + byte{n})" for n, x in enumerate(regions))
    for chain in batch:
        calls = []
        for _, routine in chain:
            arguments = [*(next(pointers) for _ in routine.views), f"group - {start}", "(__local uchar *)scratch"]
            guard = f"if (get_local_id(0) < {routine.group_size}) " * (routine.group_size < size)
            calls.append(f"{guard}{functions.name(routine)}({', '.join(arguments)});")
        start += chain[0].routine.parts
        branches.append(f"if (group < {start}) " * (len(batch) > 1) + f"{{\n    {_BETWEEN_JOBS.join(calls)}\n  }}")
    return (
        f"__kernel __attribute__((reqd_work_group_size({size}, 1, 1))) __attribute__((vec_type_hint(float4)))\n"
        f"void run(__global uchar *arena, __global uchar *constants{parameters}) {{\n"
        f"  __local long4 scratch[{max(1, *(job.routine.scratch_bytes // 32 for job in batch[0]))}];\n"
        f"  int group = get_group_id(0);\n  {' else '.join(branches)}\n}}\n"
    )
