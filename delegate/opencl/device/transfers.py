"""Taking inputs to the device and outputs back, with one wait for both and for the kernels between."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import pyopencl as cl

from delegate.graph import Array

Enqueue: TypeAlias = Callable[[cl.CommandQueue], None]
_BOTH_WAYS: Any = cl.map_flags.READ | cl.map_flags.WRITE
_BYTE = np.dtype(np.uint8)


class Span(NamedTuple):
    """Bytes of the arena."""

    start: int
    size: int


class Transfers:
    """For a plan whose kernels use the caller's arrays in place. Subclasses copy the arrays' bytes."""

    def run(self, queue: cl.CommandQueue, inputs: Sequence[Array], outputs: Sequence[Array], enqueue: Enqueue) -> None:
        try:
            enqueue(queue)
        finally:
            queue.finish()


class Pinned(Transfers):
    """For a device with its own memory. Only from page-locked memory can a driver copy without a wait of its own."""

    def __init__(self, queue: cl.CommandQueue, arena: cl.Buffer, inputs: list[Span], outputs: list[Span]) -> None:
        def locked(span: Span) -> tuple[Array, int]:
            buffer = cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, span.size)
            return _mapped(queue, buffer, Span(0, span.size)), span.start

        self._arena, self._inputs, self._outputs = arena, list(map(locked, inputs)), list(map(locked, outputs))
        queue.finish()

    def run(self, queue: cl.CommandQueue, inputs: Sequence[Array], outputs: Sequence[Array], enqueue: Enqueue) -> None:
        # Dropping the event of a copy waits for it, so they are kept until the one wait.
        events = []
        try:
            for array, (locked, start) in zip(inputs, self._inputs, strict=True):
                locked[:] = array
                events.append(cl.enqueue_copy(queue, self._arena, locked, dst_offset=start, is_blocking=False))
            enqueue(queue)
            for locked, start in self._outputs:
                events.append(cl.enqueue_copy(queue, locked, self._arena, src_offset=start, is_blocking=False))
        finally:
            queue.finish()
        for array, (locked, _) in zip(outputs, self._outputs, strict=True):
            array[:] = locked


class Mapped(Transfers):
    """For a device that uses the host's memory, so that the driver copies nothing.

    The arena's inputs and outputs stay mapped between runs: to map them at the start of one would be a second wait.
    """

    def __init__(self, queue: cl.CommandQueue, arena: cl.Buffer, inputs: list[Span], outputs: list[Span]) -> None:
        self._arena, self._windows = arena, _merged(inputs + outputs)
        self._inputs, self._outputs = list(map(self._within, inputs)), list(map(self._within, outputs))
        self._maps: list[Any] = []
        self._map(queue)

    def run(self, queue: cl.CommandQueue, inputs: Sequence[Array], outputs: Sequence[Array], enqueue: Enqueue) -> None:
        if len(self._maps) < len(self._windows):
            self._map(queue)
        for array, (window, part) in zip(inputs, self._inputs, strict=True):
            self._maps[window][part] = array
        try:
            while self._maps:
                self._maps.pop().base.release(queue)
            enqueue(queue)
        finally:
            self._map(queue)
        for array, (window, part) in zip(outputs, self._outputs, strict=True):
            array[:] = self._maps[window][part]

    def _map(self, queue: cl.CommandQueue) -> None:
        """Those windows that are not mapped, which after an interrupted run may be any number."""
        try:
            self._maps += [_mapped(queue, self._arena, window) for window in self._windows[len(self._maps) :]]
        finally:
            queue.finish()

    def _within(self, span: Span) -> tuple[int, slice]:
        number = max(number for number, window in enumerate(self._windows) if window.start <= span.start)
        start = span.start - self._windows[number].start
        return number, slice(start, start + span.size)


def _mapped(queue: cl.CommandQueue, buffer: cl.Buffer, span: Span) -> Array:
    array, _ = cl.enqueue_map_buffer(queue, buffer, _BOTH_WAYS, span.start, (span.size,), _BYTE, is_blocking=False)
    return cast(Array, array)


def _merged(spans: list[Span]) -> list[Span]:
    """An output may lie where an input did, and maps for writing must not overlap."""
    windows: list[Span] = []
    for start, size in sorted(spans):
        if windows and start <= sum(windows[-1]):
            first = windows.pop()
            start, size = first.start, max(first.size, start + size - first.start)
        windows.append(Span(start, size))
    return windows
