"""Ops in the file: their codes and their options. An op's dataclass fields are the fields of its options table."""

from __future__ import annotations

import dataclasses
import enum
import functools
import struct
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from delegate.errors import ModelError, UnsupportedError
from delegate.flatbuffer.layout import layout, tflite_members
from delegate.flatbuffer.payloads import CUSTOM_OPTIONS, read_payload
from delegate.flatbuffer.tables import StoredTable, Table
from delegate.flatbuffer.versions import ONLY_VERSIONS, unread_version
from delegate.graph import Node, Op
from delegate.ops import REGISTRY, Opaque

BUILTIN_CODES = tflite_members("BuiltinOperator") | {"STABLEHLO_CASE": 209}
CUSTOM = BUILTIN_CODES["CUSTOM"]
_BUILTIN_NAMES = {code: name for name, code in BUILTIN_CODES.items()}

_OLDEST_VERSIONS = {BUILTIN_CODES["BROADCAST_TO"]: 2}
"""LiteRT registers every other op from version 1."""

_UNIONS = {
    "builtin_options": tflite_members("BuiltinOptions"),
    "builtin_options2": tflite_members("BuiltinOptions2") | {"StablehloCaseOptions": 23},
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
        version = node.version if isinstance(node.op, Opaque) else ONLY_VERSIONS.get(node.op.name, node.version)
        return cls(node.op.name, code, max(version, _OLDEST_VERSIONS.get(code, version)))

    def fields(self) -> dict[str, Any]:
        """The values of its OperatorCode table."""
        return {
            "builtin_code": self.code,
            "deprecated_builtin_code": min(self.code, BUILTIN_CODES["PLACEHOLDER_FOR_GREATER_OP_CODES"]),
            "custom_code": self.name if self.code == CUSTOM else None,
            "version": self.version,
        }


def builtin_name(code: int) -> str:
    return _BUILTIN_NAMES.get(code) or f"BUILTIN_{code}"


def read_op(operator: Table, code: OpCode, unread: str | None = None) -> Op:
    """An op that we cannot be sure to compute rightly is Opaque. `unread` is a cause of that in its operands."""
    known = _known(code)
    unread = known and (unread_part(operator, code) or unread)
    if known is None or unread:
        return _opaque(operator, code, unread)
    try:
        if code.code == CUSTOM:
            op: Op = known.from_custom_options(read_custom_options(operator))
        else:
            op = known(**_read_options(operator, known))
    except UnsupportedError as error:
        return _opaque(operator, code, str(error))
    except (ValueError, LookupError, TypeError, struct.error) as error:
        raise ModelError(f"the options of {code.name} are invalid: {error}") from error
    return op


def _opaque(operator: Table, code: OpCode, unread: str | None) -> Opaque:
    return Opaque(code.name, code.code, stored_options(operator), read_custom_options(operator), unread)


def unread_part(operator: Table, code: OpCode) -> str | None:
    """Names the version or the option of a known op that we do not understand, if it has one."""
    if (known := _known(code)) is None:
        return None
    if version := unread_version(code.name, code.version):
        return version
    for union, tag, table in _options_tables(operator):
        if table is None:
            return f"options of the unknown kind {tag} in {union}"
        if table.unknown_slots:
            return f"the unknown field {table.unknown_slots[0]} of {table.kind}"
        for name in unread_options(known) if table.kind == known.options_table else ():
            if table.value(name) not in (layout(table.kind)[name].default, b"", "", ()):
                return f"the option {name}"
    return None


@functools.cache
def unread_options(known: Any) -> list[str]:
    """The fields of the op's options table that the op lacks."""
    read = set(map(_stored_name, option_types(known)))
    return [name for name in layout(known.options_table) if name not in read] if known.options_table else []


def _known(code: OpCode) -> Any:
    return REGISTRY.get(code.name) if BUILTIN_CODES.get(code.name, CUSTOM) == code.code else None


def custom_options(op: Op) -> bytes:
    if isinstance(op, Opaque):
        return op.custom_options
    return b"" if op.name in BUILTIN_CODES else typing.cast(Any, op).to_custom_options()


def options_fields(op: Op) -> dict[str, Any]:
    """The fields of Operator that hold the op's options table, if it has one."""
    if isinstance(op, Opaque) and op.options is not None:
        table, values = op.options.kind, dict(op.options.values)
        if table is None:
            cause = f": it has {op.unread}" if op.unread else ""
            raise ValueError(f"{op.name} cannot be written, because its options are newer than our schema{cause}")
    elif op.options_table is not None:
        table, values = op.options_table, {_stored_name(name): value for name, value in dataclasses.asdict(op).items()}
    else:
        return {}
    union, tag = _PLACES[table]
    return {union: StoredTable(table, tuple(values.items())), f"{union}_type": tag}


def _read_options(operator: Table, known: Any) -> dict[str, Any]:
    if known.options_table is None:
        return {}
    union, tag = _PLACES[known.options_table]
    table = operator.table(union, known.options_table) if operator.scalar(f"{union}_type") == tag else None

    def read(name: str, convert: type) -> Any:
        # Without a table LiteRT leaves its parameters zeroed, which is not always what the schema's defaults say.
        if table is None or (value := table.value(_stored_name(name))) is None:
            return convert(0 if issubclass(convert, enum.Enum) else convert())
        return convert(value)

    return {name: read(name, convert) for name, convert in option_types(known).items()}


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


def stored_options(operator: Table) -> StoredTable | None:
    """The operator's options table as the file has it."""
    for _, _, table in _options_tables(operator):
        return StoredTable(None) if table is None else table.stored()
    return None


def stored_options_fields(operator: Table) -> dict[str, Any]:
    """The same fields as `options_fields` gives, as the file has them."""
    tags = {f"{union}_type": operator.scalar(f"{union}_type") for union in _UNIONS}
    tables = {union: table.stored() if table else StoredTable(None) for union, _, table in _options_tables(operator)}
    return tags | tables


def _options_tables(operator: Table) -> Iterator[tuple[str, int, Table | None]]:
    """Each union that is set, its tag, and its table unless the tag is newer than our schema."""
    for union in _UNIONS:
        if (tag := operator.scalar(f"{union}_type")) and union in operator:
            kind = _TABLES.get((union, tag))
            yield union, tag, operator.table(union, kind) if kind else None


def read_custom_options(operator: Table) -> bytes:
    return operator.copy(read_payload(operator, CUSTOM_OPTIONS))
