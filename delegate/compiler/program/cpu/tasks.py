"""Cutting a CPU program's work into tasks, and giving each an owner."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from delegate.compiler.codegen.nest import Axis
from delegate.compiler.codegen.writer import Job, Routine
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.kernels.cpu import rows
from delegate.compiler.memory_planner import Lifetime, pack
from delegate.compiler.plan import ALIGNMENT, aligned
from delegate.compiler.program.cpu.depth_first import Chain
from delegate.compiler.target import Target

_LEAST_SHARE = 1500
"""Cycles of work that repay moving data to another core."""
_LEAST_TASK = 60_000
"""Cycles that make the claiming of a task negligible."""
_TASKS_PER_WORKER = 8
_BANDED_BYTES = 64 * 1024
"""From this size on, the readers of a buffer are likely to share it by bands."""


class KernelCall(NamedTuple):
    routine: Routine
    first: int
    last: int
    pointers: list[View | int]
    """A number is an offset in the worker's scratch memory."""


class Task(NamedTuple):
    owner: int
    calls: list[KernelCall]


class Stage(NamedTuple):
    """Tasks that may run in any order, once the stage before has finished."""

    jobs: list[Job]
    tasks: list[Task]
    scratch: View
    """Bytes, with a row for each worker."""

    @property
    def views(self) -> list[View]:
        pointers = (pointer for task in self.tasks for call in task.calls for pointer in call.pointers)
        return [self.scratch, *dict.fromkeys(pointer for pointer in pointers if isinstance(pointer, View))]


def useful_workers(job: Job, workers: int) -> int:
    # Sharing gets dearer with each worker, so their number grows with the root of the work.
    return max(1, min(workers, job.routine.parts, math.isqrt(int(2 * job.routine.cycles / _LEAST_SHARE))))


def staged(work: list[Job] | Chain, target: Target) -> Stage:
    if isinstance(work, Chain):
        return _Windows(work, target).stage()
    tasks = [task for job in work for task in _shares(job, target.workers)]
    return Stage(work, tasks, View.new(np.uint8, (target.workers, 0)))


def _shares(job: Job, workers: int) -> list[Task]:
    """A worker gets the same band of each image, and so finds its inputs in its own cache."""
    routine, view, sharing = job.routine, job.step.stores[0].view, useful_workers(job, workers)
    is_banded = view.buffer.nbytes > _BANDED_BYTES
    if is_banded and routine.family == "fill":
        sharing = min(workers, routine.parts)
    each = max(1, min(_TASKS_PER_WORKER, routine.parts // sharing, int(routine.cycles / sharing / _LEAST_TASK)))
    edges = [routine.parts * task // (sharing * each) for task in range(sharing * each + 1)]
    lone_owner = view.offset * workers // view.buffer.size if is_banded and sharing == 1 else 0
    calls = [KernelCall(routine, edges[task], edges[task + 1], [*routine.views]) for task in range(sharing * each)]
    return [Task(lone_owner + task // each * workers // sharing, [call]) for task, call in enumerate(calls)]


class _Windows:
    """Where a chain's inner buffers lie in scratch memory. What a band shares with the next moves to the front."""

    def __init__(self, chain: Chain, target: Target) -> None:
        self._chain, self._target = chain, target
        self._strips = [[(*band, self._extents(*band)) for band in chain.bands_of(n)] for n in range(chain.strips)]
        sizes, carried = dict.fromkeys(chain.inner, 0), set[Buffer]()
        for bands in self._strips:
            ends = dict.fromkeys(chain.inner, 0)
            for *_, extents in bands:
                for buffer, (low, high) in extents.items():
                    sizes[buffer] = max(sizes[buffer], high - low)
                    carried.update([buffer] * (ends[buffer] > low))
                    ends[buffer] = high
        windows = {buffer: Buffer(np.dtype(np.uint8), size) for buffer, size in sizes.items()}
        whole = Lifetime(0, len(chain.links))
        lifetimes = {windows[buffer]: whole if buffer in carried else self._lifetime(buffer) for buffer in windows}
        offsets, self._bytes = pack(lifetimes, 0)
        self._offsets = {buffer: offsets[window] for buffer, window in windows.items()}

    def stage(self) -> Stage:
        workers, strips = self._target.workers, len(self._strips)
        tasks = [Task(strip * workers // strips, self._calls(strip)) for strip in range(strips)]
        return Stage([link.job for link in self._chain.links], tasks, View.new(np.uint8, (workers, self._bytes)))

    def _extents(self, firsts: list[int], lasts: list[int]) -> dict[Buffer, tuple[int, int]]:
        found = self._chain.extents(firsts, lasts).items()
        return {buffer: (low - low % ALIGNMENT, aligned(high)) for buffer, (low, high) in found if low < high}

    def _lifetime(self, buffer: Buffer) -> Lifetime:
        links = enumerate(self._chain.links)
        times = [time for time, link in links if any(view.buffer is buffer for view in link.job.routine.views)]
        return Lifetime(times[0], times[-1])

    def _calls(self, strip: int) -> list[KernelCall]:
        calls, held = [], dict[Buffer, tuple[int, int]]()
        for firsts, lasts, extents in self._strips[strip]:
            for buffer, (low, _) in extents.items():
                start, end = held.get(buffer, (0, 0))
                if start < low < end:
                    calls.append(self._move(self._offsets[buffer], low - start, end - low))
            held |= extents
            for link, first, last in zip(self._chain.links, firsts, lasts, strict=True):
                if first < last:
                    routine = link.job.routine
                    calls.append(
                        KernelCall(routine, first, last, [self._pointer(view, held) for view in routine.views])
                    )
        return calls

    def _pointer(self, view: View, held: dict[Buffer, tuple[int, int]]) -> View | int:
        if view.buffer not in self._offsets:
            return view
        return self._offsets[view.buffer] - held[view.buffer][0] + view.offset * view.dtype.itemsize

    def _move(self, window: int, distance: int, length: int) -> KernelCall:
        routine = rows.copy([View.new(np.uint8, (length,))] * 2, Axis(1, {}), Axis(1, {}), length, self._target)
        return KernelCall(routine, 0, 1, [window, window + distance])
