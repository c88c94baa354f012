"""Running several layers on one band of a large image before the next band, so that it stays in a core's cache.

A chain is a run of phases. It is cut into a few strips, which workers take independently and which overlap where a
window needs it. A worker goes down its strip band by band. A buffer that only the chain uses then never exists whole:
the worker keeps a window of it in its own scratch memory. Routines know nothing of this. They get a range of parts, and
a pointer that is shifted so that the band falls into the window.
"""

from __future__ import annotations

import functools
import itertools
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from delegate.compiler.codegen.writer import Job
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.target import Target

_FAR = 2**62
_MOST_PHASES = 8
_SMALLEST = 96 * 1024
"""Bytes that a phase must write for a chain through it to be worth examining."""
_NEARLY = 1.005
_BARRIER_CYCLES = 1000
_SHARED_CACHE_BYTES = 12 * 2**20


class Reach(NamedTuple):
    """The bytes of a buffer that a job touches. Both lists have an entry for each boundary between its parts."""

    buffer: Buffer
    lowest_after: list[int]
    highest_before: list[int]


class Link:
    """A job, with the reach of the views that it writes and of the computed ones that it reads."""

    def __init__(self, job: Job) -> None:
        self.job, written = job, {store.view for store in job.step.stores}
        self._written = [view for view in job.routine.views if view in written]
        self._read = [view for view in job.routine.views if view not in written and not view.is_constant]

    @functools.cached_property
    def writes(self) -> list[Reach]:
        return list(map(self._reach, self._written))

    @functools.cached_property
    def reads(self) -> list[Reach]:
        return list(map(self._reach, self._read))

    def _reach(self, view: View) -> Reach:
        spans = [(size - 1) * stride for size, stride in view.axes()]
        low = np.array(view.offset + sum(min(span, 0) for span in spans))
        high = np.array(view.offset + sum(max(span, 0) for span in spans) + 1)
        for axis in self.job.routine.shared:
            width, stride = axis.block * axis.lanes, axis.stride(view)
            before = np.minimum(np.arange(axis.tiles) * width, axis.size - (axis.lanes if axis.lanes > 1 else width))
            after = np.maximum(axis.size - before - width, 0)
            below, above = (before, after) if stride > 0 else (after, before)
            low, high = np.add.outer(low, below * abs(stride)), np.add.outer(high, -above * abs(stride))
        if view in self.job.step.tables():
            low, high = np.zeros_like(low), np.full_like(high, view.buffer.size)
        lowest = np.minimum.accumulate(low.ravel()[::-1])[::-1] * view.dtype.itemsize
        highest = np.maximum.accumulate(high.ravel()) * view.dtype.itemsize
        return Reach(view.buffer, [*lowest.tolist(), _FAR], [0, *highest.tolist()])


