"""Cutting a CPU program's work into tasks, and giving each an owner."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from delegate.alignment import ALIGNMENT, aligned
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.kernels.cpu.rows import Fill, byte_copy
from delegate.compiler.kernels.sharing import Job
from delegate.compiler.memory_planner import Lifetime, pack
from delegate.compiler.program.cpu.depth_first import Stack
from delegate.compiler.program.cpu.footprints import CpuJob
from delegate.compiler.target import Target
from delegate.sizes import estimate, maximum

# Found by timing small models and MobileNets on two Zen 5 cores.
_LEAST_SHARE = 1500
"""Cycles of work that repay moving data to another core."""
_LEAST_TASK = 60_000
"""Cycles that make the claiming of a task negligible."""
_TASKS_PER_WORKER = 8
_BANDED_BYTES = 64 * 1024
"""From this size on, the readers of a buffer are likely to share it by bands."""


class KernelCall(NamedTuple):
    """The parts of a job from `first` up to `last`."""

    job: CpuJob
    first: int
    last: int
    pointers: list[View | int]
    """A number is an offset in the worker's scratch memory."""
    is_wanted: int = 1
    """An open size that is 0 or 1."""

    @property
    def cycles(self) -> float:
        return self.job.kernel.cycles * (self.last - self.first) / self.job.kernel.parts


class Task(NamedTuple):
    owner: int
    calls: list[KernelCall]


class Wave(NamedTuple):
    """The tasks of a phase or a stack. They may run in any order, once the wave before has finished."""

    jobs: list[CpuJob]
    tasks: list[Task]
    scratch: View
    """Bytes, with a row for each worker."""

    @property
    def views(self) -> list[View]:
        pointers = (pointer for task in self.tasks for call in task.calls for pointer in call.pointers)
        return [self.scratch, *dict.fromkeys(pointer for pointer in pointers if isinstance(pointer, View))]


def useful_workers(job: CpuJob, workers: int) -> int:
    # Sharing gets dearer with each worker, so their number grows with the root of the work.
    return max(1, min(workers, job.kernel.parts, math.isqrt(int(2 * job.kernel.cycles / _LEAST_SHARE))))


def wave_of(work: list[CpuJob] | Stack, target: Target) -> Wave:
    if isinstance(work, Stack):
        return _SlidingWindows(work, target).wave()
    tasks = [task for job in work for task in _shares(job, target.workers)]
    return Wave(work, tasks, View.new(np.uint8, (target.workers, 0)))


def _shares(job: CpuJob, workers: int) -> list[Task]:
    """A worker gets the same band of each image, and so finds its inputs in its own cache."""
    kernel, view, sharing = job.kernel, job.step.writes[0], useful_workers(job, workers)
    is_banded = estimate(view.buffer.nbytes) > _BANDED_BYTES
    if is_banded and isinstance(kernel, Fill):
        sharing = min(workers, kernel.parts)
    each = max(1, min(_TASKS_PER_WORKER, kernel.parts // sharing, int(kernel.cycles / sharing / _LEAST_TASK)))
    lone_owner = _owner_of_start(view, workers) if is_banded and sharing == 1 else 0
    calls = [_calls(job, task, sharing * each) for task in range(sharing * each)]
    return [Task(lone_owner + task // each * workers // sharing, own) for task, own in enumerate(calls)]


def _owner_of_start(view: View, workers: int) -> int:
    """With open sizes, a margin may be empty for the example, and so begin where its buffer ends."""
    return min(estimate(view.offset) * workers // estimate(view.buffer.size), workers - 1)


def _calls(job: CpuJob, task: int, tasks: int) -> list[KernelCall]:
    """Of a job with a narrow twin both are called, and the one that is not wanted gets no parts."""
    first, last = (job.kernel.parts * edge // tasks for edge in (task, task + 1))
    if job.narrow is None:
        return [KernelCall(job, first, last, [*job.views])]
    fits = maximum(job.kernel.spare_length + 1, 0) - maximum(job.kernel.spare_length, 0)
    (narrow,) = _calls(job.narrow, task, tasks)
    return [KernelCall(job, first, last, [*job.views], fits), narrow._replace(is_wanted=1 - fits)]


class _SlidingWindows:
    """Where a stack's inner buffers lie in scratch memory. What a band shares with the next moves to the front."""

    def __init__(self, stack: Stack, target: Target) -> None:
        self._stack, self._target = stack, target
        self._moves: dict[int, CpuJob] = {}
        self._strips = [[(*band, self._extents(*band)) for band in stack.bands_of(n)] for n in range(stack.strips)]
        sizes, carried = dict.fromkeys(stack.inner, 0), set[Buffer]()
        for bands in self._strips:
            ends = dict.fromkeys(stack.inner, 0)
            for *_, extents in bands:
                for buffer, (low, high) in extents.items():
                    sizes[buffer] = max(sizes[buffer], high - low)
                    if ends[buffer] > low:
                        carried.add(buffer)
                    ends[buffer] = high
        windows = {buffer: Buffer(np.dtype(np.uint8), size) for buffer, size in sizes.items()}
        whole = Lifetime(0, len(stack.jobs))
        lifetimes = {windows[buffer]: whole if buffer in carried else self._lifetime(buffer) for buffer in windows}
        offsets, self._bytes = pack(lifetimes, 0)
        self._offsets = {buffer: offsets[window] for buffer, window in windows.items()}

    def wave(self) -> Wave:
        workers, strips = self._target.workers, len(self._strips)
        tasks = [Task(strip * workers // strips, self._calls(strip)) for strip in range(strips)]
        return Wave([each.job for each in self._stack.jobs], tasks, View.new(np.uint8, (workers, self._bytes)))

    def _extents(self, firsts: list[int], lasts: list[int]) -> dict[Buffer, tuple[int, int]]:
        found = self._stack.extents(firsts, lasts).items()
        return {buffer: (low - low % ALIGNMENT, aligned(high)) for buffer, (low, high) in found if low < high}

    def _lifetime(self, buffer: Buffer) -> Lifetime:
        jobs = enumerate(self._stack.jobs)
        times = [time for time, each in jobs if any(view.buffer is buffer for view in each.job.views)]
        return Lifetime(times[0], times[-1])

    def _calls(self, strip: int) -> list[KernelCall]:
        calls, held = [], dict[Buffer, tuple[int, int]]()
        for firsts, lasts, extents in self._strips[strip]:
            for buffer, (low, _) in extents.items():
                start, end = held.get(buffer, (0, 0))
                if start < low < end:
                    calls.append(self._move(self._offsets[buffer], low - start, end - low))
            held |= extents
            for each, first, last in zip(self._stack.jobs, firsts, lasts, strict=True):
                if first < last:
                    pointers = [self._pointer(view, held) for view in each.job.views]
                    calls.append(KernelCall(each.job, each.part_at(first), each.part_at(last), pointers))
        return calls

    def _pointer(self, view: View, held: dict[Buffer, tuple[int, int]]) -> View | int:
        if view.buffer not in self._offsets:
            return view
        return self._offsets[view.buffer] - held[view.buffer][0] + view.offset * view.dtype.itemsize

    def _move(self, window: int, distance: int, length: int) -> KernelCall:
        if length not in self._moves:
            kernel = byte_copy(length, self._target)
            self._moves[length] = Job(kernel.step, kernel, kernel.views)
        return KernelCall(self._moves[length], 0, 1, [window, window + distance])
