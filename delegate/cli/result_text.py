"""The result of a run as text: in full, or as one line among many."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from delegate.cli.terminal import say, show
from delegate.graph import Array
from delegate.tools.engines import Arrays
from delegate.tools.inputs.feeds import Feed
from delegate.tools.running.classes import Classes, Entry
from delegate.tools.running.detections import Box, Detections
from delegate.tools.running.results import Result
from delegate.tools.tables import Table

_SHOWN_VALUES = 6


def show_origins(feed: Feed) -> None:
    for name, origin in feed.origins.items():
        say(f"input {name}: {origin}")


def show_in_full(result: Result, stored: Arrays) -> None:
    """`stored` has the outputs as the model gives them."""
    for name, array in stored.items():
        say(f"output {name}: {array.dtype} {list(array.shape)}, {_preview(result.outputs[name])}")
    for name, classes in result.classes.items():
        show(_class_table(name, classes))
    if result.detections:
        show(_box_table(result.detections))
    if (result.detections or result.classes) and not _findings(result):
        say("Nothing scores as high as the threshold; --threshold sets it.")


def one_line(result: Result) -> str:
    if result.detections or result.classes:
        return ", ".join(_findings(result)) or "nothing"
    return "; ".join(f"{name} {list(values.shape)}, {_preview(values)}" for name, values in result.outputs.items())


def _findings(result: Result) -> list[str]:
    if result.detections:
        return [f"{_scored(box)} [{' '.join(_corners(box))}]" for box in result.detections.boxes]
    return [_scored(entry) for classes in result.classes.values() for entries in classes.rows for entry in entries]


def _scored(found: Entry | Box) -> str:
    name = found.label or f"class {found.number}"
    return name if found.score is None else f"{name} ({found.score:.2f})"


def _corners(box: Box) -> list[str]:
    return [f"{side:.0f}" for side in box.corners]


def _preview(values: Array) -> str:
    if values.size > _SHOWN_VALUES and values.dtype.kind in "fiu":
        return f"from {values.min():.6g} to {values.max():.6g}"
    shown = [f"{x:.6g}" if isinstance(x, np.floating) else str(x) for x in values.ravel()[:_SHOWN_VALUES]]
    return " ".join(shown + ["..."] * (values.size > _SHOWN_VALUES)) or "empty"


def _class_table(name: str, classes: Classes) -> Table:
    rows = [
        [item, entry.number, "" if entry.score is None else f"{entry.score:.4f}", entry.label]
        for item, entries in enumerate(classes.rows)
        for entry in entries
    ]
    table = Table(_title(f"Classes in {name}", classes.label_origin), ["item", "class", "score", "label"], ">>><", rows)
    return _with_columns(table, [len(classes.rows) > 1, True, any(row[2] for row in rows), bool(classes.label_origin)])


def _box_table(detections: Detections) -> Table:
    rows = [[*_corners(box), box.number, f"{box.score:.4f}", box.label] for box in detections.boxes]
    headings = ["left", "top", "right", "bottom", "class", "score", "label"]
    table = Table(_title("Boxes in pixels", detections.label_origin), headings, ">>>>>><", rows)
    return _with_columns(table, [heading != "label" or bool(detections.label_origin) for heading in headings])


def _title(subject: str, label_origin: str | None) -> str:
    return f"{subject}, with labels from {label_origin}" if label_origin else subject


def _with_columns(table: Table, wanted: Sequence[bool]) -> Table:
    kept = [column for column, is_wanted in enumerate(wanted) if is_wanted]
    headings, alignment = [table.headings[x] for x in kept], "".join(table.alignment[x] for x in kept)
    return Table(table.title, headings, alignment, [[row[x] for x in kept] for row in table.rows])
