"""The index of a sparse tensor in the file."""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from delegate.errors import ModelError
from delegate.flatbuffer.layout import layout, tflite_members
from delegate.flatbuffer.tables import Table, TableWriter
from delegate.graph import Array, Shape, SparseDimension, Sparsity

_Format = SimpleNamespace(**tflite_members("DimensionType"))
_VECTORS = {tag: kind for kind, tag in tflite_members("SparseIndexVector").items() if tag}


def read_sparsity(table: Table, shape: Shape) -> Sparsity:
    order, block_map = table.integers("traversal_order"), table.integers("block_map")
    dimensions = tuple(_read_dimension(level) for level in table.tables("dim_metadata", "DimensionMetadata"))
    levels = len(shape) + len(block_map)
    blocks_fit = all(0 <= axis < len(shape) for axis in block_map) and len(set(block_map)) == len(block_map)
    _require(blocks_fit and sorted(order) == list(range(levels)) and len(dimensions) == levels > 0, shape)
    return Sparsity(order, block_map, dimensions)


def stored_count(sparsity: Sparsity, shape: Shape) -> int:
    """How many values the index places. Raises ModelError unless each has a place within `shape`."""
    count = 1
    extents = sparsity.extents(shape)
    _require(extents, shape)
    for axis, level in zip(sparsity.traversal_order, sparsity.dimensions, strict=True):
        if level.segments is None or level.indices is None:
            _require(level.dense_size == extents[axis], shape)
            count *= level.dense_size
        else:
            segments, indices = level.segments.astype(np.int64), level.indices
            _require(len(segments) == count + 1 and (segments[0], segments[-1]) == (0, len(indices)), shape)
            _require((np.diff(segments) >= 0).all(), shape)
            _require(not len(indices) or 0 <= int(indices.min()) <= int(indices.max()) < extents[axis], shape)
            count = len(indices)
    return count


def _require(fits: object, shape: Shape) -> None:
    if not fits:
        raise ModelError(f"its sparse index does not fit shape {list(shape)}")


def index_tables(table: Table) -> Iterator[Table]:
    """A SparsityParameters table and all that it refers to."""
    yield table
    for level in table.tables("dim_metadata", "DimensionMetadata"):
        yield level
        yield from filter(None, (_vector_table(level, name) for name in ("array_segments", "array_indices")))


def write_sparsity(writer: TableWriter, sparsity: Sparsity) -> int:
    return writer.table(
        "SparsityParameters",
        traversal_order=sparsity.traversal_order,
        block_map=sparsity.block_map or None,
        dim_metadata=[_write_dimension(writer, level) for level in sparsity.dimensions],
    )


def _read_dimension(level: Table) -> SparseDimension:
    match level.scalar("format"):
        case _Format.DENSE:
            return SparseDimension(level.scalar("dense_size"))
        case _Format.SPARSE_CSR:
            segments, indices = _read_vector(level, "array_segments"), _read_vector(level, "array_indices")
            return SparseDimension(level.scalar("dense_size"), segments, indices)
        case unknown:
            raise ModelError(f"its sparse index has the unknown format {unknown}")


def _vector_table(level: Table, name: str) -> Table | None:
    kind = _VECTORS.get(level.scalar(f"{name}_type"))
    return level.table(name, kind) if kind else None


def _read_vector(level: Table, name: str) -> Array:
    if (vector := _vector_table(level, name)) is None:
        raise ModelError(f"its sparse index lacks {name}")
    return vector.array("values")


def _write_dimension(writer: TableWriter, level: SparseDimension) -> int:
    if level.segments is None or level.indices is None:
        return writer.table("DimensionMetadata", dense_size=level.dense_size)
    return writer.table(
        "DimensionMetadata",
        format=_Format.SPARSE_CSR,
        dense_size=level.dense_size,
        **_write_vector(writer, "array_segments", level.segments),
        **_write_vector(writer, "array_indices", level.indices),
    )


def _write_vector(writer: TableWriter, name: str, values: Array) -> dict[str, Any]:
    fitting = (tag for tag, kind in _VECTORS.items() if layout(kind)["values"].element == np.asarray(values).dtype)
    tag = next(fitting, tflite_members("SparseIndexVector")["Int32Vector"])
    return {name: writer.table(_VECTORS[tag], values=values), f"{name}_type": tag}
