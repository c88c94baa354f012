"""Label files, which name a model's classes: a list, lines that begin with an index, a CSV table, or JSON."""

from __future__ import annotations

import ast
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from delegate.tools.running.label_tables import WHOLE_NUMBER, Row, cells_of, is_label_heading, read_table

_INDEX_FIRST = re.compile(rf'"?(?P<index>{WHOLE_NUMBER})"?(?P<separator> *[:,;\t]\s*| +- +|\s+)(?P<label>.*)')
_INDEX_LAST = re.compile(rf'(?P<label>.+)(?P<separator>[:,;\t]) *"?(?P<index>{WHOLE_NUMBER})"?')
_LITERAL_START = re.compile(r"""\s*(\[\s*["'][^\n]*["']|\{\s*(["'][^\n]*["']|\d+\s*:))""")
"""More than a bracket, since a plain label may begin with one, as "[PAD]" does."""
_PROTOBUF_ITEM = re.compile(r"^\s*item\s*:?\s*\{", re.MULTILINE)


@dataclass(frozen=True)
class LabelFile:
    origin: str
    """What messages call the file."""
    text: str

    @classmethod
    def decode(cls, content: bytes, origin: str) -> LabelFile:
        """Raises ValueError unless `content` is UTF-8 text."""
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ValueError(f"{origin}, line {line}: this is not UTF-8 text; save the file as UTF-8") from error
        if "\0" in text:
            raise ValueError(f"{origin} is not UTF-8 text; save the file as UTF-8")
        return cls(origin, text)

    def names(self, classes: int | None) -> dict[int, str]:
        """The label of each class number, for an output with so many classes. A detector's count is unknown: None.

        The count decides whether "20 km/h" is a label, or class 20 with the label "km/h".
        Raises ValueError if the file does not fit the count, or can be read in two ways.
        """
        lines = [line.strip() for line in io.StringIO(self.text.rstrip(), newline=None)]
        try:
            if not lines:
                raise ValueError("it has no labels")
            if _PROTOBUF_ITEM.search(self.text):
                raise ValueError("a .pbtxt label map cannot be read; write one class a line, as in '3: cat'")
            rows = _read_literal(self.text) or read_table(self.text, classes) or _read_lines(lines, classes)
            return _by_class(rows, classes)
        except ValueError as error:
            raise ValueError(f"{self.origin}: {error}") from None


def _by_class(rows: Sequence[Row], classes: int | None) -> dict[int, str]:
    """Rows with indices may leave classes out. Rows without must not, or every label could be off by one."""
    indices = [row.index for row in rows if row.index is not None]
    if not indices and classes not in (None, len(rows)):
        raise ValueError(f"it lists {len(rows)} labels, but the model has {classes} classes")
    first = 1 if len(indices) == classes and sorted(indices) == list(range(1, len(indices) + 1)) else 0
    names: dict[int, str] = {}
    for position, row in enumerate(rows):
        if indices and row.index is None:
            raise ValueError(f"line {row.line}, {row.label!r}, needs an index and a label, as the other lines have")
        number = position if row.index is None else row.index - first
        if number in names:
            raise ValueError(f"line {row.line} repeats index {row.index}")
        if classes is not None and number >= classes:
            raise ValueError(f"line {row.line} has index {row.index}, but the model's run from 0 to {classes - 1}")
        names[number] = " ".join(row.label.split())
    return {number: name for number, name in names.items() if name}


def _read_literal(text: str) -> list[Row] | None:
    """A JSON or Python list of labels, or a dictionary from index to label or from label to index."""
    if not _LITERAL_START.match(text):
        return None
    try:
        value = ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError):
        value = None
    if isinstance(value, list) and all(isinstance(label, str) for label in value):
        return [Row(number, None, _join_surrogates(label)) for number, label in enumerate(value, 1)]
    if isinstance(value, dict):
        for pairs in (list(value.items()), [(index, label) for label, index in value.items()]):
            if all(str(index).isdecimal() and isinstance(label, str) for index, label in pairs):
                return [Row(line, int(index), _join_surrogates(label)) for line, (index, label) in enumerate(pairs, 1)]
    raise ValueError('JSON labels must be a list such as ["cat", "dog"], or an object such as {"0": "cat"}')


