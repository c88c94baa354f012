"""Moving the elements of symbolic arrays: new views where strides can say it, copies and gathers otherwise."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from delegate.compiler.ir.expressions import Load
from delegate.compiler.ir.views import Axes
from delegate.compiler.lowering.tracing import Trace, Value, handles, memory_order, refuse
from delegate.graph import Shape
from delegate.ops.core import primitives
from delegate.ops.core.base import normalize_axis, placeholder
from delegate.ops.core.moving import with_axis
from delegate.ops.core.primitives import PadWidths


def _reshapes_like(function: Any) -> None:
    def handler(trace: Trace, x: Value, *arguments: Any, **keywords: Any) -> Value:
        return x.reshape(function(placeholder(x.shape), *arguments, **keywords).shape)

    handles(function)(handler)


def _transposes_like(function: Any) -> None:
    def handler(trace: Trace, x: Value, *arguments: Any, **keywords: Any) -> Value:
        # On an array whose sizes are its axis numbers, the shape of the result is the permutation.
        order = function(placeholder(tuple(range(x.ndim))), *arguments, **keywords).shape
        return Value(trace, x.view.transpose(order))

    handles(function)(handler)


def _answers_like(function: Any) -> None:
    """For a function that looks only at its operand's shape and type."""

    def handler(trace: Trace, x: Value, *arguments: Any, **keywords: Any) -> Any:
        return function(np.broadcast_to(x.dtype.type(0), x.shape), *arguments, **keywords)

    handles(function)(handler)


_function: Any
for _function in (np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d):
    _reshapes_like(_function)
for _function in (np.transpose, np.moveaxis, np.swapaxes):
    _transposes_like(_function)
for _function in (np.zeros_like, np.ones_like, np.full_like, np.shape, np.ndim, np.size):
    _answers_like(_function)


@handles("index")
def _index(trace: Trace, x: Value, index: Any) -> Value:
    entries = list(index) if isinstance(index, tuple) else [index]
    if not all(entry is None or entry is ... or isinstance(entry, slice | int | np.integer) for entry in entries):
        refuse("indexing by arrays")
    if ... not in entries:
        entries.append(...)
    position, named = entries.index(...), sum(entry is not None for entry in entries) - 1
    entries[position : position + 1] = [slice(None)] * (x.ndim - named)
    basic = [entry if entry is None or isinstance(entry, slice) else operator.index(entry) for entry in entries]
    return Value(trace, x.view.select(basic))


@handles(np.flip)
def _flip(trace: Trace, x: Value, axis: Any = None) -> Value:
    axes = range(x.ndim) if axis is None else [normalize_axis(each, x.ndim) for each in np.atleast_1d(axis)]
    return x[tuple(slice(None, None, -1 if other in axes else 1) for other in range(x.ndim))]


@handles(np.broadcast_to)
def _broadcast_to(trace: Trace, x: Value, shape: Any) -> Value:
    return Value(trace, x.view.broadcast_to(np.broadcast_to(placeholder(x.shape), shape).shape))


@handles(np.repeat)
def _repeat(trace: Trace, x: Value, repeats: int, axis: int) -> Value:
    axis = normalize_axis(axis, x.ndim)
    axes = x.view.axes()
    repeated = Value(trace, x.view.restrided([*axes[: axis + 1], (operator.index(repeats), 0), *axes[axis + 1 :]]))
    return repeated.reshape(*x.shape[:axis], x.shape[axis] * repeats, *x.shape[axis + 1 :])


@handles(np.tile)
def _tile(trace: Trace, x: Value, reps: Any) -> Value:
    counts = [1] * (x.ndim - np.size(reps)) + np.ravel(reps).tolist()
    axes = [(1, 0)] * (len(counts) - x.ndim) + x.view.axes()
    pairs = list(zip(counts, axes, strict=True))
    tiled = Value(trace, x.view.restrided(part for count, axis in pairs for part in ((count, 0), axis)))
    return tiled.reshape(tuple(count * size for count, (size, _) in pairs))


@handles(primitives.pad)
def _pad(trace: Trace, x: Any, margins: PadWidths, fill: Any) -> Value:
    keeps_axes = all(size > 1 or not any(margin) for size, margin in zip(x.shape, margins, strict=True))
    return padded(trace, x, margins, fill, memory_order(x.shape, [x]) if keeps_axes else None)


def padded(trace: Trace, x: Any, margins: PadWidths, fill: Any, order: Axes | None = None) -> Value:
    """The copy into the interior fuses into the producer of `x`, so that only the margins cost anything."""
    whole = remaining = trace.allocate(x.dtype, primitives.padded_shape(x.shape, margins), order)
    for axis in whole.order:
        before, after = margins[axis][0], margins[axis][0] + x.shape[axis]
        trace.copy(fill, remaining.along(axis, slice(before)))
        trace.copy(fill, remaining.along(axis, slice(after, None)))
        remaining = remaining.along(axis, slice(before, after))
    trace.copy(x, remaining)
    return Value(trace, whole)


@handles(np.take, primitives.take)
def _take(trace: Trace, x: Any, indices: Any, axis: int | None = 0) -> Value:
    source = x if isinstance(x, Value) else trace.value(x)
    source, axis = (source.reshape(-1), 0) if axis is None else (source, normalize_axis(axis, source.ndim))
    if not isinstance(indices, Value) and np.size(indices) == 1:
        position = range(source.shape[axis])[np.asarray(indices).item()]
        picked = source[(*[slice(None)] * axis, slice(position, position + 1))]
        return picked.reshape(with_axis(source.shape, axis, *np.shape(indices)))
    size, stride = source.view.axes()[axis]
    positions = _positions(indices, size)
    before, after = source.view.axes()[:axis], source.view.axes()[axis + 1 :]
    view = source.view.restrided([*before, *((length, 0) for length in positions.shape), *after])
    if size == 0 and view.size:
        refuse("gather from an empty axis")
    index = trace.expr(positions[(..., *[None] * len(after))], view.shape)
    order = _taken_order(source, positions, axis, view.shape)
    return trace.store(
        trace.allocate(view.dtype, view.shape, order), Load(view.dtype, (index,), view=view, stride=stride)
    )


def _positions(indices: Any, size: int) -> Any:
    """Indices as integers that lie in range(size), so that no data can make a kernel read outside a buffer."""
    if not isinstance(indices, Value):
        return np.arange(size, dtype=np.int32)[np.asarray(indices), ...]
    if indices.dtype.kind in "ub" and 256**indices.itemsize <= size:
        return indices
    return np.minimum(indices.astype(np.uint32), max(size - 1, 0)).astype(np.int32)


def _taken_order(source: Value, positions: Any, axis: int, shape: Shape) -> Axes | None:
    resamples = positions.ndim == 1 and source.shape[axis] > 1
    return memory_order(source.shape, [source]) if resamples else memory_order(shape, [positions])


@handles(primitives.checked)
def _checked(trace: Trace, indices: Any, limit: int) -> Any:
    wide = indices.astype(np.int64 if indices.itemsize == 8 else np.int32)
    trace.checks.append(((wide < 0) | (wide >= limit)).any())
    return indices
