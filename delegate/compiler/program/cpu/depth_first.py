"""Depth-first tiling: running several layers on one band of a large image before the next, so that it stays in cache.

A stack is a run of phases that is tiled together. It is cut into a few strips, which workers take independently. Each
strip recomputes its halo: the rows of earlier layers that it shares with its neighbour. A worker goes down its strip
band by band. A buffer that only the stack uses then never exists whole: the worker keeps a sliding window of it in its
own scratch memory. Kernels know nothing of this. They get a range of parts, and a pointer that is shifted so that the
band falls into the window.
"""

from __future__ import annotations

import itertools
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from delegate.compiler.ir.views import Buffer
from delegate.compiler.kernels.cpu.rows import COPIED_PER_CYCLE
from delegate.compiler.program.cpu.footprints import FAR, CpuJob, CutJob
from delegate.compiler.target import Target

_MOST_PHASES = 8
_SMALLEST = 96 * 1024
"""Bytes that a phase must write for a stack that begins with it to be worth examining."""
_LEAST_PARTS_PER_WORKER = 8
_MOST_STRIPS_PER_WORKER = 4
_MOST_BANDS = 1024
"""In a stack. This bounds the task table, and the time to compile."""
_HALO_SHARE = 0.02
"""Of the work, which extra strips may spend on halos. More strips than workers let a fast one relieve a slow one."""
_NEARLY = 1.005

# The cost model, in cycles, fitted to MobileNets, detectors and segmenters on two cores of Zen 3 and of Zen 5.
_BARRIER_CYCLES = 1000
_CALL_CYCLES = 50
_RESIDENT_SHARE = 0.7
"""Of the bytes that a phase or a band touches, those that are live at one time."""
_SHARED_CACHE_BYTES_PER_CYCLE, _MEMORY_BYTES_PER_CYCLE = 32, 8


