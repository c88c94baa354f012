"""Ops that replace a regular part of a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.base import NATIVE, require
from delegate.ops.moving import Moving, along
from delegate.ops.primitives import Symbolic, take


class DynamicUpdateSlice(Moving):
    """A start that would put the update outside the input is moved until it fits."""

    name = "DYNAMIC_UPDATE_SLICE"
    index_inputs = (2,)

    def shape(self, x: Tensor, update: Tensor, starts: Tensor) -> Shape:
        fits = update.rank == x.rank and all(part <= whole for part, whole in zip(update.shape, x.shape, strict=True))
        require(fits, f"an update of shape {list(update.shape)} does not fit into {list(x.shape)}")
        require(starts.shape == (x.rank,), f"the starts must have shape {[x.rank]}, not {list(starts.shape)}")
        return x.shape

    def evaluate(self, x: Array, update: Array, starts: Any) -> Any:
        if update.size == 0:
            return x
        starts = np.minimum(np.maximum(starts, 0), np.subtract(x.shape, update.shape).astype(np.int32))
        if isinstance(starts, Symbolic):
            return _selected(x, update, starts)
        if isinstance(x, Symbolic) or isinstance(update, Symbolic):
            return _spliced(x, update, starts.tolist())
        result = x.copy()
        result[tuple(map(slice, starts, starts + update.shape))] = update
        return result


def _spliced(x: Array, update: Array, starts: list[int]) -> Any:
    """As a concatenation, which the device makes only when it is read, and not at each turn of a loop."""
    axis = next((axis for axis in range(x.ndim) if update.shape[axis] < x.shape[axis]), None)
    if axis is None:
        return update
    start, stop = starts[axis], starts[axis] + update.shape[axis]
    middle = _spliced(along(x, axis, slice(start, stop)), update, starts)
    return np.concatenate([along(x, axis, slice(start)), middle, along(x, axis, slice(stop, None))], axis)


def _selected(x: Array, update: Array, starts: Any) -> Any:
    """A kernel writes to places that are fixed when it is compiled, so each place chooses what it reads."""
    is_inside: Any = None
    starts = starts.astype(np.int32)
    for axis, (size, length) in enumerate(zip(x.shape, update.shape, strict=True)):
        if length < size:
            offsets = np.arange(size, dtype=np.int32) - starts[axis]
            within = ((offsets >= 0) & (offsets < length)).reshape((size, *[1] * (x.ndim - axis - 1)))
            is_inside = within if is_inside is None else is_inside & within
            update = update if length == 1 else take(update, np.clip(offsets, 0, length - 1), axis)
    return update if is_inside is None else np.where(is_inside, update, x)


class MatrixDiag(Moving):
    name = "MATRIX_DIAG"
    types = NATIVE

    def shape(self, diagonal: Tensor) -> Shape:
        require(diagonal.rank > 0, "the diagonal must not be a scalar")
        return (*diagonal.shape, diagonal.shape[-1])

    def evaluate(self, diagonal: Array) -> Array:
        return np.where(np.eye(diagonal.shape[-1], dtype=bool), diagonal[..., None], diagonal.dtype.type(0))


class MatrixSetDiag(Moving):
    name = "MATRIX_SET_DIAG"

    def shape(self, x: Tensor, diagonal: Tensor) -> Shape:
        fits = x.rank >= 2 and diagonal.shape == (*x.shape[:-2], min(x.shape[-2:]))
        require(fits, f"a diagonal of shape {list(diagonal.shape)} does not fit matrices of shape {list(x.shape)}")
        return x.shape

    def evaluate(self, x: Array, diagonal: Array) -> Array:
        rows, columns = x.shape[-2:]
        spread = diagonal[..., None] if rows <= columns else diagonal[..., None, :]
        return np.where(np.eye(rows, columns, dtype=bool), spread, x)