class Chain:
    """`inner` holds the buffers that nothing outside it touches."""

    def __init__(self, links: list[Link], inner: Collection[Buffer], target: Target) -> None:
        self.links, self.inner = links, inner
        starts, stops = self.frontier(0.5)
        carried = sum(max(high - low, 0) for low, high in self.extents(stops, stops).values())
        routines = [link.job.routine for link in links]
        work = sum(routine.cycles for routine in routines)
        repeated = sum(r.cycles * max(b - a, 0) / r.parts for r, a, b in zip(routines, starts, stops, strict=True))
        # More strips than workers let a fast worker relieve a slow one.
        self.strips = target.workers * max(1, min(4, int(0.02 * work / (1 + repeated * target.workers))))
        buffers = {view.buffer for routine in routines for view in routine.views}
        fixed = carried + sum(buffer.nbytes for buffer in buffers if buffer.data is not None)
        flowing = sum(buffer.nbytes for buffer in inner)
        room = max(target.cache_bytes // 2 - fixed, target.cache_bytes // 4, carried)
        self.bands = max(1, min(math.ceil(flowing / room / self.strips), routines[-1].parts // self.strips))
        count = self.bands * self.strips
        self.saved_bytes = flowing - target.workers * (carried + flowing // count)
        self.cycles = work + repeated * (self.strips - 1) + count * (carried / 24 + 50 * len(links))
        self.cycles += (2 * flowing + count * fixed) * _cycles_per_byte((fixed + flowing / count) * 0.7, target, 1)
        self.cycles += _traffic(buffers.difference(inner), target) + _BARRIER_CYCLES

    def frontier(self, fraction: float) -> tuple[list[int], list[int]]:
        """For each job, the first part that the results past this cut need, and the end of those that the rest need."""
        low, high, starts, stops = dict[Buffer, int](), dict[Buffer, int](), [], []
        for link in reversed(self.links):
            parts = link.job.routine.parts
            is_wanted = any(reach.buffer not in self.inner for reach in link.writes)
            start, stop = (round(parts * fraction),) * 2 if is_wanted else (parts, 0)
            for buffer, lowest, highest in link.writes:
                start = min(start, bisect_right(highest, low.get(buffer, _FAR)) - 1)
                stop = max(stop, bisect_left(lowest, high.get(buffer, 0)))
            for buffer, lowest, highest in link.reads:
                low[buffer] = min(low.get(buffer, _FAR), lowest[start])
                high[buffer] = max(high.get(buffer, 0), highest[stop])
            starts.append(start)
            stops.append(stop)
        return starts[::-1], stops[::-1]

    def extents(self, firsts: list[int], lasts: list[int]) -> dict[Buffer, tuple[int, int]]:
        """The bytes of each inner buffer that must be at hand while the jobs run these parts."""
        found = dict.fromkeys(self.inner, (_FAR, 0))
        for link, first, last in zip(self.links, firsts, lasts, strict=True):
            for buffer, lowest, highest in link.writes + link.reads:
                if buffer in found:
                    found[buffer] = min(found[buffer][0], lowest[first]), max(found[buffer][1], highest[last])
        return found

    def bands_of(self, strip: int) -> Iterator[tuple[list[int], list[int]]]:
        """For each band, the first part and the end of the parts that each job runs."""
        firsts, _ = self.frontier(strip / self.strips)
        for band in range(1, self.bands + 1):
            _, stops = self.frontier((strip + band / self.bands) / self.strips)
            lasts = list(map(max, firsts, stops))
            yield firsts, lasts
            firsts = lasts


def _cycles_per_byte(resident: float, target: Target, sharers: int) -> float:
    """The cost of reaching data of this size, beyond that of reaching a core's own cache."""
    return 0 if resident <= target.cache_bytes * sharers / 2 else 1 / 64 if resident < _SHARED_CACHE_BYTES else 1 / 8


def _traffic(buffers: Collection[Buffer], target: Target) -> float:
    total = sum(buffer.nbytes for buffer in buffers if buffer.data is None)
    return total * _cycles_per_byte(total * 0.7, target, target.workers)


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
    work: list[Job] | Chain


def chained(phases: list[list[Job]], kept: Collection[Buffer], target: Target) -> list[list[Job] | Chain]:
    """Each phase alone or in a chain: of the ways that are nearly the quickest, the one that needs least memory.

    `kept` holds the inputs and outputs.
    """
    options = list(_options(phases, kept, target))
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


def _options(phases: list[list[Job]], kept: Collection[Buffer], target: Target) -> Iterator[list[_Option]]:
    """For each phase, those that end with it."""
    links = [list(map(Link, phase)) for phase in phases]
    touched = [list(dict.fromkeys(view.buffer for job in phase for view in job.routine.views)) for phase in phases]
    uses, (born, dead) = Counter([*kept, *(buffer for buffers in touched for buffer in buffers)]), _turnover(touched)
    is_large = [
        sum(view.size * view.dtype.itemsize for job in phase for view, _ in job.step.stores) >= _SMALLEST
        for phase in phases
    ]
    for last, phase in enumerate(phases):
        alone = sum(job.routine.cycles for job in phase) + _traffic(touched[last], target) + _BARRIER_CYCLES
        options = [_Option(last, alone, born[last + 1] - dead[last], phase)]
        seen, divides = Counter(touched[last]), max(job.routine.parts for job in phase) >= 8 * target.workers
        for first in reversed(range(max(0, last + 1 - _MOST_PHASES), last) if divides else ()):
            seen.update(touched[first])
            if is_large[first]:
                inner = dict.fromkeys(b for b, count in seen.items() if count == uses[b] and b.data is None)
                chain = Chain([link for each in links[first : last + 1] for link in each], inner, target)
                options.append(_Option(first, chain.cycles, born[last + 1] - dead[first] - chain.saved_bytes, chain))
        yield options
