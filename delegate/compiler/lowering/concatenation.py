"""Concatenation that copies nothing until its result is read.

A loop that collects its results cuts a list and joins it again at every turn. Here that only rearranges pieces.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from delegate.compiler.ir.views import View
from delegate.compiler.lowering.tracing import Trace, Value, handles, memory_order
from delegate.graph import Node, Shape
from delegate.ops.core.base import normalize_axis
from delegate.ops.core.moving import along, with_axis
from delegate.ops.core.storage import as_type
from delegate.sizes import is_open, is_zero


class Like(NamedTuple):
    dtype: np.dtype[Any]
    shape: Shape


class Concatenated(Value):
    """Pieces side by side along an axis. `like` has their shape and type, and `place` puts them into memory."""

    def __init__(self, trace: Trace, pieces: list[Any], axis: int, like: Like, place: Callable[[], View]) -> None:
        self.trace, self.is_variable = trace, False
        self.pieces, self.axis, self._like, self._place = pieces, axis, like, place

    @functools.cached_property
    def view(self) -> View:  # type: ignore[override]
        return self._place()

    @property
    def is_placed(self) -> bool:
        return "view" in vars(self)

    @property
    def shape(self) -> Shape:
        return self._like.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._like.dtype

    def copy(self) -> Value:
        return self

    def __getitem__(self, index: Any) -> Value:
        whole = super().__getitem__
        span = None if self.is_placed or is_open(self.shape) else self._span(index)
        if span is None:
            return whole(index)
        like = Like(self.dtype, with_axis(self.shape, self.axis, len(span)))
        pieces = self._cut(span)
        if len(pieces) == 1 and isinstance(pieces[0], Value):
            return pieces[0]
        return Concatenated(self.trace, pieces, self.axis, like, lambda: whole(index).view)

    def _span(self, index: Any) -> range | None:
        """What an index takes of the axis, if that is a run and it takes all of the other axes."""
        entries = list(index) if isinstance(index, tuple) else [index]
        entries = entries[:-1] if entries and entries[-1] is ... else entries
        if len(entries) > self.ndim or not all(isinstance(entry, slice) for entry in entries):
            return None
        entries += [slice(None)] * (self.ndim - len(entries))
        spans = [range(size)[entry] for size, entry in zip(self.shape, entries, strict=True)]
        span: range = spans.pop(self.axis)
        return span if span.step == 1 and spans == list(map(range, with_axis(self.shape, self.axis))) else None

    def _cut(self, span: range) -> list[Any]:
        pieces, start = [], 0
        for piece in self.pieces:
            length = piece.shape[self.axis]
            low, high = max(span.start - start, 0), min(span.stop - start, length)
            if low < high:
                pieces.append(piece if high - low == length else along(piece, self.axis, slice(low, high)))
            start += length
        return pieces


@handles(np.concatenate)
def _concatenate(trace: Trace, parts: Sequence[Any], axis: int = 0) -> Value:
    axis, dtype = normalize_axis(axis, parts[0].ndim), np.result_type(*(part.dtype for part in parts))
    if len({with_axis(part.shape, axis) for part in parts}) > 1:
        raise ValueError("the parts of a concatenation differ on other axes")
    shape = with_axis(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    pieces = [piece for part in parts for piece in _pieces(as_type(part, dtype), axis)]
    like = Like(dtype, shape)
    return Concatenated(trace, pieces, axis, like, functools.partial(_place, trace, trace.nodes, pieces, axis, like))


@handles(np.stack)
def _stack(trace: Trace, parts: Sequence[Any], axis: int = 0) -> Value:
    return _concatenate(trace, [np.expand_dims(part, axis) for part in parts], axis)


def _pieces(part: Any, axis: int) -> list[Any]:
    if isinstance(part, Concatenated) and part.axis == axis and not part.is_placed:
        return part.pieces
    if is_zero(part.shape[axis]):
        return []
    # A variable may be assigned before the pieces are placed, so a piece holds its present view.
    return [Value(part.trace, part.view) if isinstance(part, Value) else part]


def _place(trace: Trace, nodes: list[Node], pieces: list[Any], axis: int, like: Like) -> View:
    # An axis of one has no place in memory, so only a piece that has all the axes can tell their order.
    complete = (x for x in pieces if all(size != 1 or end == 1 for size, end in zip(x.shape, like.shape, strict=True)))
    order = next(filter(None, (memory_order(x.shape, [x]) for x in complete)), None)
    whole, start = trace.allocate(like.dtype, like.shape, order), 0
    with trace.working_for(nodes):
        for piece in pieces:
            trace.copy(piece, whole.part(axis, start, piece.shape[axis]))
            start += piece.shape[axis]
    return whole
