"""Class maps in CSV files with a header row, such as YAMNet's `index,mid,display_name`."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

WHOLE_NUMBER = r"(?:\d(?:\.\d{1,20})?[eE]\+0\d|\d{1,9}(?:\.0{1,9})?)"
"""pandas and NumPy may write the integer 1 as 1.0 or as 1.000e+00."""

_DELIMITERS = ",;\t|"
# In lower case and without punctuation. Where a table has several of these columns, the earliest here wins.
_INDEX_HEADINGS = ("index", "classindex", "labelindex", "idx", "classid", "labelid", "id", "class", "label")
_LABEL_HEADINGS = (
    *("displayname", "classname", "labelname", "name", "names"),
    *("label", "labels", "class", "classes", "category"),
)


@dataclass(frozen=True)
class Row:
    line: int
    index: int | None
    """None where the file gives no index, so that the row's place says which class it names."""
    label: str


def read_table(text: str, classes: int | None) -> list[Row] | None:
    """The rows below the header, or None if the text has no header row. A title and empty rows are skipped."""
    for delimiter in _DELIMITERS:
        records = [(line, cells) for line, cells in enumerate(cells_of(text, delimiter), 1) if any(cells)]
        start = next((place for place, (_, cells) in enumerate(records) if _may_be_header(cells)), len(records))
        if start + 1 >= len(records) or any(_is_number(cell) for _, cells in records[:start] for cell in cells):
            continue
        (_, header), *body = records[start:]
        body = [(line, cells + [""] * (len(header) - len(cells))) for line, cells in body]
        columns = [[cells[column] for _, cells in body] for column in range(len(header))]
        index = _index_column(header, columns)
        label = _find(_LABEL_HEADINGS, header, [x for x in range(len(header)) if x != index and any(columns[x])])
        if index is None:  # The first line could also be a label with a comma in it.
            has_header = label is not None and start == 0 and len(records) != classes
        else:  # It could also be the row of class 0, with a mistake in its index.
            is_named = label is not None or _normalize(header[index]) in _INDEX_HEADINGS
            has_header = is_named or "0" in columns[index] or len(body) == classes
        if has_header:
            return [_row(line, cells, index, label, len(header), delimiter) for line, cells in body]
    return None


def cells_of(text: str, delimiter: str) -> list[list[str]]:
    try:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        return [[cell.strip() for cell in cells] for cells in reader]
    except csv.Error as error:
        raise ValueError(f"it cannot be read as CSV: {error}") from error


def is_label_heading(text: str) -> bool:
    return _normalize(text) in _LABEL_HEADINGS


def _may_be_header(cells: Sequence[str]) -> bool:
    """A title fills one cell. So does the header that pandas writes above its index and one column: ",name"."""
    is_wide = sum(map(bool, cells)) > 1 or (len(cells) > 1 and not cells[0] and any(map(is_label_heading, cells)))
    return is_wide and not any(_is_number(cell) or re.match(r"[0-9]+[:\s]|#\s", cell) for cell in cells)


def _index_column(header: Sequence[str], columns: Sequence[Sequence[str]]) -> int | None:
    """A column of numbers under a known heading, or the first column, or one that counts the rows from 0."""
    numeric = [place for place, cells in enumerate(columns) if 2 * sum(map(_is_number, cells)) > len(cells)]
    if (named := _find(_INDEX_HEADINGS, header, numeric)) is not None:
        return named
    counting = {str(number) for number in range(len(columns[0]))}
    return next((place for place in numeric if place == 0 or set(columns[place]) == counting), None)


def _find(headings: Sequence[str], header: Sequence[str], among: Sequence[int]) -> int | None:
    return next((place for heading in headings for place in among if _normalize(header[place]) == heading), None)


def _row(line: int, cells: list[str], index: int | None, label: int | None, width: int, delimiter: str) -> Row:
    if label is None:  # No heading says which column has the names, so all are shown.
        parts = [cell for column, cell in enumerate(cells) if column != index]
    else:  # In the last column, a name with an unquoted comma spills into further cells.
        parts = cells[label:] if label == width - 1 else [cells[label]]
    text = ("; " if delimiter == ";" else ", ").join(filter(None, parts))
    if index is None:
        return Row(line, None, text)
    if not _is_number(cells[index]):
        return Row(line, None, delimiter.join(cells))
    return Row(line, int(float(cells[index])), text)


def _is_number(cell: str) -> bool:
    return re.fullmatch(WHOLE_NUMBER, cell) is not None


def _normalize(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
