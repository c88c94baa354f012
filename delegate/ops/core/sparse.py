"""From the stored values and the index of a sparse tensor to a dense array."""

from __future__ import annotations

import numpy as np

from delegate.graph import Array, Shape, SparseDimension, Sparsity
from delegate.ops.core.base import require


def densify(values: Array, sparsity: Sparsity, shape: Shape) -> Array:
    """The dense form of a sparse tensor's stored values."""
    levels = dict(zip(sparsity.traversal_order, sparsity.dimensions, strict=True))
    blocks, extents = list(enumerate(sparsity.block_map, start=len(shape))), sparsity.extents(shape)
    _require_consistent(extents)
    stored = _stored_coordinates([(level, extents[axis]) for axis, level in levels.items()], len(values))
    along = dict(zip(levels, stored, strict=True))
    for block_axis, axis in reversed(blocks):
        along[axis] = along[axis] * extents[block_axis] + along[block_axis]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(along[axis] for axis in range(len(shape)))] = values
    return dense


def _stored_coordinates(levels: list[tuple[SparseDimension, int]], values: int) -> list[Array]:
    """For each level of the traversal, given with its extent, the coordinate there of every stored value."""
    coordinates: list[Array] = []
    count = 1
    for position, (level, extent) in enumerate(levels):
        if level.segments is None or level.indices is None:
            # What is stored bounds the work, whatever extents the file claims.
            below = (len(later.segments) - 1 for later, _ in levels[position:] if later.segments is not None)
            _require_consistent(level.dense_size == extent and count * extent <= next(below, values))
            children, indices = np.full(count, extent), np.arange(count * extent) % max(extent, 1)
        else:
            children, indices = np.diff(level.segments.astype(np.intp)), level.indices.astype(np.intp)
            _require_consistent(len(children) == count and children.sum() == len(indices))
            _require_consistent((children >= 0).all() and ((indices >= 0) & (indices < extent)).all())
        coordinates = [*(np.repeat(earlier, children) for earlier in coordinates), indices]
        count = len(indices)
    _require_consistent(count == values)
    return coordinates


def _require_consistent(condition: object) -> None:
    require(condition, "the index of its sparse operand does not fit that operand's shape and values")
