"""A plan that is loaded into this process as a shared library."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from typing import Any

from delegate.alignment import zeroed_pages
from delegate.compiler.plan import Code, Launch, Plan
from delegate.devices.interface import Program, Run, arena_header
from delegate.devices.native.libraries import Unit
from delegate.devices.native.pool import PAUSE, Pool
from delegate.devices.native.thread_choice import ThreadChoice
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

// The whole plan on the calling thread, which needs no queue and no counter.
EXPORTED void alone(__global const long *arguments) {
  __global uchar *arena = (__global uchar *)arguments[0], *constants = (__global uchar *)arguments[1];
  __global const long *words = (__global const long *)(constants + arguments[3] * LINE_BYTES);
  __global const TableHead *table = (__global const TableHead *)words;
  make_calls(table->first_call, table->end, words, arena, constants, 0);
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

    def resized(self, plan: Plan) -> NativeProgram:
        """Fresh pages cost as much as many a layer, so all sizes use one arena. Its spare room is never touched."""
        if plan.arena_bytes > self._largest_arena.nbytes:
            self._largest_arena = zeroed_pages(2 * plan.arena_bytes)
        return NativeProgram(plan, self._library, self._pool, self._largest_arena)

    def _bind(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> Run:
        if self._library is None or self._pool is None:
            return lambda: None
        (launch,), header = self.plan.launches, arena_header(self.plan, inputs, outputs, states)
        arena_start, pool, workers = self._arena[: len(header)].data, self._pool, launch.groups
        alone, entry, arguments = self._library.alone, _address(self._library.entry), self._arguments(launch)
        alone.restype = None

        def run_alone(keeping_alive: object = (self, inputs, outputs, states)) -> None:
            arena_start[:] = header
            alone(arguments)

        def run_on_pool() -> None:
            # The header also clears the scheduler's counters, which a fork may have caught in mid-run.
            arena_start[:] = header
            if not pool.run(entry, arguments, workers):
                run_alone()

        return run_alone if workers == 1 else ThreadChoice(run_on_pool, run_alone).run

    def _time(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> list[float]:
        header, times = arena_header(self.plan, inputs, outputs, states), []
        self._arena[: len(header)].data[:] = header
        for launch in self.plan.profile_launches:
            assert self._library is not None and self._pool is not None
            entry, arguments, start = _address(self._library.entry), self._arguments(launch), time.perf_counter()
            self._pool.run_with(entry, arguments, launch.groups, launch.groups - 1)
            times.append(time.perf_counter() - start)
        return times

    def _arguments(self, launch: Launch) -> ctypes.Array[ctypes.c_int64]:
        words = self._arena.ctypes.data, self.plan.constants.ctypes.data, launch.groups, *launch.numbers
        return (ctypes.c_int64 * len(words))(*words)


def _address(function: Any) -> ctypes.c_void_p:
    return ctypes.cast(function, ctypes.c_void_p)
