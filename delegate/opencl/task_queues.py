"""A CPU program: one launch, in which workers take tasks from a table. See codegen/scheduler.cl."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from delegate.opencl.assembly import Functions, Job
from delegate.opencl.codegen.prelude import resource
from delegate.opencl.memory import ALIGNMENT, Memory, aligned
from delegate.opencl.plan import FIRST_SHARED, Launch
from delegate.opencl.target import Target

_LEAST_SHARE = 1500
"""Cycles of work that repay moving data to another core."""
_LEAST_TASK = 40_000
"""Cycles that make the claiming of a task negligible."""
_TASKS_PER_WORKER = 4
_WAKING = 60_000
"""Cycles that a program must take for a second thread to be worth waking."""
_NEVER = 2**62


class _Task(NamedTuple):
    needs: int
    routine: int
    first: int
    last: int
    arguments: int


def header_bytes(target: Target, regions: int) -> int:
    """The arena begins with the addresses of the shared regions, and then the scheduler's counters."""
    return _counters(regions) + (2 + target.workers) * ALIGNMENT


def _counters(regions: int) -> int:
    return aligned(8 * (FIRST_SHARED + regions))


def assemble(phases: list[list[Job]], memory: Memory, target: Target) -> tuple[str, list[Launch], list[Launch]]:
    """The source, the launches, and a launch for each phase."""
    jobs = [job for phase in phases for job in phase]
    is_long = sum(job.routine.cycles for job in jobs) > _WAKING
    workers = max(_useful_workers(job, target.workers) for job in jobs) if is_long else 1
    functions, arguments, limits = Functions(), list[int](), [0]
    queues: list[list[_Task]] = [[] for _ in range(workers)]
    for phase in phases:
        for job in phase:
            for worker, first, last in _shares(job, workers):
                queues[worker].append(_Task(limits[-1], functions.number(job.routine), first, last, len(arguments)))
            arguments += [number for place in job.places(memory) for number in place] + list(job.routine.numbers)
        limits.append(sum(map(len, queues)))
    line = memory.add_constant(_table(queues, arguments, _counters(len(memory.shared)))).offset // ALIGNMENT
    stages = [
        Launch("run", workers, 1, (line, limit), *_description(phase, functions))
        for phase, limit in zip(phases, limits[1:], strict=True)
    ]
    source = "\n".join([*functions.definitions("static __attribute__((noinline))"), _dispatch(functions)])
    return source + resource("scheduler.cl"), stages[-1:] if target.shares_memory else stages, stages


def _description(phase: list[Job], functions: Functions) -> tuple[str, tuple[str, ...]]:
    nodes = dict.fromkeys(node for job in phase for node in job.step.nodes)
    heaviest = max(phase, key=lambda job: job.routine.cycles)
    return functions.name(heaviest.routine), tuple(node.op.name for node in nodes)


def _useful_workers(job: Job, workers: int) -> int:
    # Sharing gets dearer with each worker, so their number grows with the root of the work.
    return max(1, min(workers, job.routine.parts, math.isqrt(int(2 * job.routine.cycles / _LEAST_SHARE))))


def _shares(job: Job, workers: int) -> list[tuple[int, int, int]]:
    """(worker, first part, last part). A worker gets the same band of each image, and so finds its inputs cached."""
    routine, sharing = job.routine, _useful_workers(job, workers)
    if routine.family == "fill":
        sharing = min(workers, routine.parts) if routine.views[0].buffer.nbytes > 64 * 1024 else 1
    if sharing == 1:
        view = job.step.stores[0].view
        return [(view.offset * workers // view.buffer.size if view.buffer.nbytes > 64 * 1024 else 0, 0, routine.parts)]
    each = max(1, min(_TASKS_PER_WORKER, routine.parts // sharing, int(routine.cycles / sharing / _LEAST_TASK)))
    edges = [routine.parts * task // (sharing * each) for task in range(sharing * each + 1)]
    return [(task // each * workers // sharing, edges[task], edges[task + 1]) for task in range(sharing * each)]


def _table(queues: list[list[_Task]], arguments: list[int], counters: int) -> np.ndarray:
    """Where the counters are, the number of tasks, where each queue begins, the arguments, and the queues."""
    table = [counters, sum(map(len, queues)), *[0] * len(queues), *arguments]
    for worker, queue in enumerate(queues):
        table[2 + worker] = len(table)
        for task in [*queue, _Task(_NEVER, 0, 0, 0, 0)]:
            table += task._replace(arguments=2 + len(queues) + task.arguments)
    return np.array(table, np.int64)


def _dispatch(functions: Functions) -> str:
    lines = [
        "#define PLACE(n) (__global void *)((arguments[2 * n] == 0 ? arena : arguments[2 * n] == 1 ? constants : \\",
        "    (__global uchar *)regions[arguments[2 * n]]) + arguments[2 * n + 1])",
        "static void dispatch(int routine, __global const long *arguments, __global uchar *arena,",
        "    __global uchar *constants, __global const long *regions, int first, int last) {",
        "  switch (routine) {",
    ]
    for number, routine in enumerate(functions.routines):
        views = len(routine.views)
        values = [f"PLACE({place})" for place in range(views)]
        values += [f"arguments[{2 * views + place}]" for place in range(len(routine.numbers))]
        lines.append(f"    case {number}: {functions.name(routine)}({', '.join(values)}, first, last); break;")
    return "\n".join([*lines, "  }", "}", "", ""])
