"""Ops in the file: their codes and their options. An op's dataclass fields are the fields of its options table."""

from __future__ import annotations

import dataclasses
import enum
import functools
import struct
import typing
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from delegate.errors import ModelError
from delegate.flatbuffer.layout import Field, layout, members
from delegate.flatbuffer.payloads import CUSTOM_OPTIONS, read_payload
from delegate.flatbuffer.tables import Table, TableWriter
from delegate.graph import Node, Op
from delegate.ops import REGISTRY, Opaque

BUILTIN_CODES = members(tflite.BuiltinOperator) | {"STABLEHLO_CASE": 209}
CUSTOM = BUILTIN_CODES["CUSTOM"]
_BUILTIN_NAMES = {code: name for name, code in BUILTIN_CODES.items()}

_OLDEST_VERSIONS = {BUILTIN_CODES["BROADCAST_TO"]: 2}
"""LiteRT registers every other op from version 1."""

_UNIONS = {
    "builtin_options": members(tflite.BuiltinOptions),
    "builtin_options2": members(tflite.BuiltinOptions2) | {"StablehloCaseOptions": 23},
}
_PLACES = {table: (union, tag) for union, tables in _UNIONS.items() for table, tag in tables.items() if tag}
_TABLES = {place: table for table, place in _PLACES.items()}


@dataclass(frozen=True)
class OpCode:
    name: str
    code: int
    version: int

    @classmethod
    def read(cls, table: Table) -> OpCode:
        code = max(table.scalar("builtin_code"), table.scalar("deprecated_builtin_code"))
        name = table.text("custom_code") if code == CUSTOM else builtin_name(code)
        if not name:
            raise ModelError("a custom op has no name")
        return cls(name, code, table.scalar("version"))

    @classmethod
    def of(cls, node: Node) -> OpCode:
        code = node.op.code if isinstance(node.op, Opaque) else BUILTIN_CODES.get(node.op.name, CUSTOM)
        return cls(node.op.name, code, max(node.version, _OLDEST_VERSIONS.get(code, node.version)))

    def write(self, writer: TableWriter) -> int:
        return writer.table(
            "OperatorCode",
            builtin_code=self.code,
            deprecated_builtin_code=min(self.code, BUILTIN_CODES["PLACEHOLDER_FOR_GREATER_OP_CODES"]),
            custom_code=self.name if self.code == CUSTOM else None,
            version=self.version,
        )


@dataclass(frozen=True)
class OpaqueOptions:
    """The options of an op that we do not know. `table` is None if it is newer than our schema."""

    table: str | None
    values: tuple[tuple[str, Any], ...] = ()


def builtin_name(code: int) -> str:
    return _BUILTIN_NAMES.get(code) or f"BUILTIN_{code}"


def read_op(operator: Table, code: OpCode) -> Op:
    known: Any = REGISTRY.get(code.name)
    if known is None or BUILTIN_CODES.get(code.name, CUSTOM) != code.code:
        return Opaque(code.name, code.code, _read_opaque_options(operator), _read_custom_options(operator))
    try:
        if code.code == CUSTOM:
            op: Op = known.from_custom_options(_read_custom_options(operator))
        else:
            op = known(**_read_options(operator, known))
    except (ValueError, LookupError, TypeError, struct.error) as error:
        raise ModelError(f"the options of {code.name} are invalid: {error}") from error
    return op


def custom_options(op: Op) -> bytes:
    if isinstance(op, Opaque):
        return op.custom_options
    return b"" if op.name in BUILTIN_CODES else typing.cast(Any, op).to_custom_options()


def write_options(writer: TableWriter, op: Op) -> dict[str, int]:
    """Write the op's options table, if it has one. Returns the fields of Operator that refer to it."""
    if isinstance(op, Opaque) and op.options is not None:
        table, values = op.options.table, dict(op.options.values)
        if table is None:
            raise ValueError(f"{op.name} cannot be written, because its options are newer than our schema")
    elif op.options_table is not None:
        table, values = op.options_table, {_stored_name(name): value for name, value in dataclasses.asdict(op).items()}
    else:
        return {}
    union, tag = _PLACES[table]
    return {union: writer.table(table, **values), f"{union}_type": tag}


def _read_options(operator: Table, known: Any) -> dict[str, Any]:
    if known.options_table is None:
        return {}
    union, tag = _PLACES[known.options_table]
    table = operator.table(union, known.options_table) if operator.scalar(f"{union}_type") == tag else None
    fields = layout(known.options_table)
    # Without a table LiteRT leaves its parameters zeroed, which is not always what the schema's defaults say.
    return {
        name: convert(0 if issubclass(convert, enum.Enum) else convert())
        if table is None
        else convert(_read_value(table, _stored_name(name), fields[_stored_name(name)]))
        for name, convert in option_types(known).items()
    }


def _stored_name(field: str) -> str:
    """A trailing underscore keeps an option such as `name` apart from the op's own attribute."""
    return field.removesuffix("_")


@functools.cache
def option_types(known: type[Op]) -> dict[str, type]:
    """For each option of an op, the type that converts a stored value."""
    hints = typing.get_type_hints(known)
    return {
        field.name: typing.get_origin(hints[field.name]) or hints[field.name] for field in dataclasses.fields(known)
    }


def _read_opaque_options(operator: Table) -> OpaqueOptions | None:
    for union in _UNIONS:
        if (tag := operator.scalar(f"{union}_type")) and union in operator:
            kind = _TABLES.get((union, tag))
            table = operator.table(union, kind) if kind else None
            if kind is None or table is None:
                return OpaqueOptions(None)
            present = ((name, field) for name, field in layout(kind).items() if field.scalar or name in table)
            return OpaqueOptions(kind, tuple((name, _read_value(table, name, field)) for name, field in present))
    return None


def _read_value(table: Table, name: str, field: Field) -> Any:
    if field.scalar:
        return table.scalar(name)
    if field.element is None:
        return table.text(name)
    return bytes(table.view(name)) if field.element == np.uint8 else tuple(table.array(name).tolist())


def _read_custom_options(operator: Table) -> bytes:
    return operator.copy(read_payload(operator, CUSTOM_OPTIONS))
