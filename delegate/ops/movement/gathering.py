"""Ops that read a tensor at indices which may be known only at run time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import normalize_axis, require
from delegate.ops.core.moving import Moving, with_axis
from delegate.ops.core.primitives import checked, take
from delegate.ops.core.sized import as_scalar, positions, spread


@dataclass(frozen=True)
class Gather(Moving):
    name = "GATHER"
    options_table = "GatherOptions"
    index_inputs = (1,)
    axis: int = 0
    batch_dims: int = 0

    def _axes(self, rank: int, index_rank: int) -> tuple[int, int]:
        """The axis that is indexed, and how many leading axes the input and the indices share."""
        return normalize_axis(self.axis, rank), self.batch_dims + index_rank * (self.batch_dims < 0)

    def shape(self, x: Tensor, indices: Tensor) -> Shape:
        axis, shared = self._axes(x.rank, indices.rank)
        fits = 0 <= shared <= min(axis, indices.rank) and x.shape[:shared] == indices.shape[:shared]
        require(fits, f"shapes {list(x.shape)} and {list(indices.shape)} do not share {shared} axes before axis {axis}")
        return with_axis(x.shape, axis, *indices.shape[shared:])

    def evaluate(self, x: Array, indices: Array) -> Array:
        axis, shared = self._axes(x.ndim, indices.ndim)
        size, outer = x.shape[axis], x.shape[:axis]
        indices = checked(indices, size)
        if shared == 0:
            return take(x, indices, axis)
        # With the axes up to `axis` as one, each index counts from the start of its own row.
        own = indices.shape[shared:]
        starts = positions(math.prod(outer)).reshape((*outer, *[1] * len(own))) * as_scalar(size, np.intp)
        picks = starts + indices.reshape((*outer[:shared], *[1] * (axis - shared), *own))
        return take(_merged(x, axis + 1), picks)


class GatherND(Moving):
    name = "GATHER_ND"
    index_inputs = (1,)

    def shape(self, x: Tensor, indices: Tensor) -> Shape:
        fits = indices.rank > 0 and indices.shape[-1] <= x.rank
        require(fits, f"indices of shape {list(indices.shape)} do not fit an input of rank {x.rank}")
        return (*indices.shape[:-1], *x.shape[indices.shape[-1] :])

    def evaluate(self, x: Array, indices: Array) -> Array:
        return take(_merged(x, indices.shape[-1]), flat_positions(indices, x.shape))


@dataclass(frozen=True)
class ReverseSequence(Moving):
    name = "REVERSE_SEQUENCE"
    options_table = "ReverseSequenceOptions"
    index_inputs = (1,)
    seq_dim: int = 0
    batch_dim: int = 0

    def _axes(self, rank: int) -> tuple[int, int]:
        return normalize_axis(self.batch_dim, rank), normalize_axis(self.seq_dim, rank)

    def shape(self, x: Tensor, lengths: Tensor) -> Shape:
        batch_axis, sequence_axis = self._axes(x.rank)
        require(batch_axis != sequence_axis, "the batch and the sequence must have different axes")
        require(lengths.shape == (x.shape[batch_axis],), f"{x.shape[batch_axis]} sequences need as many lengths")
        return x.shape

    def evaluate(self, x: Array, lengths: Array) -> Array:
        axes = self._axes(x.ndim)
        sequences = np.moveaxis(x, axes, (0, 1))
        count, steps = sequences.shape[:2]
        ends, times = checked(lengths, steps + 1)[:, None], positions(steps)
        picks = np.where(times < ends, ends - 1 - times, times) + positions(count)[:, None] * as_scalar(steps, np.intp)
        return np.moveaxis(take(_merged(sequences, 2), picks), (0, 1), axes)


def flat_positions(coordinates: Array, shape: Shape) -> Any:
    """Coordinates, which lie along the last axis, as positions in as many leading axes of `shape` taken as one."""
    flat = spread(np.zeros((), np.int64), coordinates.shape[:-1])
    for axis in range(coordinates.shape[-1]):
        coordinate = checked(coordinates[..., axis], shape[axis]).astype(np.int64)
        flat = flat * as_scalar(shape[axis], np.int64) + coordinate if axis else coordinate
    return flat


def _merged(x: Array, count: int) -> Array:
    """`x` with its first `count` axes as one."""
    return x.reshape((math.prod(x.shape[:count]), *x.shape[count:]))
