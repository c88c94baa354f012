"""Label files: one label a line, with or without a leading index."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import dataclass

_INDEXED = re.compile(r'"?([0-9]{1,9})(?:\.0{1,9})?"? ?([:,; ]) ?(.{1,9999})')


@dataclass(frozen=True)
class Labels:
    origin: str
    names: dict[int, str]
    is_indexed: bool
    """An indexed file may leave classes out. A plain one that does has most likely slipped by a line."""

    def misfit(self, classes: int) -> str | None:
        """Why these cannot be the labels of so many classes, if so."""
        last = max(self.names)
        if self.is_indexed and last >= classes:
            return f"{self.origin} has a label for index {last}, but the model's run from 0 to {classes - 1}"
        if not self.is_indexed and last + 1 != classes:
            return f"{self.origin} has {last + 1} lines, but the model has {classes} classes"
        return None


def parse_labels(content: bytes, origin: str) -> Labels:
    """Raises ValueError, naming `origin`, for a file that is not UTF-8 or is ambiguous."""
    lines = [" ".join(line.split()) for line in io.StringIO(_decode(content, origin), newline=None)]
    filled = {number: line for number, line in enumerate(lines) if line}
    if not filled:
        raise ValueError(f"{origin} has no labels")
    rows = {number: _split(line) for number, line in filled.items() if line.strip(",; ")}
    # A few plain labels begin with a number, as "8 ball" does. Where most lines do, the rest are a mistake.
    if 2 * sum(row is not None for row in rows.values()) <= len(rows):
        return Labels(origin, filled, is_indexed=False)
    names: dict[int, str] = {}
    for number, row in rows.items():
        place = f"{origin}, line {number + 1}"
        if row is None:
            raise ValueError(f"{place}: {filled[number]!r} needs an index and a label, as the other lines have")
        if row[0] in names:
            raise ValueError(f"{place}: index {row[0]} has a label already")
        names[row[0]] = row[1]
    return Labels(origin, names, is_indexed=True)


def _split(line: str) -> tuple[int, str] | None:
    """The leading index and the label. After a comma or a semicolon, the line is a spreadsheet's row."""
    if not (found := _INDEXED.fullmatch(line)):
        return None
    index, separator, label = found.groups()
    if separator in (",", ";"):
        cells = next(csv.reader([label], delimiter=separator, skipinitialspace=True))
        label = f"{separator} ".join(filter(None, cells))
    return int(index), label


def _decode(content: bytes, origin: str) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{origin}, line {line}: this is not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        raise ValueError(f"{origin} is not UTF-8 text; save the file as UTF-8")
    return text
