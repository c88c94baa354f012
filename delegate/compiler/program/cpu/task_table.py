"""A CPU program: one launch, in which workers take tasks from a table. See codegen/scheduler.cl."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from delegate.compiler.codegen.prelude import resource
from delegate.compiler.codegen.writer import OUTLINED, Job
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.memory_planner import Memory
from delegate.compiler.plan import ALIGNMENT, FIRST_SHARED, Launch, aligned
from delegate.compiler.program.cpu.depth_first import Chain, chained
from delegate.compiler.program.cpu.tasks import KernelCall, Stage, staged, useful_workers
from delegate.compiler.program.functions import Assembled, Functions, op_names
from delegate.compiler.program.in_place import Overwriting
from delegate.compiler.target import Target

_WAKING = 60_000
"""Cycles that a program must take for a second thread to be worth waking."""
_LEAST_POLLS = 300_000
_NEVER = 2**62


class TaskQueues:
    def __init__(self, phases: list[list[Job]], crossing: Collection[Buffer], target: Target) -> None:
        jobs = [job for phase in phases for job in phase]
        is_long = sum(job.routine.cycles for job in jobs) > _WAKING
        workers = max(useful_workers(job, target.workers) for job in jobs) if is_long else 1
        self._target, self._functions = replace(target, workers=workers), Functions()
        # A chain's strips repeat some of one another's work, so only a phase on its own overwrites anything.
        overwriting = Overwriting(([[job] for job in phase] for phase in phases), crossing)
        self._stages = [
            staged(work if isinstance(work, Chain) else list(map(overwriting.applied, work)), self._target)
            for work in chained(phases, crossing, self._target)
        ]
        self.replaced = overwriting.replaced
        self.views = [stage.views for stage in self._stages]
        # The arena begins with the addresses of the shared regions, and then the scheduler's counters.
        self._counters = aligned(8 * (FIRST_SHARED + len(crossing)))
        self.header_bytes = self._counters + (2 + workers) * ALIGNMENT

    def assemble(self, memory: Memory) -> Assembled:
        table, limits = self._table(memory)
        line = memory.add_constant(np.array(table, np.int64)).offset // ALIGNMENT
        stages = [
            Launch("run", self._target.workers, 1, (line, limit), self._name(stage), op_names(stage.jobs))
            for stage, limit in zip(self._stages, limits, strict=True)
        ]
        source = "\n".join([*self._functions.definitions(OUTLINED), self._dispatch()])
        return Assembled(
            source + resource("scheduler.cl", __package__),
            stages[-1:] if self._target.shares_memory else stages,
            stages,
        )

    def _name(self, stage: Stage) -> str:
        return self._functions.name(max((job.routine for job in stage.jobs), key=lambda routine: routine.cycles))

    def _table(self, memory: Memory) -> tuple[list[int], list[int]]:
        """The scheduler's table, and the number of tasks up to the end of each stage."""
        workers, limits, longest = self._target.workers, [0], 0.0
        table, queues = [0] * (3 + workers), [list[int]() for _ in range(workers)]
        for stage in self._stages:
            for owner, calls in stage.tasks:
                start = len(table)
                for call in calls:
                    table += self._encoded(call, stage.scratch, memory)
                queues[owner] += [limits[-1], start, len(table)]
                longest = max(longest, sum(c.routine.cycles * (c.last - c.first) / c.routine.parts for c in calls))
            limits.append(limits[-1] + len(stage.tasks))
        table[:3] = self._counters, limits[-1], _LEAST_POLLS + int(longest)
        for worker, queue in enumerate(queues):
            table[3 + worker] = len(table)
            table += [*queue, _NEVER]
        return table, limits[1:]

    def _encoded(self, call: KernelCall, scratch: View, memory: Memory) -> list[int]:
        numbers = call.routine.numbers
        words = [self._functions.number(call.routine), call.first, call.last, len(call.pointers), len(numbers)]
        for pointer in call.pointers:
            if isinstance(pointer, View):
                words += memory.place(pointer.buffer, pointer.offset)
            else:
                words += -scratch.shape[1], memory.place(scratch.buffer, pointer).offset
        return [*words, *numbers]

    def _dispatch(self) -> str:
        routines = self._functions.routines
        lines = [
            f"#define MOST_POINTERS {max(len(routine.views) for routine in routines)}",
            "static void dispatch(int routine, __global void **pointers, __global const long *numbers,",
            "    int first, int last) {",
            "  switch (routine) {",
        ]
        for number, routine in enumerate(routines):
            values = [f"pointers[{place}]" for place in range(len(routine.views))]
            values += [f"numbers[{place}]" for place in range(len(routine.numbers))]
            lines.append(
                f"    case {number}: {self._functions.name(routine)}({', '.join(values)}, first, last); break;"
            )
        return "\n".join([*lines, "  }", "}", "", ""])
