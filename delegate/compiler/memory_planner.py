"""The memory plan: where each buffer lives. Those that a run computes share one arena, by their lifetimes."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

import numpy as np

from delegate.alignment import ALIGNMENT, aligned, zeroed_pages
from delegate.compiler.ir.steps import Computation
from delegate.compiler.ir.views import Buffer, View, size_table
from delegate.compiler.plan import ARENA, CONSTANTS, FIRST_WEIGHT, Place, Weight, WeightSink
from delegate.graph import Array
from delegate.sizes import Size, estimate, maximum

_GOOD_ENOUGH = 1.1
_MOST_TRIES = 8
_LEAST_WEIGHT = 16 * 1024
"""Bytes from which a constant is worth a buffer and a cache entry of its own."""
_ADDRESS_BYTES = _WORD_BYTES = 8


class Lifetime(NamedTuple):
    first: int
    last: int


def pack(lifetimes: dict[Buffer, Lifetime], start: int) -> tuple[dict[Buffer, int], int]:
    """Offsets at which no two live buffers overlap, and the end of the last.

    Placing the largest first is usually perfect. Where it leaves gaps, the buffer that ends up on top goes earlier.
    """
    order, least = sorted(lifetimes, key=lambda buffer: -buffer.nbytes), start + most_live(lifetimes) * _GOOD_ENOUGH
    tries = [_first_fit(order, lifetimes, start)]
    while len(tries) < _MOST_TRIES and tries[-1][1] > least:
        offsets = tries[-1][0]
        order.insert(0, order.pop(int(np.argmax([offsets[buffer] + buffer.nbytes for buffer in order]))))
        tries.append(_first_fit(order, lifetimes, start))
    return min(tries, key=lambda packing: packing[1])


def pack_open(lifetimes: dict[Buffer, Lifetime], start: int) -> tuple[dict[Buffer, int], int]:
    """Like `pack`, for open sizes. Buffers take turns in slots, and each slot is as large as its largest."""
    slots: list[list[Buffer]] = []
    for buffer in sorted(lifetimes, key=lambda buffer: -estimate(buffer.nbytes)):
        first, last = lifetimes[buffer]
        free = (slot for slot in slots if all(lifetimes[x].last < first or lifetimes[x].first > last for x in slot))
        if (slot := next(free, None)) is None:
            slots.append(slot := [])
        slot.append(buffer)
    offsets: dict[Buffer, int] = {}
    for slot in slots:
        offsets |= dict.fromkeys(slot, start)
        largest = functools.reduce(maximum, dict.fromkeys(buffer.nbytes for buffer in slot))
        start += -(-largest // ALIGNMENT) * ALIGNMENT
    return offsets, start


def most_live(lifetimes: dict[Buffer, Lifetime]) -> int:
    """The bytes below which no packing can go."""
    changes = [(first, aligned(buffer.nbytes)) for buffer, (first, _) in lifetimes.items()]
    changes += [(last + 1, -aligned(buffer.nbytes)) for buffer, (_, last) in lifetimes.items()]
    return max(itertools.accumulate((change for _, change in sorted(changes)), initial=0))


def _first_fit(buffers: list[Buffer], lifetimes: dict[Buffer, Lifetime], start: int) -> tuple[dict[Buffer, int], int]:
    first, last = np.array([lifetimes[buffer] for buffer in buffers], np.int64).reshape(-1, 2).T
    starts, ends = np.zeros((2, len(buffers)), np.int64)
    for count, buffer in enumerate(buffers):
        size = aligned(buffer.nbytes)
        live = np.flatnonzero((first[:count] <= last[count]) & (last[:count] >= first[count]))
        # With both sorted, a gap that is positive lies between the end of one buffer and the start of the next.
        lows, highs = np.sort(np.append(ends[live], start)), np.sort(starts[live])
        offset = lows[np.append(highs - lows[:-1] >= max(size, 1), True).argmax()]
        starts[count], ends[count] = offset, offset + size
    return dict(zip(buffers, starts.tolist(), strict=True)), int(ends.max(initial=start))


class MemoryNeeds(NamedTuple):
    """What a scheduled program asks of memory."""

    views: list[list[View]]
    """Those that each phase touches."""
    replaced: dict[Buffer, Buffer]
    """For a result, the operand that it is written over. The earliest comes first."""
    header_bytes: int = 0
    has_address_table: bool = False
    """Whether kernels find any region, the caller's arrays included, through a table of addresses."""
    has_regions: bool = True
    """False if they can reach only the arena and the constants, which then hold the states and the weights too."""


