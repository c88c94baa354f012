"""A plan that is loaded into this process as a shared library."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence

import numpy as np

from delegate.alignment import zeroed_pages
from delegate.compiler.plan import Code, Launch, Plan
from delegate.devices.interface import Program, Run, arena_header
from delegate.devices.native.libraries import Unit
from delegate.devices.native.pool import PAUSE, Pool
from delegate.graph import Array
from delegate.state import State

_LEAST_UNIT = 20_000
"""Characters of source that repay starting another compiler."""
_FOR_SCHEDULER = """
#define CLK_GLOBAL_MEM_FENCE __ATOMIC_ACQ_REL
#define mem_fence __atomic_thread_fence
#define atomic_inc(counter) __sync_fetch_and_add(counter, 1)
#define atomic_cmpxchg __sync_val_compare_and_swap
#define POLL() ({ PAUSE(); 60; })
"""
_ENTRY = """
EXPORTED int entry(__global const long *arguments, int worker) {
  __global uchar *arena = (__global uchar *)arguments[0], *constants = (__global uchar *)arguments[1];
  return work(arena, constants, arguments[3], arguments[4], worker, arguments[2]);
}
"""


def units_of(code: Code, most: int) -> list[Unit]:
    """The functions, shared out evenly among up to `most` translation units. The first has the scheduler too."""
    count = max(1, min(most, sum(map(len, code.functions)) // _LEAST_UNIT))
    bodies = [PAUSE + _FOR_SCHEDULER + code.scheduler + _ENTRY, *[""] * (count - 1)]
    for function in sorted(code.functions, key=len, reverse=True):
        bodies[min(range(count), key=lambda number: len(bodies[number]))] += function
    return [Unit("cl", "#define LINKAGE\n" + code.prelude + body) for body in bodies]


class NativeProgram(Program):
    def __init__(self, plan: Plan, library: ctypes.CDLL | None, pool: Pool | None, arena: Array | None = None) -> None:
        """A plan with no launch has no library and no pool."""
        super().__init__(plan)
        self._library, self._pool = library, pool
        self._arena = self._largest_arena = zeroed_pages(plan.arena_bytes) if arena is None else arena
        self._entry = library.entry if library else None

    def resized(self, plan: Plan) -> NativeProgram:
        """Fresh pages cost as much as many a layer, so all sizes use one arena. Its spare room is never touched."""
        if plan.arena_bytes > self._largest_arena.nbytes:
            self._largest_arena = zeroed_pages(2 * plan.arena_bytes)
        return NativeProgram(plan, self._library, self._pool, self._largest_arena)

    def _bind(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> Run:
        if not self.plan.launches:
            return lambda: None
        header = arena_header(self.plan, inputs, outputs, states)
        return self._launcher(self.plan.launches[0], header, (self, inputs, outputs, states))

    def _time(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> list[float]:
        header, times = arena_header(self.plan, inputs, outputs, states), []
        self._arena[: len(header)].data[:] = header
        for run in [self._launcher(launch, b"", None) for launch in self.plan.profile_launches]:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return times

    def _launcher(self, launch: Launch, header: bytes, keeping_alive: object) -> Run:
        """Writing the header also clears the scheduler's counters, which a fork may have caught in mid-run."""
        entry, pool, workers, arena_start = self._entry, self._pool, launch.groups, self._arena[: len(header)].data
        assert entry is not None
        words = np.array([self._arena.ctypes.data, self.plan.constants.ctypes.data, workers, *launch.numbers], np.int64)
        arguments = ctypes.c_void_p(words.ctypes.data)

        def run_alone(kept: object = (keeping_alive, words)) -> None:
            arena_start[:] = header
            entry(arguments, 0)

        if pool is None or workers == 1:
            return run_alone
        function = ctypes.cast(entry, ctypes.c_void_p)

        def run_on_pool(kept: object = (keeping_alive, words)) -> None:
            arena_start[:] = header
            pool.run(function, arguments, workers)

        return run_on_pool
