"""Looking up rows of a table, which may be quantized."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, BlockQuantization, Evaluator, Node, Quantization, Shape, Tensor, TensorType
from delegate.graph.tensor import PACKED_BITS
from delegate.ops.core.base import FLOAT, FLOAT_AND_HALF, require, require_rank, require_types
from delegate.ops.core.moving import INTEGERS, Moving, read_shape
from delegate.ops.core.primitives import checked, take
from delegate.ops.core.storage import channel_scales, reader, unpack
from delegate.ops.movement.gathering import flat_positions
from delegate.ops.movement.scattering import combine_rows
from delegate.ops.quantized.blockwise import BLOCK_SHAPE_TYPES, Runs, has_block_shape
from delegate.ops.quantized.hybrid import signed

_SMALL_INTEGERS = frozenset({TensorType.UINT8, TensorType.INT8, TensorType.INT4, TensorType.INT2})


def _require_table(ids: Tensor, table: Tensor) -> None:
    require_rank(ids, 1, "ids")
    require(table.rank >= 2, f"the table must have rank 2 or more, but has shape {list(table.shape)}")


class EmbeddingLookup(Moving):
    name = "EMBEDDING_LOOKUP"
    index_inputs = (0,)

    def shape(self, ids: Tensor, table: Tensor) -> Shape:
        _require_table(ids, table)
        return (ids.size, *table.shape[1:])

    def prepare(self, node: Node) -> Evaluator:
        (ids, table), (output,) = node.operands, node.outputs
        if table.type is output.type:
            return super().prepare(node)
        require_types([ids], INTEGERS)
        require_types([table], BLOCK_SHAPE_TYPES if has_block_shape(table) else _SMALL_INTEGERS)
        require_types([output], FLOAT_AND_HALF)
        length = table.shape[0]
        look_up, scales = _rows_and_scales(table)

        def evaluate(ids: Array, table: Array) -> Any:
            rows = look_up(checked(ids, length), table).astype(np.float32)
            if scales.ndim == 0:
                return rows * scales
            blocks = rows.reshape((ids.shape[0], scales.shape[1], math.prod(rows.shape[1:]) // scales.shape[1]))
            return (blocks * take(scales, ids)).reshape(rows.shape)

        return evaluate

    def evaluate(self, ids: Array, table: Array) -> Array:
        return take(table, checked(ids, len(table)))


def _rows_and_scales(table: Tensor) -> tuple[Evaluator, Array]:
    """A function from ids and the table to centred rows, and their scales: one, or (rows, runs of a row, 1)."""
    found = table.quantization
    if not isinstance(found, BlockQuantization):
        require(not (isinstance(found, Quantization) and found.zero_points.any()), "the table's zero point must be 0")
        scales = channel_scales(table, 0)
        return _signed_rows(table), scales.reshape(-1, 1, 1) if scales.ndim else scales
    runs = Runs.of(table)
    scales = runs.scales.reshape(table.shape[0], -1, 1)
    if has_block_shape(table):
        read = reader(table, lambda values: runs.centre(values).reshape(values.shape))
        return lambda ids, values: take(read(values), ids), scales
    if runs.zero_points is not None:
        raise UnsupportedError("blockwise tables have zero points only together with a block shape")
    return _signed_rows(table), scales


def _signed_rows(table: Tensor) -> Evaluator:
    """Rows that fill whole bytes are unpacked only once they are picked, so that the table stays as the file has it."""
    (length, *row), bits = table.shape, PACKED_BITS.get(table.type, 0)
    if not bits or not table.is_constant or table.sparsity or math.prod(row) * bits % 8:
        read = reader(table, signed)
        return lambda ids, values: take(read(values), ids)
    stored = np.asarray(table.data)[: table.size * bits // 8].reshape(length, math.prod(row) * bits // 8)
    return lambda ids, _: unpack(take(stored, ids), table.type).reshape(ids.shape[0], *row)


class Combiner(enum.IntEnum):
    SUM = 0
    MEAN = 1
    SQRTN = 2


@dataclass(frozen=True)
class EmbeddingLookupSparse(Moving):
    """The ids are the entries of a sparse tensor. Their weighted rows are combined along its last axis."""

    name = "EMBEDDING_LOOKUP_SPARSE"
    options_table = "EmbeddingLookupSparseOptions"
    types = FLOAT
    index_inputs = (0, 1)
    static_inputs = (2,)
    combiner: Combiner = Combiner.SUM

    def shape(self, ids: Tensor, indices: Tensor, sizes: Array, weights: Tensor, table: Tensor) -> Shape:
        _require_table(ids, table)
        fits = sizes.size > 0 and indices.shape == (ids.size, sizes.size) and weights.shape == ids.shape
        require(fits, f"each of the {ids.size} ids needs a weight and {sizes.size} coordinates")
        return (*read_shape(sizes)[:-1], *table.shape[1:])

    def evaluate(self, ids: Array, indices: Array, sizes: Array, weights: Array, table: Array) -> Array:
        outer = read_shape(sizes)[:-1]
        count, buckets = math.prod(outer), np.asarray(flat_positions(indices[:, :-1], outer))
        weights = weights.reshape((len(ids), *[1] * (table.ndim - 1)))
        sums = combine_rows(take(table, checked(ids, len(table))) * weights, buckets, count)
        if self.combiner is not Combiner.SUM:
            is_mean = self.combiner is Combiner.MEAN
            totals = combine_rows(weights if is_mean else weights * weights, buckets, count)
            used = np.unique(buckets)
            sums[used] /= totals[used] if is_mean else np.sqrt(totals[used])
        return sums.reshape((*outer, *table.shape[1:]))
