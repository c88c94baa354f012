"""The best-scoring classes of a model's outputs, with their labels."""

from __future__ import annotations

import functools
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from delegate.flatbuffer.metadata import OutputDescription
from delegate.graph import Array, Tensor
from delegate.tools.errors import SettingError
from delegate.tools.inputs.conversion import dequantize
from delegate.tools.loading import LoadedModel
from delegate.tools.running.labels import LabelFile

_ATTACHED = "the file attached to the model"
_logger = logging.getLogger(__name__)


class Entry(NamedTuple):
    number: int
    label: str
    score: float | None
    """None where the output holds class numbers, as a detector's does."""


@dataclass(frozen=True)
class Classes:
    rows: list[list[Entry]]
    """One list for each item of the batch."""
    label_origin: str | None
    """The file that the labels came from, or None if there are none."""


def top_classes(
    loaded: LoadedModel,
    outputs: Mapping[str, Array],
    count: int = 5,
    labels: LabelFile | None = None,
    threshold: float | None = None,
) -> dict[str, Classes]:
    """The first `count` classes of each output that holds a row of scores, or class numbers according to the metadata.

    `labels` replace the files attached to the model. Raises SettingError if they fit no output.
    """
    found: dict[str, Classes] = {}
    errors: list[SettingError] = []
    for name, tensor in loaded.outputs.items():
        values, stated = dequantize(outputs[name], tensor), describe_output(loaded, tensor)
        if values.dtype.kind not in "fiu" or not values.size or not (stated.value_labels or _holds_scores(values)):
            continue
        try:
            names, origin = class_names(stated, None if stated.value_labels else values.shape[-1], labels)
        except SettingError as error:
            names, origin = {}, None
            errors.append(error)
        rows = _numbered(values, count, names) if stated.value_labels else _ranked(values, count, names, threshold)
        found[name] = Classes(rows, origin)
    if labels and not any(each.label_origin for each in found.values()):
        raise errors[0] if errors else SettingError(f"{labels.origin} is of no use: no output has scores or boxes")
    return found


def describe_output(loaded: LoadedModel, tensor: Tensor) -> OutputDescription:
    """What the model's metadata says about the output."""
    described = zip(loaded.model.subgraphs[0].outputs, loaded.description.outputs, strict=True)
    return dict(described).get(tensor, OutputDescription())


@functools.lru_cache(maxsize=8)  # Reading a thousand labels takes longer than running a small model.
def class_names(
    stated: OutputDescription, classes: int | None, labels: LabelFile | None
) -> tuple[Mapping[int, str], str | None]:
    """The label of each class, and where they came from. Raises SettingError if the user's `labels` do not fit.

    The user cannot mend a file inside the model, so a bad one must not cost them the outputs.
    """
    content = stated.value_labels or stated.labels
    try:
        file = labels or (LabelFile.decode(content, _ATTACHED) if content else None)
        names = file.names(classes) if file else {}
    except ValueError as error:
        if labels:
            raise SettingError(str(error)) from error
        _logger.warning("The classes have no labels: %s", error)
        return {}, None
    return names, file.origin if file and names else None


def _holds_scores(values: Array) -> bool:
    return values.ndim > 0 and values.shape[-1] > 1 and set(values.shape[1:-1]) <= {1}


def _ranked(values: Array, count: int, names: Mapping[int, str], threshold: float | None) -> list[list[Entry]]:
    return [
        [
            Entry(index, names.get(index, ""), row[index])
            for index in np.argsort(-row, kind="stable")[:count].tolist()
            if threshold is None or row[index] >= threshold
        ]
        for row in values.reshape(-1, values.shape[-1]).astype(np.float64)
    ]


def _numbered(values: Array, count: int, names: Mapping[int, str]) -> list[list[Entry]]:
    rows = np.atleast_2d(np.nan_to_num(values, nan=-1))
    numbers = [[int(value) for value in row.ravel()[:count]] for row in rows]
    return [[Entry(number, names.get(number, ""), None) for number in row] for row in numbers]