def _join_surrogates(text: str) -> str:
    """JSON escapes an emoji as two code units, which Python's syntax leaves apart."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _read_lines(lines: Sequence[str], classes: int | None) -> list[Row]:
    plain = _plain_rows(lines, classes)
    filled = {number: line for number, line in enumerate(lines, 1) if line.strip(",; \t")}
    for pattern in (_INDEX_FIRST, _INDEX_LAST):
        matches = {number: found for number, line in filled.items() if (found := pattern.fullmatch(line))}
        # A few plain labels begin with a number, as "8 ball" does. Indices are on most lines or on none.
        if 2 * len(matches) <= len(filled):
            continue
        indexed = [
            _indexed_row(number, matches[number]) if number in matches else Row(number, None, line)
            for number, line in filled.items()
            if number in matches or not line.startswith("#")
        ]
        start = next(place for place, row in enumerate(indexed) if row.index is not None)
        if start and _is_heading(indexed[start - 1].label):
            return indexed[start:]
        if pattern is _INDEX_FIRST and any(map(_marks_an_index, matches.values())):
            return indexed[start:] if indexed[start].index == 0 else indexed  # What is above class 0 is a title.
        return plain if _numbers_are_part_of_labels(indexed, len(plain), classes) else indexed
    return plain


def _plain_rows(lines: Sequence[str], classes: int | None) -> list[Row]:
    """Each line is a label. An empty one is a class without a name, unless only the others add up to the classes."""
    rows = [Row(number, None, _unquote(line)) for number, line in enumerate(lines, 1)]
    filled = [row for row in rows if row.label]
    below_heading = filled[1:] if filled and is_label_heading(filled[0].label) else filled
    return next((each for each in (rows, filled, below_heading) if len(each) == classes), rows)


def _unquote(line: str) -> str:
    """A spreadsheet quotes a cell that has a comma in it, even where it saves only one column."""
    return line[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")+"', line) else line


def _is_heading(line: str) -> bool:
    """Such as "id name", or the "names:" of a YAML file."""
    return any(is_label_heading(word) for word in line.split()[-1:])


def _indexed_row(line: int, found: re.Match[str]) -> Row:
    label, separator = found["label"], found["separator"].strip(" ")[:1]
    if separator in (",", ";", "\t"):
        label = f"{separator} ".join(filter(None, cells_of(label, separator)[0])) if label else ""
    return Row(line, int(float(found["index"])), _unquote(label))


def _marks_an_index(found: re.Match[str]) -> bool:
    """The 3 of "3: cat" or "3,cat" is an index for certain. "3 cats", "4:3" and "1,000 yen" may each be a label."""
    separator = found["separator"]
    return bool(separator.strip(" \N{NO-BREAK SPACE}")) and (len(separator) > 1 or not found["label"][:1].isdigit())


def _numbers_are_part_of_labels(indexed: Sequence[Row], lines: int, classes: int | None) -> bool:
    """For lines such as "2 fingers", which may be whole labels or may begin with an index."""
    indices = [row.index for row in indexed if row.index is not None]
    # Classes have different names. If most would share one without their numbers, the numbers tell them apart.
    remainders = Counter(row.label.lower().removesuffix("s") for row in indexed)
    if 2 * sum(count for count in remainders.values() if count > 1) > len(indexed):
        return True
    if classes not in (None, lines):
        return False
    if len(set(indices)) < len(indexed):
        return True
    if indices != sorted(indices) and max(indices) <= len(indices):
        line, index = next((row.line, row.index) for place, row in enumerate(indexed) if row.index != place)
        raise ValueError(
            f"the number {index} on line {line} may be a class's index or part of its label. Begin each line with "
            "its index and a colon, as in '0: cat' or '0: 2 cats'"
        )
    return classes is not None and max(indices) >= classes
