"""The boxes in a detector's outputs.

Few files say that they are detectors, so each usual layout is known by its shapes, and by values that fit it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from delegate.graph import Array
from delegate.tools.inputs.conversion import dequantize
from delegate.tools.inputs.feeds import Feed
from delegate.tools.inputs.pictures import picture_sizes
from delegate.tools.loading import LoadedModel
from delegate.tools.running.classes import class_names, describe_output
from delegate.tools.running.labels import LabelFile
from delegate.tools.running.yolo import Candidates, are_classes, are_scores, read_yolo

USUAL_THRESHOLD = 0.3


class Box(NamedTuple):
    number: int
    label: str
    score: float
    corners: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels of the upright picture file, or else of the model's input."""


@dataclass(frozen=True)
class Detections:
    boxes: list[Box]
    """The best first."""
    label_origin: str | None


def find_boxes(
    loaded: LoadedModel,
    feed: Feed,
    outputs: Mapping[str, Array],
    threshold: float = USUAL_THRESHOLD,
    count: int | None = None,
    labels: LabelFile | None = None,
) -> Detections | None:
    """Up to `count` boxes that score at least `threshold`. None unless the model is a detector given one picture."""
    sizes = picture_sizes(loaded, feed.arrays)
    if sizes is None or sizes.get("N", 1) != 1:
        return None
    real = {name: dequantize(outputs[name], tensor) for name, tensor in loaded.outputs.items()}
    real = {name: values.astype(np.float32) for name, values in real.items() if values.dtype.kind in "fiu"}
    size = sizes["W"], sizes["H"]
    if (found := _read_lists(loaded, real) or _read_table(loaded, real, size, threshold)) is None:
        return None
    name, candidates = found
    names, origin = class_names(describe_output(loaded, loaded.outputs[name]), candidates.class_count, labels)
    corners = np.nan_to_num(candidates.corners).clip(0, 1) * np.tile(feed.picture.size if feed.picture else size, 2)
    best = [row for row in np.argsort(-candidates.scores, kind="stable") if candidates.scores[row] >= threshold]
    numbers = np.rint(candidates.classes).astype(int).tolist()
    boxes = [
        Box(numbers[row], names.get(numbers[row], ""), float(candidates.scores[row]), tuple(corners[row].tolist()))
        for row in best[:count]
    ]
    return Detections(boxes, origin)


def _read_lists(loaded: LoadedModel, outputs: Mapping[str, Array]) -> tuple[str, Candidates] | None:
    """TFLite_Detection_PostProcess's boxes, classes, scores and count, in any order. Also names the classes' output."""
    corners = [values for values in outputs.values() if values.ndim == 3 and values.shape[::2] == (1, 4)]
    counts = [values for values in outputs.values() if values.shape == (1,)]
    if len(corners) != 1 or len(counts) != 1 or not are_classes(counts[0]):
        return None
    # Values cannot tell a class of 1 from a score of 1, but that op gives the classes first.
    nodes = loaded.model.subgraphs[loaded.subgraph].nodes
    places = {tensor: place for node in nodes for place, tensor in enumerate(node.outputs)}
    lists = [name for name, values in outputs.items() if values.shape == corners[0].shape[:2]]
    lists.sort(key=lambda name: (not are_classes(outputs[name]), places.get(loaded.outputs[name], 0)))
    if len(lists) != 2:
        return None
    filled = slice(round(counts[0].item()))
    classes, scores = (outputs[name][0, filled] for name in lists)
    if not (are_classes(classes) and are_scores(scores)):
        return None
    return lists[0], Candidates(corners[0][0, filled][:, [1, 0, 3, 2]], classes, scores)


def _read_table(
    loaded: LoadedModel, outputs: Mapping[str, Array], size: tuple[int, int], threshold: float
) -> tuple[str, Candidates] | None:
    """A YOLO's one table. Where there are other outputs, its columns are known only if it has labels attached."""
    for name, values in outputs.items():
        class_count = describe_output(loaded, loaded.outputs[name]).class_count
        is_table = values.ndim == 3 and len(values) == 1 and (len(outputs) == 1 or class_count)
        if is_table and (candidates := read_yolo(values[0], size, threshold, class_count)):
            return name, candidates
    return None
