"""Reading and writing flatbuffer tables by field name. No read leaves the buffer."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import flatbuffers
import numpy as np

from delegate.errors import ModelError
from delegate.flatbuffer.layout import Field, layout
from delegate.flatbuffer.other_formats import identify_format
from delegate.graph import Array

_Item = TypeVar("_Item")

_UNSIGNED = struct.Struct("<I").unpack_from
_SIGNED = struct.Struct("<i").unpack_from
_SHORT = struct.Struct("<H").unpack_from

_TABLE_COST = 32
"""The bytes that reading one table is charged, against the limit in `_Source.spend`."""

ALIGNMENT = 16
"""What LiteRT's kernels may assume of a constant's address."""


@dataclass(frozen=True)
class StoredTable:
    """A copy of a table's fields, which can be written back. `kind` is None for a table newer than our schema."""

    kind: str | None
    values: tuple[tuple[str, Any], ...] = ()


class Appended(NamedTuple):
    """A vector that the caller writes itself, `distance` bytes after the end of what `TableWriter.finish` returns."""

    distance: int


@contextlib.contextmanager
def reading(content: memoryview, root: str, identifier: bytes | None, what: str) -> Iterator[Table]:
    """The root table. Within the block, a read outside `content` raises a ModelError about `what`."""
    if identifier and content[4:8] != identifier:
        raise ModelError(
            f"not a {what}: {identify_format(content) or f'the identifier {identifier.decode()} is missing'}"
        )
    try:
        yield Table(_Source(content), _UNSIGNED(content)[0], root)
    except struct.error as error:
        raise ModelError(f"the {what} is truncated or corrupt: it refers past its {len(content)} bytes") from error


class _Source:
    """What the tables of one flatbuffer share."""

    def __init__(self, content: memoryview) -> None:
        self.content = content
        self.vtables: dict[tuple[int, str], tuple[dict[str, int], tuple[int, ...]]] = {}
        self._allowance = 16 * len(content) + (1 << 16)

    def spend(self, size: int) -> None:
        """Charge a read against a limit. References can share a target, so a small file could cost any amount."""
        self._allowance -= size
        if self._allowance < 0:
            raise ModelError("the file is corrupt: it refers to the same parts over and over")