def _lifetimes(phases: list[list[View]], computation: Computation) -> dict[Buffer, Lifetime]:
    lifetimes = dict.fromkeys(computation.inputs + computation.states, Lifetime(0, 0))
    for time, views in enumerate(phases):
        for view in views:
            lifetimes[view.buffer] = Lifetime(lifetimes.get(view.buffer, (time,))[0], time)
    for buffer in computation.outputs + computation.states:
        lifetimes[buffer] = Lifetime(lifetimes.get(buffer, (0,))[0], len(phases))
    return lifetimes


class MemoryPlan:
    """The places of a program's buffers. Each large constant goes to `sink` as soon as it is made."""

    def __init__(self, needs: MemoryNeeds, computation: Computation, sink: WeightSink) -> None:
        lifetimes = _lifetimes(needs.views, computation)
        for result, operand in reversed(needs.replaced.items()):
            lifetimes[operand] = lifetimes[operand]._replace(last=lifetimes.pop(result).last)
        self._places: dict[Buffer, Place] = {}
        self._constants: list[tuple[int, Array]] = []
        self._constant_bytes = 0
        self.weights = self._place_constants([x for x in lifetimes if x.data is not None], needs.has_regions, sink)
        self.open_words: dict[int, int] = {}
        """The longs among the constants that are open sizes, by their positions."""
        self.size_table: Place | None = None
        if computation.scope:
            table = size_table(computation.scope).buffer
            self._places[table] = self.size_table = self.add_constant(np.zeros(table.size, table.dtype))
        self.in_own_regions = computation.states if needs.has_regions else []
        if needs.has_address_table:
            self.in_own_regions = self.in_own_regions + computation.inputs + computation.outputs
        for region, buffer in enumerate(self.in_own_regions, start=FIRST_WEIGHT + len(self.weights)):
            self._places[buffer] = Place(region, 0)
        self.address_table = needs.header_bytes if needs.has_address_table else None
        regions = FIRST_WEIGHT + len(self.weights) + len(self.in_own_regions) if needs.has_address_table else 0
        self.header_bytes = aligned(needs.header_bytes + _ADDRESS_BYTES * regions)
        computed = {buffer: lifetime for buffer, lifetime in lifetimes.items() if buffer not in self._places}
        offsets, self.arena_bytes = (pack_open if computation.scope else pack)(computed, self.header_bytes)
        self._places.update((buffer, Place(ARENA, offset)) for buffer, offset in offsets.items())
        for result, operand in needs.replaced.items():
            self._places[result] = self._places[operand]

    def has_place(self, buffer: Buffer) -> bool:
        return buffer in self._places

    def place(self, buffer: Buffer, element: int = 0) -> Place:
        region, offset = self._places[buffer]
        return Place(region, offset + element * buffer.dtype.itemsize)

    def add_constant(self, data: Array) -> Place:
        offset = self._constant_bytes
        self._constants.append((offset, data))
        self._constant_bytes += aligned(data.nbytes)
        return Place(CONSTANTS, offset)

    def add_words(self, words: list[int]) -> Place:
        """A constant of longs, of which some may be open sizes."""
        start = self._constant_bytes // _WORD_BYTES
        self.open_words |= {start + place: word for place, word in enumerate(words) if isinstance(word, Size)}
        return self.add_constant(np.array([0 if isinstance(word, Size) else word for word in words], np.int64))

    def constants(self) -> Array:
        block = zeroed_pages(self._constant_bytes)
        for offset, data in self._constants:
            block[offset : offset + data.nbytes] = data.ravel().view(np.uint8)
        return block

    def _place_constants(self, buffers: list[Buffer], has_regions: bool, sink: WeightSink) -> list[Weight]:
        regions: dict[Weight, int] = {}
        for buffer in buffers:
            if has_regions and buffer.nbytes >= _LEAST_WEIGHT:
                weight = sink.add(buffer.values())
                self._places[buffer] = Place(regions.setdefault(weight, FIRST_WEIGHT + len(regions)), 0)
            else:
                self._places[buffer] = self.add_constant(buffer.values())
        return list(regions)
