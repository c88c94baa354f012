"""Ops that write values to places named by indices. Values that meet are combined in their order, as in LiteRT."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import NATIVE, NUMBERS, DataDependentShape, require
from delegate.ops.core.moving import Moving, read_count, read_shape, require_scalar
from delegate.ops.core.primitives import checked
from delegate.ops.movement.gathering import flat_positions


def combine_rows(values: Array, positions: Array, count: int, combine: np.ufunc = np.add, initial: Any = 0) -> Array:
    """`count` rows, each combined from the rows of `values` whose position is its own. Positions may have any rank."""
    row = values.shape[positions.ndim :]
    width = math.prod(row)
    result = np.full(count * width, initial, values.dtype)
    # `at` is many times quicker on single elements than on rows.
    elements = positions.reshape(-1, 1).astype(np.intp) * width + np.arange(width)
    combine.at(result, elements.ravel(), values.ravel())
    return result.reshape((count, *row))


class ScatterND(Moving):
    name = "SCATTER_ND"
    types = NATIVE
    index_inputs = (0,)
    static_inputs = (2,)

    def shape(self, indices: Tensor, updates: Tensor, sizes: Array) -> Shape:
        shape = read_shape(sizes)
        fits = indices.rank > 0 and indices.shape[-1] <= len(shape)
        require(fits, f"indices of shape {list(indices.shape)} do not fit an output of shape {list(shape)}")
        wanted = (*indices.shape[:-1], *shape[indices.shape[-1] :])
        require(updates.shape == wanted, f"the updates must have shape {list(wanted)}, not {list(updates.shape)}")
        return shape

    def evaluate(self, indices: Array, updates: Array, sizes: Array) -> Array:
        shape = read_shape(sizes)
        positions = np.asarray(flat_positions(indices, shape))
        return combine_rows(updates, positions, math.prod(shape[: indices.shape[-1]])).reshape(shape)


@dataclass(frozen=True)
class SparseToDense(Moving):
    """Of the values for one place, the last is kept. LiteRT ignores `validate_indices`."""

    name = "SPARSE_TO_DENSE"
    options_table = "SparseToDenseOptions"
    index_inputs = (0,)
    static_inputs = (1,)
    validate_indices: bool = False

    def shape(self, indices: Tensor, sizes: Array, values: Tensor, default: Tensor) -> Shape:
        shape = read_shape(sizes)
        count, rank, *more = (*indices.shape, 1, 1)[: max(indices.rank, 2)]
        require(rank == len(shape) and not more, f"indices of shape {list(indices.shape)} do not fit {list(shape)}")
        require(values.shape in ((), (count,)), f"values of shape {list(values.shape)} do not fit {count} indices")
        require_scalar(default, "default value")
        return shape

    def evaluate(self, indices: Array, sizes: Array, values: Array, default: Array) -> Array:
        dense = np.full(read_shape(sizes), default.reshape(()), values.dtype)
        coordinates = indices if indices.ndim == 2 else indices.reshape(-1, 1)
        np.put(dense, np.asarray(flat_positions(coordinates, dense.shape)), values)
        return dense


class SegmentSum(Moving):
    name = "SEGMENT_SUM"
    types = NUMBERS
    index_inputs = (1,)

    def shape(self, x: Tensor, segments: Tensor) -> Shape:
        fits = x.rank > 0 and segments.shape == x.shape[:1]
        require(fits, f"segment ids of shape {list(segments.shape)} do not fit an input of shape {list(x.shape)}")
        raise DataDependentShape

    def evaluate(self, x: Array, segments: Array) -> Array:
        steps = np.diff(segments, prepend=0)
        is_orderly = not steps[:1].any() and ((steps == 0) | (steps == 1)).all()
        require(is_orderly, "segment ids must start at 0 and rise by at most 1 at a time")
        return combine_rows(x, segments, int(segments.max(initial=-1)) + 1)


class UnsortedSegment(Moving):
    """Values with a negative segment id are dropped."""

    types = NUMBERS
    index_inputs = (1,)
    static_inputs = (2,)
    combine: ClassVar[np.ufunc]

    def shape(self, x: Tensor, segments: Tensor, count: Array) -> Shape:
        fits = x.shape[: segments.rank] == segments.shape
        require(fits, f"segment ids of shape {list(segments.shape)} do not fit an input of shape {list(x.shape)}")
        rows = read_count(count, "number of segments")
        return (rows, *x.shape[segments.rank :])

    def evaluate(self, x: Array, segments: Array, count: Array) -> Array:
        limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
        extremes: dict[np.ufunc, Any] = {np.maximum: limits.min, np.minimum: limits.max}
        initial = extremes.get(self.combine, self.combine.identity)
        kept = segments >= 0
        return combine_rows(x[kept], checked(segments[kept], count.item()), count.item(), self.combine, initial)


class UnsortedSegmentSum(UnsortedSegment):
    name = "UNSORTED_SEGMENT_SUM"
    combine = np.add


class UnsortedSegmentProd(UnsortedSegment):
    name = "UNSORTED_SEGMENT_PROD"
    combine = np.multiply


class UnsortedSegmentMax(UnsortedSegment):
    name = "UNSORTED_SEGMENT_MAX"
    combine = np.maximum


class UnsortedSegmentMin(UnsortedSegment):
    name = "UNSORTED_SEGMENT_MIN"
    combine = np.minimum
