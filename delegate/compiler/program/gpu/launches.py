"""A GPU program: steps that do not depend on one another share a launch, each with its own work-groups."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection
from typing import TypeAlias

from delegate.compiler.codegen.writer import Job
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.memory_planner import Memory
from delegate.compiler.plan import ALIGNMENT, ARENA, Launch
from delegate.compiler.program.functions import Assembled, Functions, op_names
from delegate.compiler.program.gpu.launch_fusion import MOST_VIEWS, chains
from delegate.compiler.program.in_place import Overwriting
from delegate.compiler.target import Target

_Chain: TypeAlias = list[Job]
"""Jobs that each work-group runs in turn. Most chains have only one."""

_BETWEEN_JOBS = "\n    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n    "


class Launches:
    header_bytes = 0

    def __init__(self, phases: list[list[Job]], crossing: Collection[Buffer], target: Target) -> None:
        self._phases: list[list[_Chain]] = []
        written: set[Buffer] = set()
        for chain in chains([job for phase in phases for job in phase], target):
            if not self._phases or any(view.buffer in written for job in chain for view in job.step.reads()):
                self._phases.append([])
                written.clear()
            self._phases[-1].append(chain)
            written.update(store.view.buffer for job in chain for store in job.step.stores)
        overwriting = Overwriting(self._phases, crossing)
        self._phases = [[list(map(overwriting.applied, chain)) for chain in phase] for phase in self._phases]
        self.views, self.replaced = list(map(_views, self._phases)), overwriting.replaced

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
    batches: list[list[_Chain]] = []
    for chain in sorted(phase, key=lambda chain: (not _has_barriers(chain), -chain[0].routine.group_size)):
        if batch := next((batch for batch in batches if _can_join(chain, batch)), None):
            batch.append(chain)
        else:
            batches.append([chain])
    return batches


def _can_join(chain: _Chain, batch: list[_Chain]) -> bool:
    """Only one branch of a kernel may have barriers. OpenCL allows more, but PoCL 7.1 then gives wrong answers."""
    is_smaller = chain[0].routine.group_size <= batch[0][0].routine.group_size
    fits = _code(chain) == _code(batch[0]) if _has_barriers(chain) else is_smaller
    return fits and len(_views([chain, *batch])) <= MOST_VIEWS


def _code(chain: _Chain) -> list[tuple[str, int, int]]:
    return [(routine.text, routine.parts, routine.group_size) for _, routine in chain]


def _kernel(batch: list[_Chain], regions: list[str], functions: Functions) -> str:
    """Offsets are arguments, so that equal layers share a kernel. Given in lines, they keep their known alignment."""
    size, branches, start = batch[0][0].routine.group_size, [], 0
    parameters = "".join(f", int line{number}, int byte{number}" for number in range(len(regions)))
    addresses = (f"{region} + (size_t)line{n} * {ALIGNMENT} + byte{n}" for n, region in enumerate(regions))
    for _, equal in itertools.groupby(batch, _code):
        twins = list(equal)
        branch = _branch(twins[0], [[next(addresses) for _ in _views([x])] for x in twins], start, size, functions)
        start += len(twins) * twins[0][0].routine.parts
        is_conditional = len(twins) < len(batch)
        # PoCL 3.0 mishandles a test on the work-item that follows a branch's last barrier.
        end = _BETWEEN_JOBS.rstrip() * (is_conditional and _has_barriers(twins[0]))
        branches.append(f"if (group < {start}) " * is_conditional + f"{{\n    {branch}{end}\n  }}")
    return (
        f"__kernel __attribute__((reqd_work_group_size({size}, 1, 1))) __attribute__((vec_type_hint(float4)))\n"
        f"void run(__global uchar *arena, __global uchar *constants{parameters}) {{\n"
        f"  __local long4 scratch[{max(1, *(job.routine.scratch_bytes // 32 for job in batch[0]))}];\n"
        f"  int group = get_group_id(0);\n  {' else '.join(branches)}\n}}\n"
    )


def _branch(chain: _Chain, addresses: list[list[str]], start: int, size: int, functions: Functions) -> str:
    """Runs the chain once for each list of addresses, as for the queries, keys and values of an attention layer."""
    parts, calls = chain[0].routine.parts, []
    tests = [f"group < {start + count * parts} ? " for count in range(1, len(addresses))] + [""]
    pointers = (" : ".join(map(operator.add, tests, each)) for each in zip(*addresses, strict=True))
    group = f"(uint)(group - {start}) % {parts}" if len(addresses) > 1 else f"group - {start}"
    for _, routine in chain:
        arguments = [
            *(f"(__global void *)({next(pointers)})" for _ in routine.views),
            group,
            "(__local uchar *)scratch",
        ]
        guard = f"if (get_local_id(0) < {routine.group_size}) " * (routine.group_size < size)
        calls.append(f"{guard}{functions.name(routine)}({', '.join(arguments)});")
    return _BETWEEN_JOBS.join(calls)
