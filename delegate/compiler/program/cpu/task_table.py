"""The table from which a CPU's workers take their tasks, and the code that reads it. See scheduler.cl."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from delegate.alignment import ALIGNMENT
from delegate.compiler.codegen.prelude import prelude_for, resource
from delegate.compiler.ir.steps import Computation
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.cpu.kernel import CpuKernel
from delegate.compiler.kernels.cpu.writer import OUTLINED
from delegate.compiler.memory_planner import MemoryNeeds, MemoryPlan
from delegate.compiler.plan import CONSTANTS, Code, Launch, Place
from delegate.compiler.program.backend import Rendered, ScheduledProgram
from delegate.compiler.program.cpu.depth_first import Stack, stacked
from delegate.compiler.program.cpu.footprints import FAR, CpuJob
from delegate.compiler.program.cpu.tasks import KernelCall, Wave, useful_workers, wave_of
from delegate.compiler.program.functions import Functions, op_names
from delegate.compiler.program.in_place import InPlaceReuse
from delegate.compiler.target import Target

_WAKING = 60_000
"""Cycles that a program must take for a second thread to be worth waking."""
_LEAST_WAIT = 500_000
_TASKS_WAITED = 2
"""A worker waits that many cycles and this many of the longest task. A time slice of the system is longer."""
_SHARE_WAITED = 1 / 3
"""Of a run, for which it waits longer than that in all. Going on with fewer workers would cost more."""
_WHOLE = 2**20
_SHARED_COUNTERS = 2
"""The tasks finished and the workers departed. Each worker's cursor follows."""
_LINKAGE = "#ifndef LINKAGE\n#define LINKAGE static\n#endif\n"
"""A device that compiles the functions apart defines it as nothing."""


# The records of the table. Every field is a long, and the structs in the source are generated from these classes.
class TableHead(NamedTuple):
    """The table begins with this, and then the position of each worker's queue. Positions count longs."""

    address_table: int
    tasks: int
    longest_wait: int
    spare_wait: int
    """In cycles. A wait beyond the first draws on the second, which is for the whole run. When that is spent the worker
    leaves: the one that it waits for probably needs its core."""
    first_call: int
    end: int
    """All the calls lie between these positions, in an order in which one worker may make them."""


class QueueEntry(NamedTuple):
    """A task. It may start once `needs` tasks have finished, and its calls lie between two positions."""

    needs: int
    first_call: int
    end: int


class CallHead(NamedTuple):
    """A Place follows for each pointer, and then the numbers. A negative region is scratch memory in the arena, with
    that many bytes for each worker. The call takes the parts from `first * scale / WHOLE` up to `last * scale / WHOLE`,
    so that with open sizes only the scale changes."""

    function: int
    first: int
    last: int
    scale: int
    pointers: int
    numbers: int


