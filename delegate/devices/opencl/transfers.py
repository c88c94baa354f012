"""Taking inputs to the device and outputs back, with one wait for both and for the kernels between."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import pyopencl as cl

from delegate.compiler.plan import InputPadding
from delegate.graph import Array

Enqueue: TypeAlias = Callable[[cl.CommandQueue], None]
_BOTH_WAYS: Any = cl.map_flags.READ | cl.map_flags.WRITE
_BYTE = np.dtype(np.uint8)


class Span(NamedTuple):
    """Bytes of the arena."""

    start: int
    size: int


class Inlet:
    """How an input fills its span: byte for byte."""

    def __init__(self, span: Span) -> None:
        self.span = span

    def source(self, array: Array) -> Array:
        return np.frombuffer(array, _BYTE)

    def destination(self, memory: Array) -> Array:
        """The part of the span's memory that takes the source."""
        return memory


class PaddedInlet(Inlet):
    """Asking for the destination writes the margins around it."""

    def __init__(self, start: int, padding: InputPadding) -> None:
        super().__init__(Span(start, padding.size * len(padding.fill)))
        self._padding, self._fill = padding, np.frombuffer(padding.fill, f"u{len(padding.fill)}")

    @functools.cached_property
    def _margins(self) -> Array:
        """Every binding makes an inlet, and only those of the first are asked for a destination."""
        is_margin = np.ones(self._padding.size, bool)
        self._inside(is_margin)[...] = False
        return np.flatnonzero(is_margin)

    def source(self, array: Array) -> Array:
        return np.frombuffer(array, self._fill.dtype).reshape(self._padding.shape)

    def destination(self, memory: Array) -> Array:
        elements = memory.view(self._fill.dtype)
        elements[self._margins] = self._fill
        return self._inside(elements)

    def _inside(self, elements: Array) -> Array:
        padding, size = self._padding, elements.itemsize
        return np.ndarray(
            padding.shape, elements.dtype, elements, padding.offset * size, [size * n for n in padding.strides]
        )


class Transfers:
    """For a plan whose kernels use the caller's arrays in place. Subclasses copy the arrays' bytes."""

    def run(self, queue: cl.CommandQueue, inputs: Sequence[Array], outputs: Sequence[Array], enqueue: Enqueue) -> None:
        try:
            enqueue(queue)
        finally:
            queue.finish()


class Pinned(Transfers):
    """For a device with its own memory. Only from page-locked memory can a driver copy without a wait of its own."""

    def __init__(self, queue: cl.CommandQueue, arena: cl.Buffer, inputs: list[Inlet], outputs: list[Span]) -> None:
        def locked(span: Span) -> tuple[Array, int]:
            buffer = cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, span.size)
            return _mapped(queue, buffer, Span(0, span.size)), span.start

        self._arena, self._outputs = arena, list(map(locked, outputs))
        self._inputs = [locked(inlet.span) for inlet in inputs]
        queue.finish()
        self._destinations = [x.destination(memory) for x, (memory, _) in zip(inputs, self._inputs, strict=True)]

    def run(self, queue: cl.CommandQueue, inputs: Sequence[Array], outputs: Sequence[Array], enqueue: Enqueue) -> None:
        # Dropping the event of a copy waits for it, so they are kept until the one wait.
        events = []
        try:
            for array, destination, (locked, start) in zip(inputs, self._destinations, self._inputs, strict=True):
                destination[...] = array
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

    def __init__(self, queue: cl.CommandQueue, arena: cl.Buffer, inputs: list[Inlet], outputs: list[Span]) -> None:
        self._arena, self._windows = arena, _merged([inlet.span for inlet in inputs] + outputs)
        self._inputs = [(inlet, *self._within(inlet.span)) for inlet in inputs]
        self._outputs = list(map(self._within, outputs))
        self._maps: list[Any] = []
        self._map(queue)

    def run(self, queue: cl.CommandQueue, inputs: Sequence[Array], outputs: Sequence[Array], enqueue: Enqueue) -> None:
        if len(self._maps) < len(self._windows):
            self._map(queue)
        for array, (inlet, window, part) in zip(inputs, self._inputs, strict=True):
            inlet.destination(self._maps[window][part])[...] = array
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
