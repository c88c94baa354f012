"""The index of a sparse tensor in the file."""

from __future__ import annotations

from typing import Any

import numpy as np
import tflite

from delegate.errors import ModelError
from delegate.flatbuffer.layout import layout, members
from delegate.flatbuffer.tables import Table, TableWriter
from delegate.graph import Array, Shape, SparseDimension, Sparsity

_VECTORS = {tag: kind for kind, tag in members(tflite.SparseIndexVector).items() if tag}


def read_sparsity(table: Table, shape: Shape) -> Sparsity:
    order, block_map = table.integers("traversal_order"), table.integers("block_map")
    dimensions = tuple(_read_dimension(level) for level in table.tables("dim_metadata", "DimensionMetadata"))
    levels = len(shape) + len(block_map)
    blocks_fit = all(0 <= axis < len(shape) for axis in block_map)
    if sorted(order) != list(range(levels)) or len(dimensions) != levels or not blocks_fit:
        raise ModelError(f"its sparse index does not fit shape {list(shape)}")
    return Sparsity(order, block_map, dimensions)


def write_sparsity(writer: TableWriter, sparsity: Sparsity) -> int:
    return writer.table(
        "SparsityParameters",
        traversal_order=sparsity.traversal_order,
        block_map=sparsity.block_map or None,
        dim_metadata=[_write_dimension(writer, level) for level in sparsity.dimensions],
    )


def _read_dimension(level: Table) -> SparseDimension:
    match level.scalar("format"):
        case tflite.DimensionType.DENSE:
            return SparseDimension(level.scalar("dense_size"))
        case tflite.DimensionType.SPARSE_CSR:
            segments, indices = _read_vector(level, "array_segments"), _read_vector(level, "array_indices")
            return SparseDimension(level.scalar("dense_size"), segments, indices)
        case unknown:
            raise ModelError(f"its sparse index has the unknown format {unknown}")


def _read_vector(level: Table, name: str) -> Array:
    kind = _VECTORS.get(level.scalar(f"{name}_type"))
    vector = level.table(name, kind) if kind else None
    if vector is None:
        raise ModelError(f"its sparse index lacks {name}")
    return vector.array("values")


def _write_dimension(writer: TableWriter, level: SparseDimension) -> int:
    if level.segments is None or level.indices is None:
        return writer.table("DimensionMetadata", dense_size=level.dense_size)
    return writer.table(
        "DimensionMetadata",
        format=tflite.DimensionType.SPARSE_CSR,
        dense_size=level.dense_size,
        **_write_vector(writer, "array_segments", level.segments),
        **_write_vector(writer, "array_indices", level.indices),
    )


def _write_vector(writer: TableWriter, name: str, values: Array) -> dict[str, Any]:
    fitting = (tag for tag, kind in _VECTORS.items() if layout(kind)["values"].element == np.asarray(values).dtype)
    tag = next(fitting, tflite.SparseIndexVector.Int32Vector)
    return {name: writer.table(_VECTORS[tag], values=values), f"{name}_type": tag}