class TaskTable(ScheduledProgram):
    def __init__(self, phases: list[list[CpuJob]], fused: Computation, target: Target) -> None:
        jobs, external = [job for phase in phases for job in phase], fused.external
        is_long = sum(job.kernel.cycles for job in jobs) > _WAKING
        workers = max(useful_workers(job, target.workers) for job in jobs) if is_long else 1
        self._target, self._functions = replace(target, workers=workers), Functions()
        # Strips and their windows are worked out for known sizes.
        works = [*phases] if fused.scope else stacked(phases, external, self._target)
        reuse = InPlaceReuse(([[job] for job in phase] for phase in phases), external)
        # The strips of a stack repeat some of one another's work, so only a phase on its own overwrites anything.
        for job in (job for work in works if not isinstance(work, Stack) for job in work):
            reuse.apply(job)
        self.waves = [wave_of(work, self._target) for work in works]
        views, header_bytes = [wave.views for wave in self.waves], (_SHARED_COUNTERS + workers) * ALIGNMENT
        self.needs = MemoryNeeds(views, reuse.replaced, header_bytes, target.shares_memory, target.shares_memory)

    def render(self, memory: MemoryPlan) -> Rendered:
        if not self.waves:
            return Rendered(Code("", (), "", ""), [], [])
        table, limits = self._table(memory)
        line = memory.add_words(table).offset // ALIGNMENT
        launches = [
            Launch("run", self._target.workers, 1, (), (line, limit), self._name(wave), op_names(wave.jobs))
            for wave, limit in zip(self.waves, limits, strict=True)
        ]
        # Without shared memory, only the end of a launch makes one work-group's writes visible to the others.
        return Rendered(self._code(), launches[-1:] if self._target.shares_memory else launches, launches)

    def jobs_by_launch(self) -> list[list[CpuJob]]:
        return [wave.jobs for wave in self.waves]

    def _name(self, wave: Wave) -> str:
        job = max(wave.jobs, key=lambda job: job.kernel.cycles)
        return self._functions.name(self._functions.number(job.kernel, job.in_place))

    def _table(self, memory: MemoryPlan) -> tuple[list[int], list[int]]:
        """The table, and the number of tasks up to the end of each wave."""
        workers, limits, longest, head = self._target.workers, [0], 0.0, len(TableHead._fields)
        table, queues = [0] * (head + workers), [list[int]() for _ in range(workers)]
        for wave in self.waves:
            for owner, calls in wave.tasks:
                start = len(table)
                for call in calls:
                    table += self._encoded(call, wave.scratch, memory)
                queues[owner] += QueueEntry(limits[-1], start, len(table))
                longest = max(longest, sum(call.cycles for call in calls))
            limits.append(limits[-1] + len(wave.tasks))
        wait = _LEAST_WAIT + int(_TASKS_WAITED * longest)
        spare = int(_SHARE_WAITED * sum(job.kernel.cycles for wave in self.waves for job in wave.jobs) / workers)
        table[:head] = TableHead(memory.address_table or 0, limits[-1], wait, spare, head + workers, len(table))
        for worker, queue in enumerate(queues):
            table[head + worker] = len(table)
            table += [*queue, *QueueEntry(FAR, 0, 0)]
        return table, limits[1:]

    def _encoded(self, call: KernelCall, scratch: View, memory: MemoryPlan) -> list[int]:
        kernel = call.job.kernel
        function = self._functions.number(kernel, call.job.in_place)
        share = call.first, call.last, _WHOLE
        if (parts := kernel.true_parts * call.is_wanted) != kernel.parts:
            share = call.first * _WHOLE // kernel.parts, call.last * _WHOLE // kernel.parts, parts
        words = [*CallHead(function, *share, len(call.pointers), len(kernel.numbers))]
        for pointer in call.pointers:
            if isinstance(pointer, View):
                words += memory.place(pointer.buffer, pointer.offset)
            else:
                words += Place(-scratch.shape[1], memory.place(scratch.buffer, pointer).offset)
        return [*words, *kernel.numbers]

    def _code(self) -> Code:
        functions, package = self._functions.definitions(f"LINKAGE {OUTLINED}"), "delegate.compiler.program.cpu"
        records = (TableHead, QueueEntry, CallHead, Place)
        scheduler = [
            *(f"typedef struct {{ long {', '.join(x._fields)}; }} {x.__name__};" for x in records),
            f"#define CONSTANTS {CONSTANTS}\n#define LINE_BYTES {ALIGNMENT}\n#define WHOLE {_WHOLE}",
            *self._dispatch(),
            resource(package, "scheduler.cl"),
        ]
        prelude = _LINKAGE + prelude_for("".join(functions), self._target.instructions)
        return Code(prelude, functions, "\n".join(scheduler), resource(package, "entry.cl"))

    def _dispatch(self) -> list[str]:
        prototypes, cases, functions = [], [], self._functions
        for number, (kernel, function) in enumerate(zip(functions.kernels, functions.rendered, strict=True)):
            assert isinstance(kernel, CpuKernel)
            name, parameters = functions.name(number), function.text.partition(" {")[0]
            values = [f"pointers[{place}]" for place in range(len(kernel.views))]
            values += [f"numbers[{place}]" for place in range(len(kernel.numbers))]
            prototypes.append(f"LINKAGE void {name}{' '.join(parameters.split())};")
            cases.append(f"    case {number}: {name}({', '.join(values)}, first, last); break;")
        return [
            f"#define MOST_POINTERS {max(len(kernel.views) for kernel in functions.kernels)}",
            *prototypes,
            "static void dispatch(int function, __global void **pointers, __global const long *numbers,",
            "    int first, int last) {",
            "  switch (function) {",
            *cases,
            "  }\n}\n",
        ]
