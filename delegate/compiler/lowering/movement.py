"""Moving the elements of symbolic arrays: new views where strides can say it, copies and gathers otherwise."""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.compiler.instructions import LOOK_UP, LOOK_UP_IN_LANES, look_up_table
from delegate.compiler.ir.expressions import Load, LookUp
from delegate.compiler.ir.views import Axes, View
from delegate.compiler.lowering.tracing import Trace, Value, handles, memory_order, refuse
from delegate.graph import Shape
from delegate.ops.core import primitives
from delegate.ops.core.base import normalize_axis, placeholder
from delegate.ops.core.moving import with_axis
from delegate.ops.core.primitives import PadWidths
from delegate.ops.core.sized import as_scalar, spread
from delegate.sizes import Size, always_at_least, basic_index, broadcast_shapes, is_zero, position_in, with_stand_ins


def _reshapes_like(function: Any) -> None:
    def handler(trace: Trace, x: Value, *arguments: Any, **keywords: Any) -> Value:
        return x.reshape(with_stand_ins(lambda array: function(array, *arguments, **keywords), x.shape))

    handles(function)(handler)


def _transposes_like(function: Any) -> None:
    def handler(trace: Trace, x: Value, *arguments: Any, **keywords: Any) -> Value:
        # On an array whose sizes are its axis numbers, the shape of the result is the permutation.
        order = function(placeholder(tuple(range(x.ndim))), *arguments, **keywords).shape
        return Value(trace, x.view.transpose(order))

    handles(function)(handler)


def _fills_like(function: Any) -> None:
    """For a function that looks only at its operand's shape and type."""

    def handler(trace: Trace, x: Value, *arguments: Any, **keywords: Any) -> Any:
        return spread(function(np.zeros((), x.dtype), *arguments, **keywords), x.shape)

    handles(function)(handler)


_function: Any
for _function in (np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d):
    _reshapes_like(_function)
for _function in (np.transpose, np.moveaxis, np.swapaxes):
    _transposes_like(_function)
for _function in (np.zeros_like, np.ones_like, np.full_like):
    _fills_like(_function)
handles(np.reshape)(lambda trace, x, shape: x.reshape(shape))
handles(np.ravel)(lambda trace, x: x.reshape(-1))
handles(np.shape)(lambda trace, x: x.shape)
handles(np.ndim)(lambda trace, x: x.ndim)
handles(np.size)(lambda trace, x: x.size)


@handles("index")
def _index(trace: Trace, x: Value, index: Any) -> Value:
    entries = list(index) if isinstance(index, tuple) else [index]
    if not all(
        entry is None or entry is ... or isinstance(entry, slice | int | Size | np.integer) for entry in entries
    ):
        refuse("indexing by arrays")
    return Value(trace, x.view.select(basic_index(index, x.ndim)))


@handles(np.flip)
def _flip(trace: Trace, x: Value, axis: Any = None) -> Value:
    axes = range(x.ndim) if axis is None else [normalize_axis(each, x.ndim) for each in np.atleast_1d(axis)]
    return x[tuple(slice(None, None, -1 if other in axes else 1) for other in range(x.ndim))]


@handles(np.broadcast_to)
def _broadcast_to(trace: Trace, x: Value, shape: Any) -> Value:
    return Value(trace, x.view.broadcast_to(broadcast_shapes(x.shape, tuple(shape))))


@handles(np.repeat)
def _repeat(trace: Trace, x: Value, repeats: int, axis: int) -> Value:
    axis = normalize_axis(axis, x.ndim)
    axes = x.view.axes()
    repeated = Value(trace, x.view.restrided([*axes[: axis + 1], (repeats, 0), *axes[axis + 1 :]]))
    return repeated.reshape(*x.shape[:axis], x.shape[axis] * repeats, *x.shape[axis + 1 :])


@handles(np.tile)
def _tile(trace: Trace, x: Value, reps: Any) -> Value:
    counts = [1] * (x.ndim - len(reps)) + list(reps)
    axes = [(1, 0)] * (len(counts) - x.ndim) + x.view.axes()
    pairs = list(zip(counts, axes, strict=True))
    tiled = Value(trace, x.view.restrided(part for count, axis in pairs for part in ((count, 0), axis)))
    return tiled.reshape(tuple(count * size for count, (size, _) in pairs))


