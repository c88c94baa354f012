"""State that outlives an invoke: resource variables and hash tables. A handle holds the key of its resource."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.base import NATIVE, Context, Contextual, DataDependentShape, SubgraphShapes, require, require_types

_HANDLE = frozenset({TensorType.RESOURCE})


@dataclass(frozen=True)
class VarHandle(Contextual):
    name = "VAR_HANDLE"
    options_table = "VarHandleOptions"
    container: str = ""
    shared_name: str = ""

    def shape(self) -> Shape:
        return ()

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        require_types(node.outputs, _HANDLE)
        handle = np.array(f"variable {self.shared_name!r} in container {self.container!r}", object)
        return lambda: handle


class AssignVariable(Contextual):
    name = "ASSIGN_VARIABLE"

    def shape(self, handle: Tensor, value: Tensor) -> list[Shape]:
        _require_handle(handle)
        return []

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        require_types(node.operands[1:], NATIVE)
        resources = context.resources

        def assign(handle: Array, value: Array) -> list[Array]:
            # A new array each time: `value` may be a buffer that is reused, and earlier reads may still be in use.
            resources[handle.item()] = value.copy()
            return []

        return assign


class ReadVariable(Contextual):
    """As in LiteRT, the file states the shape of the result unless it stores that of a scalar."""

    name = "READ_VARIABLE"

    def shape(self, handle: Tensor) -> Shape:
        _require_handle(handle)
        raise DataDependentShape

    def shapes_in(self, node: Node, through: SubgraphShapes) -> list[Shape] | None:
        shapes = [tensor.shape for tensor in node.outputs]
        return shapes if all(shapes) else None

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        (output,), resources = node.outputs, context.resources
        dtype, stated = output.type.computed_dtype, output.shape

        def read(handle: Array) -> Array:
            value = resources.get(handle.item())
            if not isinstance(value, np.ndarray):
                raise ValueError(f"{handle.item()} is read before it is assigned")
            if value.dtype != dtype or (stated and value.size != output.size):
                raise ValueError(f"{handle.item()} holds {value.dtype} {list(value.shape)}, not {dtype} {list(stated)}")
            return value.reshape(stated) if stated else value

        return read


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
        require_types(node.outputs, _HANDLE)
        types = self.key_dtype, self.value_dtype
        require(set(types) == {TensorType.STRING, TensorType.INT64}, "a table maps strings to int64, or the reverse")
        handle = np.array([f"hash table {self.table_id}"], object)
        context.resources.setdefault(handle.item(), _Table(types))
        return lambda: handle


class HashtableImport(Contextual):
    """Only the first import into a table counts, and only the first value of a repeated key."""

    name = "HASHTABLE_IMPORT"

    def shape(self, handle: Tensor, keys: Tensor, values: Tensor) -> list[Shape]:
        _require_handle(handle)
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
        _require_handle(handle)
        require(default.size, "its default value is empty")
        return keys.shape

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        require_types([node.operands[2], *node.outputs], NATIVE)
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
        _require_handle(handle)
        return (1,)

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        require_types(node.outputs, frozenset({TensorType.INT64}))
        return lambda handle: np.array([len(_table(context, handle).entries or ())])


def _require_handle(handle: Tensor) -> None:
    # Early converters numbered their variables with int32 constants.
    is_handle = handle.type in (TensorType.RESOURCE, TensorType.INT32) and handle.size == 1
    require(is_handle, f"its first input must be one handle, not {handle.type.name} {list(handle.shape)}")


def _table(context: Context, handle: Array, types: tuple[TensorType, ...] | None = None) -> _Table:
    table = context.resources.get(handle.item())
    if not isinstance(table, _Table):
        raise ValueError(f"{handle.item()} is not a hash table")
    if types not in (None, table.types):
        raise ValueError(f"{handle.item()} maps {table.types[0].name} to {table.types[1].name}")
    return table