class Stack:
    """`inner` holds the buffers that nothing outside it touches."""

    def __init__(self, jobs: list[CutJob], inner: Collection[Buffer], target: Target) -> None:
        self.jobs, self.inner = jobs, inner
        starts, stops = self.frontier(0.5)
        carried = sum(max(high - low, 0) for low, high in self.extents(stops, stops).values())
        work = sum(each.job.kernel.cycles for each in jobs)
        overlaps = zip(jobs, starts, stops, strict=True)
        halo = sum(each.job.kernel.cycles * max(stop - start, 0) / each.last_cut for each, start, stop in overlaps)
        affordable = int(_HALO_SHARE * work / (1 + halo * target.workers))
        self.strips = target.workers * max(1, min(_MOST_STRIPS_PER_WORKER, affordable))
        buffers = {view.buffer for each in jobs for view in each.job.views}
        fixed = carried + sum(buffer.nbytes for buffer in buffers if buffer.data is not None)
        flowing = sum(buffer.nbytes for buffer in inner)
        room = max(target.cache_bytes // 2 - fixed, target.cache_bytes // 4, carried)
        most_bands = min(jobs[-1].last_cut, _MOST_BANDS) // self.strips
        self.bands = max(1, min(math.ceil(flowing / room / self.strips), most_bands))
        count = self.bands * self.strips
        self.saved_bytes = flowing - target.workers * (carried + flowing // count)
        self.cycles = work + halo * (self.strips - 1) + count * (carried / COPIED_PER_CYCLE + _CALL_CYCLES * len(jobs))
        self.cycles += (2 * flowing + count * fixed) * _cycles_per_byte(fixed + flowing / count, target, 1)
        self.cycles += _traffic(buffers.difference(inner), target) + _BARRIER_CYCLES

    def frontier(self, fraction: float) -> tuple[list[int], list[int]]:
        """Divide the stack's results at `fraction`. For each job, find the cut from which the second share needs it,
        and the cut up to which the first share does. What lies between is the halo."""
        low, high, starts, stops = dict[Buffer, int](), dict[Buffer, int](), [], []
        for each in reversed(self.jobs):
            is_result = any(footprint.buffer not in self.inner for footprint in each.writes)
            start, stop = (round(each.last_cut * fraction),) * 2 if is_result else (each.last_cut, 0)
            for buffer, lowest, highest in each.writes:
                start = min(start, bisect_right(highest, low.get(buffer, FAR)) - 1)
                stop = max(stop, bisect_left(lowest, high.get(buffer, 0)))
            for buffer, lowest, highest in each.reads:
                low[buffer] = min(low.get(buffer, FAR), lowest[start])
                high[buffer] = max(high.get(buffer, 0), highest[stop])
            starts.append(start)
            stops.append(stop)
        return starts[::-1], stops[::-1]

    def extents(self, firsts: list[int], lasts: list[int]) -> dict[Buffer, tuple[int, int]]:
        """The bytes of each inner buffer that must be at hand while the jobs run between these cuts."""
        found = dict.fromkeys(self.inner, (FAR, 0))
        for each, first, last in zip(self.jobs, firsts, lasts, strict=True):
            for buffer, lowest, highest in each.writes + each.reads:
                if buffer in found:
                    found[buffer] = min(found[buffer][0], lowest[first]), max(found[buffer][1], highest[last])
        return found

    def bands_of(self, strip: int) -> Iterator[tuple[list[int], list[int]]]:
        """For each band, the cuts between which each job runs."""
        firsts, _ = self.frontier(strip / self.strips)
        for band in range(1, self.bands + 1):
            _, stops = self.frontier((strip + band / self.bands) / self.strips)
            lasts = list(map(max, firsts, stops))
            yield firsts, lasts
            firsts = lasts


def _cycles_per_byte(touched: float, target: Target, sharers: int) -> float:
    """The cost of reaching data of this size, beyond that of reaching a core's own cache."""
    if (resident := touched * _RESIDENT_SHARE) <= target.cache_bytes * sharers / 2:
        return 0
    return 1 / (_SHARED_CACHE_BYTES_PER_CYCLE if resident < target.shared_cache_bytes else _MEMORY_BYTES_PER_CYCLE)


def _traffic(buffers: Collection[Buffer], target: Target) -> float:
    total = sum(buffer.nbytes for buffer in buffers if buffer.data is None)
    return total * _cycles_per_byte(total, target, target.workers)


def _turnover(touched: list[list[Buffer]]) -> tuple[list[int], list[int]]:
    """Before each phase and after the last, the bytes of the buffers that have begun, and of those that have ended."""
    uses = [(time, buffer) for time, buffers in enumerate(touched) for buffer in buffers if buffer.data is None]
    begun, ended = [0] * (len(touched) + 1), [0] * (len(touched) + 1)
    for totals, order in ((begun, reversed(uses)), (ended, iter(uses))):
        for buffer, time in {buffer: time for time, buffer in order}.items():
            totals[time + 1] += buffer.nbytes
    return list(itertools.accumulate(begun)), list(itertools.accumulate(ended))


class _Option(NamedTuple):
    """A way to run the phases from `first` to some last one."""

    first: int
    cycles: float
    live_bytes: int
    work: list[CpuJob] | Stack


def stacked(phases: list[list[CpuJob]], external: Collection[Buffer], target: Target) -> list[list[CpuJob] | Stack]:
    """Each phase alone or in a stack: of the ways that are nearly the quickest, the one that needs least memory."""
    if not (options := list(_options(phases, external, target))):
        return []
    limits = sorted({option.live_bytes for each in options for option in each})
    allowed = _NEARLY * _quickest(options, limits[-1])[-1][0]
    limit = limits[bisect_left(limits, True, key=lambda limit: _quickest(options, limit)[-1][0] <= allowed)]
    best, chosen, end = _quickest(options, limit), [], len(phases)
    while end:
        end, _, _, work = options[end - 1][best[end][1]]
        chosen.append(work)
    return chosen[::-1]


def _quickest(options: list[list[_Option]], limit: int) -> list[tuple[float, int]]:
    """For each number of phases, the least cycles within a limit on memory, and the last option taken."""
    best: list[tuple[float, int]] = [(0, 0)]
    for each in options:
        totals = (best[first][0] + (cycles if size <= limit else math.inf) for first, cycles, size, _ in each)
        best.append(min(zip(totals, itertools.count(), strict=False)))
    return best


def _options(phases: list[list[CpuJob]], external: Collection[Buffer], target: Target) -> Iterator[list[_Option]]:
    """For each phase, those that end with it."""
    cut = [list(map(CutJob, phase)) for phase in phases]
    touched = [list(dict.fromkeys(view.buffer for job in phase for view in job.views)) for phase in phases]
    uses, (born, dead) = Counter([*external, *itertools.chain(*touched)]), _turnover(touched)
    written = [sum(view.size * view.dtype.itemsize for job in phase for view in job.step.writes) for phase in phases]
    earliest = 0
    for last, phase in enumerate(phases):
        # Strips run at their own pace and repeat one another's work, so none may overwrite what another reads.
        if any(job.step.stands_alone for job in phase):
            earliest = last + 1
        alone = sum(job.kernel.cycles for job in phase) + _traffic(touched[last], target) + _BARRIER_CYCLES
        options, seen = [_Option(last, alone, born[last + 1] - dead[last], phase)], Counter(touched[last])
        divides = max(job.kernel.parts for job in phase) >= _LEAST_PARTS_PER_WORKER * target.workers
        for first in reversed(range(max(earliest, last + 1 - _MOST_PHASES), last) if divides else ()):
            seen.update(touched[first])
            if written[first] >= _SMALLEST:
                inner = dict.fromkeys(x for x, count in seen.items() if count == uses[x] and x.data is None)
                stack = Stack(list(itertools.chain(*cut[first : last + 1])), inner, target)
                options.append(_Option(first, stack.cycles, born[last + 1] - dead[first] - stack.saved_bytes, stack))
        yield options