@handles(primitives.pad)
def _pad(trace: Trace, x: Any, margins: PadWidths, fill: Any) -> Value:
    keeps_axes = all(size != 1 or all(map(is_zero, margin)) for size, margin in zip(x.shape, margins, strict=True))
    return padded(trace, x, margins, fill, memory_order(x.shape, [x]) if keeps_axes else None)


def padded(trace: Trace, x: Any, margins: PadWidths, fill: Any, order: Axes | None = None) -> Value:
    """The copy into the interior fuses into the producer of `x`, so that only the margins cost anything."""
    whole = remaining = trace.allocate(x.dtype, primitives.padded_shape(x.shape, margins), order)
    for axis in whole.order:
        before, after = margins[axis]
        trace.copy(fill, remaining.part(axis, 0, before))
        trace.copy(fill, remaining.part(axis, before + x.shape[axis], after))
        remaining = remaining.part(axis, before, x.shape[axis])
    trace.copy(x, remaining)
    return Value(trace, whole)


@handles(np.take, primitives.take)
def _take(trace: Trace, x: Any, indices: Any, axis: int | None = 0) -> Value:
    source = x if isinstance(x, Value) else trace.value(x)
    source, axis = (source.reshape(-1), 0) if axis is None else (source, normalize_axis(axis, source.ndim))
    if not isinstance(indices, Value) and np.size(indices) == 1:
        position = position_in(source.shape[axis], np.asarray(indices).item())
        picked = Value(trace, source.view.part(axis, position, 1))
        return picked.reshape(with_axis(source.shape, axis, *np.shape(indices)))
    size, stride = source.view.axes()[axis]
    positions = _positions(indices, size)
    before, after = source.view.axes()[:axis], source.view.axes()[axis + 1 :]
    view = source.view.restrided([*before, *((length, 0) for length in positions.shape), *after])
    if size == 0 and view.size:
        refuse("gather from an empty axis")
    index = trace.expr(positions[(..., *[None] * len(after))], view.shape)
    order = _taken_order(source, positions, axis, view.shape)
    is_table = source.view.is_constant and source.shape == (256,) and source.itemsize == 1 and source.dtype != bool
    if is_table and index.dtype == np.uint8 and (trace.target.has(LOOK_UP) or trace.target.has(LOOK_UP_IN_LANES)):
        entries = np.ascontiguousarray(source.view.array())
        table = look_up_table(entries.view(np.uint8)).view(entries.dtype)
        found = LookUp(view.dtype, (index,), view=View.of(table).restrided(view.axes()), stride=1)
        return trace.store(trace.allocate(view.dtype, view.shape, order), found)
    return trace.store(
        trace.allocate(view.dtype, view.shape, order), Load(view.dtype, (index,), view=view, stride=stride)
    )


def _positions(indices: Any, size: int) -> Any:
    """Indices as integers that lie in range(size), so that no data can make a kernel read outside a buffer."""
    if not isinstance(indices, Value):
        if np.size(indices) and not -size <= int(np.min(indices)) <= int(np.max(indices)) < size:
            raise IndexError(f"an index is out of range for an axis of {size}")
        return np.asarray(np.mod(indices, size, dtype=np.intp) if np.any(np.less(indices, 0)) else indices, np.int32)
    if indices.dtype.kind in "ub" and always_at_least(size, 256**indices.itemsize):
        return indices
    return np.minimum(indices.astype(np.uint32), as_scalar(max(size - 1, 0), np.uint32)).astype(np.int32)


def _taken_order(source: Value, positions: Any, axis: int, shape: Shape) -> Axes | None:
    resamples = positions.ndim == 1 and source.shape[axis] != 1
    return memory_order(source.shape, [source]) if resamples else memory_order(shape, [positions])


@handles(primitives.checked)
def _checked(trace: Trace, indices: Any, limit: int) -> Any:
    wide = indices.astype(np.int64 if indices.itemsize == 8 else np.int32)
    trace.checks.append(((wide < 0) | (wide >= limit)).any())
    return indices
