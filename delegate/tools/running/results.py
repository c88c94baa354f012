"""What one run of a model found, and the same as a record of JSON types."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from delegate.tools.engines import Arrays
from delegate.tools.inputs.conversion import dequantize
from delegate.tools.inputs.feeds import Feed
from delegate.tools.loading import LoadedModel
from delegate.tools.running.classes import Classes, top_classes
from delegate.tools.running.detections import USUAL_THRESHOLD, Detections, find_boxes
from delegate.tools.running.labels import LabelFile

_USUAL_CLASSES = 5
_MOST_RECORDED = 4096
"""The most values of an output in a record. That holds an embedding or a set of landmarks, but not an image."""


@dataclass(frozen=True)
class Reading:
    """How outputs are read as classes or boxes."""

    labels: LabelFile | None = None
    top: int | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class Result:
    feed: Feed
    outputs: Arrays
    """Dequantized."""
    classes: dict[str, Classes]
    detections: Detections | None

    @classmethod
    def of(cls, loaded: LoadedModel, feed: Feed, outputs: Arrays, reading: Reading) -> Result:
        real = {name: dequantize(array, loaded.outputs[name]) for name, array in outputs.items()}
        threshold = USUAL_THRESHOLD if reading.threshold is None else reading.threshold
        if detections := find_boxes(loaded, feed, outputs, threshold, reading.top, reading.labels):
            return cls(feed, real, {}, detections)
        found = top_classes(loaded, outputs, reading.top or _USUAL_CLASSES, reading.labels, reading.threshold)
        # Among several outputs, a row of numbers without labels is seldom one of scores.
        return cls(feed, real, {name: x for name, x in found.items() if x.label_origin or len(outputs) == 1}, None)

    def as_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = self.feed.span._asdict() if self.feed.span else {}
        if self.detections:
            record["boxes"] = [
                _entry(box.number, box.label, box.score) | {"box": [round(side, 1) for side in box.corners]}
                for box in self.detections.boxes
            ]
        if self.classes:
            record["classes"] = [
                {"output": name, "item": item} | _entry(*entry)
                for name, classes in self.classes.items()
                for item, entries in enumerate(classes.rows)
                for entry in entries
            ]
        record["outputs"] = {name: {"shape": list(values.shape)} for name, values in self.outputs.items()}
        for name, values in self.outputs.items():
            is_read = self.detections or (name in self.classes and self.classes[name].label_origin)
            if values.size <= _MOST_RECORDED and not is_read:
                record["outputs"][name]["values"] = _plain(values.tolist())
        return record


def _entry(number: int, label: str, score: float | None) -> dict[str, Any]:
    return {"class": number, "label": label or None, "score": _plain(score)}


def _plain(value: Any) -> Any:
    """JSON has no NaN, infinity, bytes or complex numbers."""
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if isinstance(value, float) and not math.isfinite(value) else value