class Table:
    """One table of a flatbuffer. An absent field reads as its default, or as empty.

    `unknown_slots` numbers the fields that it has beyond those of our schema.
    """

    __slots__ = ("_content", "_fields", "_offsets", "_position", "_source", "kind", "unknown_slots")

    def __init__(self, source: _Source, position: int, kind: str) -> None:
        source.spend(_TABLE_COST)
        self._source, self._content, self._position = source, source.content, position
        self.kind, self._fields = kind, layout(kind)
        key = (position - _SIGNED(self._content, position)[0], kind)
        if key not in source.vtables:
            source.vtables[key] = self._read_vtable(key[0])
        self._offsets, self.unknown_slots = source.vtables[key]

    def __contains__(self, name: str) -> bool:
        return self._offsets[name] != 0

    def scalar(self, name: str) -> Any:
        field, offset = self._fields[name], self._offsets[name]
        return field.packer.unpack_from(self._content, self._position + offset)[0] if offset else field.default

    def integers(self, name: str) -> tuple[int, ...]:
        """A vector of 32-bit integers."""
        start, count = self._vector(name, 4)
        return struct.unpack_from(f"<{count}i", self._content, start)

    def array(self, name: str) -> Array:
        """A view of a vector of scalars."""
        element = np.dtype(self._fields[name].element)
        start, count = self._vector(name, element.itemsize)
        return np.frombuffer(self._content, element, count, start)

    def view(self, name: str) -> memoryview:
        """A vector of bytes."""
        start, count = self._vector(name, 1)
        return self._content[start : start + count]

    def span(self, start: int, size: int) -> memoryview:
        """Bytes at a position in the whole buffer."""
        self._require_within(start + size)
        return self._content[start : start + size]

    def copy(self, part: memoryview) -> bytes:
        """A copy of bytes of the buffer, counted as the work that it is."""
        self._source.spend(len(part))
        return bytes(part)

    def text(self, name: str) -> str:
        return str(self.view(name), "utf-8", "backslashreplace")

    def table(self, name: str, kind: str) -> Table | None:
        return self._at(self._follow(name), kind) if self._offsets[name] else None

    def tables(self, name: str, kind: str) -> list[Table]:
        start, count = self._vector(name, 4)
        offsets = struct.unpack_from(f"<{count}I", self._content, start)
        return [self._at(start + 4 * index + offset, kind) for index, offset in enumerate(offsets)]

    def value(self, name: str) -> Any:
        """A copy of a scalar, a string or a vector of scalars, exact to the byte. None for an absent reference."""
        field = self._fields[name]
        if field.scalar:
            return self.scalar(name)
        if name not in self:
            return None
        if field.element is None:
            return str(self.view(name), "utf-8", "surrogateescape")
        return bytes(self.view(name)) if field.element == np.uint8 else tuple(self.array(name).tolist())

    def stored(self) -> StoredTable:
        """A copy of a table that refers to no other."""
        if self.unknown_slots:
            return StoredTable(None)
        values = ((name, self.value(name)) for name in self._fields)
        return StoredTable(self.kind, tuple((name, value) for name, value in values if value is not None))

    def _at(self, position: int, kind: str) -> Table:
        return Table(self._source, position, kind)

    def _read_vtable(self, start: int) -> tuple[dict[str, int], tuple[int, ...]]:
        """The offsets of the fields that we know, and the slots of those that we do not."""
        if start < 0:
            raise struct.error("negative position")
        known = max((field.slot + 1 for field in self._fields.values()), default=0)
        count = max(_SHORT(self._content, start)[0] // 2 - 2, 0)
        self._source.spend(2 * count)
        offsets = struct.unpack_from(f"<{count}H", self._content, start + 4)
        named = {name: offsets[field.slot] if field.slot < count else 0 for name, field in self._fields.items()}
        return named, tuple(slot for slot in range(known, count) if offsets[slot])

    def _follow(self, name: str) -> int:
        position = self._position + self._offsets[name]
        distance: int = _UNSIGNED(self._content, position)[0]
        return position + distance

    def _vector(self, name: str, element_size: int) -> tuple[int, int]:
        """The position of the first element, and how many there are."""
        if not self._offsets[name]:
            return 0, 0
        start = self._follow(name) + 4
        count = _UNSIGNED(self._content, start - 4)[0]
        self._require_within(start + count * element_size)
        self._source.spend(count * element_size)
        return start, count

    def _require_within(self, end: int) -> None:
        if end > len(self._content):
            raise struct.error(f"position {end} is out of range")


class TableWriter:
    """Builds a flatbuffer from the leaves up."""

    def __init__(self, expected_size: int = 0) -> None:
        self._builder = flatbuffers.Builder(expected_size + 1024)
        # This makes the finished length a multiple of the alignment, for the sake of what is appended.
        self._builder.Prep(ALIGNMENT, 0)

    def table(self, kind: str, /, **values: Any) -> int:
        """Write a table and return a reference to it. A field that is None is left out.

        Numbers, strings and vectors are given as they are, and tables as references or StoredTables, alone or in lists.
        """
        fields = layout(kind)
        encoded = [
            (fields[name], self._encode(fields[name], value)) for name, value in values.items() if value is not None
        ]
        self._builder.StartObject(max((field.slot + 1 for field, _ in encoded), default=0))
        for field, value in encoded:
            if field.scalar:
                self._builder.PrependSlot(field.scalar, field.slot, value, field.default)
            else:
                self._builder.PrependUOffsetTRelativeSlot(field.slot, value, 0)
        return int(self._builder.EndObject())

    def finish(self, root: int, identifier: bytes) -> bytes:
        self._builder.Finish(root, identifier)
        return bytes(memoryview(self._builder.Bytes)[self._builder.Head() :])

    def _encode(self, field: Field, value: Any) -> Any:
        if field.scalar:
            return field.scalar.py_type(value)
        if isinstance(value, Appended):
            return -value.distance  # The builder counts positions backwards from the end.
        if isinstance(value, StoredTable):
            assert value.kind is not None
            return self.table(value.kind, **dict(value.values))
        if isinstance(value, bytes):
            self._builder.Prep(ALIGNMENT, len(value))
            return self._builder.CreateByteVector(value)
        if field.element is not None:
            return self._builder.CreateNumpyVector(np.asarray(value, field.element))
        if isinstance(value, str):
            return self._builder.CreateString(value, errors="surrogateescape")
        return self._references([self._encode(field, table) for table in value]) if isinstance(value, list) else value

    def _references(self, tables: list[int]) -> Any:
        self._builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self._builder.PrependUOffsetTRelative(table)
        return self._builder.EndVector()


def item(items: Sequence[_Item], index: int, what: str) -> _Item:
    """The item at an index that came from a file."""
    if not 0 <= index < len(items):
        raise ModelError(f"there is no {what} {index}, only {len(items)} of them")
    return items[index]


def locate(error: ModelError, place: str) -> ModelError:
    return ModelError(f"{place}: {error}")
