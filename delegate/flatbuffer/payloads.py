"""Runs of bytes that lie either inside the flatbuffer or, since that cannot exceed 2 GiB, after it."""

from __future__ import annotations

from typing import Any, NamedTuple

from delegate.flatbuffer.tables import ALIGNMENT, Table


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
    """Places payloads inside the flatbuffer or, given a `start`, from that position in the file on."""

    def __init__(self, start: int | None = None) -> None:
        self.outside: list[bytes] = []
        """What must follow the flatbuffer, padding included."""
        self._end = start

    def place(self, payload: bytes, fields: PayloadFields) -> dict[str, Any]:
        """The values of the fields that refer to the payload."""
        if self._end is None or not payload:
            return {fields.inside: payload}
        padding = bytes(-self._end % ALIGNMENT)
        offset = self._end + len(padding)
        self.outside += [padding, payload]
        self._end = offset + len(payload)
        return {fields.offset: offset, fields.size: len(payload)}
