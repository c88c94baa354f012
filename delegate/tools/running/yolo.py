"""The table that a YOLO detector gives: a row for each box that it has chosen, or for each cell of its grids."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from delegate.graph import Array
from delegate.ops.core.boxes import Suppression

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
_YOLOV5_ANCHORS = 3
_MOST_OVERLAP = 0.45
"""The intersection over union above which the worse of two boxes of a class is dropped."""
_MOST_BOXES = 300
_MOST_SHARE = 4
"""Coordinates up to this are shares of the picture's size, and not pixels."""
_STRAY = 0.1
"""How far the centre of a box may lie outside the picture, as a share of it."""
_SLACK = 0.02
"""How far quantizing may take a value from a whole number, or out of the range of scores."""


class Candidates(NamedTuple):
    corners: Array
    """Rows of left, top, right and bottom, as shares of the picture's width and height."""
    classes: Array
    scores: Array
    class_count: int | None = None


def are_scores(values: Array) -> bool:
    return bool(((values >= -_SLACK) & (values <= 1 + _SLACK)).all())


def are_classes(values: Array) -> bool:
    return bool(np.isfinite(values).all() and (np.abs(values - np.abs(np.rint(values))) <= _SLACK).all())


def read_yolo(table: Array, size: tuple[int, int], threshold: float, class_count: int | None) -> Candidates | None:
    """None if it is no such table. `size` is the input's width and height. Columns past the classes are ignored."""
    rows, columns = table.shape
    if rows > 4 and _strides(size, columns):  # YOLOv8 and later have a column for each cell, and no objectness.
        return _best_of_cells(_shares(table[:4].T, size), table[4:][:class_count].T, threshold)
    if columns > 5 and (_strides(size, rows) or _strides(size, rows / _YOLOV5_ANCHORS)):
        centred = _decode_yolox(table[:, :4], size)
        scores = table[:, 4:5] * table[:, 5:][:, :class_count]
        return _best_of_cells(_shares(centred, size), scores, threshold)
    if (
        rows
        and (columns == 6 or (class_count and columns > 6))
        and are_scores(table[:, 4])
        and are_classes(table[:, 5])
    ):
        return Candidates(_shares(table[:, :4], size), table[:, 5], table[:, 4], class_count)
    return None


def _strides(size: tuple[int, int], cells: float) -> tuple[int, ...]:
    """Those of the grids that have this many cells in all. Empty if none do."""
    fitting = (each for each in _STRIDES if cells == sum(math.prod(_grid(size, stride)) for stride in each))
    return next(fitting, ())


def _grid(size: tuple[int, int], stride: int) -> tuple[int, int]:
    """Its rows and columns."""
    return math.ceil(size[1] / stride), math.ceil(size[0] / stride)


def _shares(coordinates: Array, size: tuple[int, int]) -> Array:
    are_pixels = coordinates.max() > _MOST_SHARE
    return coordinates / np.tile(size, 2) if are_pixels else coordinates


def _decode_yolox(boxes: Array, size: tuple[int, int]) -> Array:
    """YOLOX is exported with offsets from each cell and logarithms of sizes, unless it is asked to decode them.

    Decoded centres are nowhere far below zero, and they spread over the picture as the cells do.
    """
    strides = _strides(size, len(boxes))
    if not strides or boxes[:, :2].min() > -_STRAY or np.median(boxes[:, :2]) > _MOST_SHARE:
        return boxes
    cells = np.array([(x, y, stride) for stride in strides for y, x in np.ndindex(_grid(size, stride))])
    with np.errstate(over="ignore"):
        decoded: Array = np.hstack([boxes[:, :2] + cells[:, :2], np.exp(boxes[:, 2:])]) * cells[:, 2:]
    return decoded


def _best_of_cells(centred: Array, scores: Array, threshold: float) -> Candidates | None:
    """Non-maximum suppression within each class. `centred` has each box's centre, width and height."""
    if not are_scores(scores):
        return None
    corners = np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])
    is_best = np.arange(scores.shape[1])[:, None] == scores.argmax(axis=1)
    rule = Suppression(lambda score: score >= threshold, lambda share: share > _MOST_OVERLAP, _MOST_BOXES, _MOST_BOXES)
    with np.errstate(all="ignore"):
        # A cell competes only in its best class. NaN reaches no threshold.
        classes, cells, _ = rule.choose(np.where(is_best, scores.T, np.nan), lambda cells: corners[cells].T)
    return Candidates(corners[cells], classes, scores[cells, classes], scores.shape[1])
