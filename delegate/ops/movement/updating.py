"""Ops that replace a regular part of a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import NATIVE, require
from delegate.ops.core.moving import Moving
from delegate.ops.core.primitives import update_slice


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
        return update_slice(x, update, starts)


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
