"""Replacing a block of a symbolic array."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from delegate.compiler.ir.expressions import SCATTER, Call
from delegate.compiler.ir.views import View
from delegate.compiler.lowering.concatenation import Concatenated
from delegate.compiler.lowering.tracing import Trace, Value, handles
from delegate.ops.core import primitives
from delegate.ops.core.moving import along


@handles(primitives.update_slice)
def _update_slice(trace: Trace, x: Any, update: Any, starts: Any) -> Any:
    """Only the update is stored. `mutation` later decides whether the rest must be copied or can stay where it is."""
    if update.shape == x.shape:
        return update
    if not isinstance(starts, Value) and not _is_state(x):
        return _spliced(x, update, starts.tolist())
    whole = _whole_buffer(trace, x)
    result = whole._replace(buffer=replace(whole.buffer, data=None, base=whole.buffer, is_mutable=False))
    moving = (axis for axis in range(x.ndim) if update.shape[axis] < x.shape[axis])
    offset = functools.reduce(
        np.add, (starts[axis].astype(np.int32) * np.int32(whole.strides[axis]) for axis in moving)
    )
    block = result.select([slice(size) for size in update.shape])
    operands = trace.expr(update, block.shape), trace.expr(offset, block.shape)
    trace.store(block, Call(x.dtype, operands, function=SCATTER))
    return Value(trace, result)


def _is_state(x: Any) -> bool:
    if not isinstance(x, Value) or isinstance(x, Concatenated):
        return False
    buffer = x.view.buffer
    while buffer.base:
        buffer = buffer.base
    return buffer.is_mutable


def _whole_buffer(trace: Trace, x: Any) -> View:
    """A view of `x` that covers its buffer, in any order of axes."""
    view = trace.view(x)
    if view == View.dense(view.buffer, view.shape, view.order) and view.size == view.buffer.size:
        return view
    return trace.copy(x, trace.allocate(x.dtype, x.shape)).view


def _spliced(x: Any, update: Any, starts: list[int]) -> Any:
    """As a concatenation, which is made only when it is read, and not at each turn of a loop."""
    axis = next((axis for axis in range(x.ndim) if update.shape[axis] < x.shape[axis]), None)
    if axis is None:
        return update
    start, stop = starts[axis], starts[axis] + update.shape[axis]
    middle = _spliced(along(x, axis, slice(start, stop)), update, starts)
    return np.concatenate([along(x, axis, slice(start)), middle, along(x, axis, slice(stop, None))], axis)
