"""Hash tables: those that last as resources, and those that are a pair of tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.control.resources import HANDLE, require_handle
from delegate.ops.core.base import MOVABLE, Context, Contextual, KnownOp, require, require_rank, require_types


@dataclass
class _Table:
    types: tuple[TensorType, TensorType]
    entries: dict[Any, Any] | None = None


@dataclass(frozen=True)
class Hashtable(Contextual):
    name = "HASHTABLE"
    options_table = "HashtableOptions"
    table_id: int = 0
    key_dtype: TensorType = TensorType.STRING
    value_dtype: TensorType = TensorType.INT64

    def shape(self) -> Shape:
        return (1,)

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        require_types(node.outputs, HANDLE)
        types = self.key_dtype, self.value_dtype
        require(set(types) == {TensorType.STRING, TensorType.INT64}, "a table maps strings to int64, or the reverse")
        handle = np.array([f"hash table {self.table_id}"], object)
        context.resources.setdefault(handle.item(), _Table(types))
        return lambda: handle


class HashtableImport(Contextual):
    """Only the first import into a table counts, and only the first value of a repeated key."""

    name = "HASHTABLE_IMPORT"

    def shape(self, handle: Tensor, keys: Tensor, values: Tensor) -> list[Shape]:
        require_handle(handle)
        require(keys.shape == values.shape, f"it has keys {list(keys.shape)} but values {list(values.shape)}")
        return []

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        types = tuple(tensor.type for tensor in node.operands[1:])

        def fill(handle: Array, keys: Array, values: Array) -> list[Array]:
            table = _table(context, handle, types)
            if table.entries is None:
                table.entries = dict(zip(keys.ravel()[::-1].tolist(), values.ravel()[::-1].tolist(), strict=True))
            return []

        return fill


class HashtableFind(Contextual):
    name = "HASHTABLE_FIND"

    def shape(self, handle: Tensor, keys: Tensor, default: Tensor) -> Shape:
        require_handle(handle)
        require(default.size, "its default value is empty")
        return keys.shape

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        require_types([node.operands[2], *node.outputs], MOVABLE)
        types = tuple(tensor.type for tensor in node.operands[1:])

        def find(handle: Array, keys: Array, default: Array) -> Array:
            entries, missing = _table(context, handle, types).entries, default.flat[0]
            if entries is None:
                raise ValueError(f"{handle.item()} is searched before it is filled")
            found = (entries.get(key, missing) for key in keys.ravel().tolist())
            return np.fromiter(found, default.dtype, keys.size).reshape(keys.shape)

        return find


class HashtableSize(Contextual):
    name = "HASHTABLE_SIZE"

    def shape(self, handle: Tensor) -> Shape:
        require_handle(handle)
        return (1,)

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        require_types(node.outputs, frozenset({TensorType.INT64}))
        return lambda handle: np.array([len(_table(context, handle).entries or ())])


class HashtableLookup(KnownOp):
    """The row for each wanted key, blank if it is absent, and whether it was found. `keys` ascend."""

    name = "HASHTABLE_LOOKUP"

    def shape(self, wanted: Tensor, keys: Tensor, rows: Tensor) -> list[Shape]:
        require_rank(wanted, 1, "wanted keys")
        require_rank(keys, 1, "keys")
        require(keys.size and rows.shape[:1] == keys.shape, f"it has {keys.size} keys for rows {list(rows.shape)}")
        return [(*wanted.shape, *rows.shape[1:]), wanted.shape]

    def prepare(self, node: Node) -> Evaluator:
        require_types(node.operands[:2], frozenset({TensorType.INT32}))
        require_types([node.operands[2], *node.outputs[:1]], MOVABLE)
        require_types(node.outputs[1:], frozenset({TensorType.UINT8}))
        return self.evaluate

    def evaluate(self, wanted: Array, keys: Array, rows: Array) -> list[Array]:
        positions = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        hits, found = keys[positions] == wanted, rows[positions]
        found[~hits] = b"" if rows.dtype.hasobject else 0
        return [found, hits]


def _table(context: Context, handle: Array, types: tuple[TensorType, ...] | None = None) -> _Table:
    table = context.resources.get(handle.item())
    if not isinstance(table, _Table):
        raise ValueError(f"{handle.item()} is not a hash table")
    if types not in (None, table.types):
        raise ValueError(f"{handle.item()} maps {table.types[0].name} to {table.types[1].name}")
    return table
