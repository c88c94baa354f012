"""All printing by the commands. It escapes control characters and markup, which text from a model may contain."""

from __future__ import annotations

import json
import logging
import re
import sys
from typing import Any

import rich.table
from rich.console import Console

from delegate.tools.tables import Table
from delegate.tools.wording import printable

FAILURES = (ValueError, RuntimeError, OSError, MemoryError)
"""The errors that are reported in one line. Any other is a fault of ours, and keeps its traceback."""
_UNBOUNDED = 10_000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
"""All control characters but the tab and the line feed."""


class WarningHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        complain("warning", record.getMessage())


def say(text: str = "", stderr: bool = False) -> None:
    console = _console(stderr)
    console.print(_encodable(text, console), soft_wrap=True)


def stream(text: str) -> None:
    """Print a piece of running text at once, with its own lines and no other."""
    escaped, encoding = _CONTROL.sub(lambda found: printable(found[0]), text), sys.stdout.encoding or "utf-8"
    print(escaped.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)


def complain(kind: str, message: str) -> None:
    say(f"{kind}: {' '.join(message.split())}", stderr=True)


def describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def show(table: Table) -> None:
    if not table.rows:
        return
    console, drawn = _console(), rich.table.Table(box=None, header_style="dim")
    for heading, side in zip(table.headings, table.alignment, strict=True):
        drawn.add_column(heading, justify="right" if side == ">" else "left", overflow="fold", no_wrap=side == ">")
    for row in table.rows:
        drawn.add_row(*(_encodable(cell, console) for cell in row))
    console.print()
    console.print(_encodable(table.title, console), style="bold", soft_wrap=True)
    with console.capture() as captured:
        console.print(drawn)
    for line in captured.get().splitlines():
        print(line.rstrip())


def show_json(record: Any) -> None:
    print(json.dumps(record), flush=True)


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _UNBOUNDED  # In a pipe, a row stays on one line.
    return console


def _encodable(text: object, console: Console) -> str:
    return printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding)
