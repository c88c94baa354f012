"""Runs of bytes that are either vectors of the flatbuffer or, since that cannot exceed 2 GiB, found by file offset."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from delegate.flatbuffer.tables import ALIGNMENT, Appended, Table
from delegate.graph import Array

_CHUNK_VALUES = 1 << 20


class PayloadFields(NamedTuple):
    inside: str
    offset: str
    size: str


BUFFER = PayloadFields("data", "offset", "size")
CUSTOM_OPTIONS = PayloadFields("custom_options", "large_custom_options_offset", "large_custom_options_size")


def read_payload(table: Table, fields: PayloadFields) -> memoryview:
    # An offset of 1 is the converter's placeholder.
    if fields.inside not in table and (offset := table.scalar(fields.offset)) > 1:
        return table.span(offset, table.scalar(fields.size))
    return table.view(fields.inside)


class Payloads:
    """Payloads follow the tables, so that they can go straight from their arrays to the file.

    They are vectors of the flatbuffer, or given the `start` at which the tables end, are found by their offsets.
    """

    def __init__(self, start: int | None = None) -> None:
        self._start = start
        self._size = 0
        self._placed: list[tuple[bytes, Array]] = []

    def place(self, payload: Array, fields: PayloadFields) -> dict[str, Any]:
        """The values of the fields that refer to the payload."""
        if not payload.nbytes:
            return {fields.inside: b""}
        length = struct.pack("<I", payload.nbytes) if self._start is None else b""
        header = bytes(-((self._start or 0) + self._size + len(length)) % ALIGNMENT) + length
        position = self._size + len(header)
        self._placed.append((header, payload))
        self._size = position + payload.nbytes
        if self._start is None:
            return {fields.inside: Appended(position - len(length))}
        return {fields.offset: self._start + position, fields.size: payload.nbytes}

    def write(self, file: BinaryIO) -> None:
        for header, payload in self._placed:
            file.write(header)
            file.writelines(chunks(payload))


def chunks(array: Array) -> Iterator[bytes]:
    """The array's bytes in row-major order, a few megabytes at a time whatever its strides."""
    parts: Any = np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=_CHUNK_VALUES)
    return (part.tobytes() for part in parts)
