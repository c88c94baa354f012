"""Reading a model's outputs as named classes."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from delegate.flatbuffer.metadata import OutputDescription, read_description
from delegate.graph import Array
from delegate.tools.inputs.conversion import dequantize
from delegate.tools.loading import LoadedModel
from delegate.tools.running.labels import Labels, parse_labels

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
    labels: Labels | None


def top_classes(
    loaded: LoadedModel, outputs: Mapping[str, Array], count: int = 5, labels: Labels | None = None
) -> dict[str, Classes]:
    """The leading classes of each output that holds a row of scores, or class numbers according to the metadata.

    `labels` replace the files attached to the model. Raises ValueError if they fit no output.
    """
    described = dict(zip(loaded.model.subgraphs[0].outputs, read_description(loaded.model).outputs, strict=True))
    found: dict[str, Classes] = {}
    misfits: list[str] = []
    for name, tensor in loaded.outputs.items():
        values, stated = dequantize(outputs[name], tensor), described.get(tensor, OutputDescription())
        if values.dtype.kind not in "fiu" or not values.size:
            continue
        if stated.value_labels:
            found[name] = _numbered(values, count, labels or _attached(stated.value_labels))
        elif _holds_scores(values):
            candidate = labels or _attached(stated.labels)
            misfit = candidate.misfit(values.shape[-1]) if candidate else None
            found[name] = _ranked(values, count, None if misfit else candidate)
            misfits += [misfit] if misfit else []
    if labels and all(classes.labels is None for classes in found.values()):
        raise ValueError(misfits[0] if misfits else f"{labels.origin} is of no use: no output is a row of scores")
    return found


def _attached(content: bytes | None) -> Labels | None:
    """The user cannot mend a file inside the model, so a bad one must not cost them the outputs."""
    try:
        return parse_labels(content, "the file attached to the model") if content else None
    except ValueError as error:
        _logger.warning("The classes have no labels: %s", error)
        return None


def _holds_scores(values: Array) -> bool:
    return values.ndim > 0 and values.shape[-1] > 1 and set(values.shape[1:-1]) <= {1}


def _ranked(values: Array, count: int, labels: Labels | None) -> Classes:
    names = labels.names if labels else {}
    rows = [
        [Entry(index, names.get(index, ""), row[index]) for index in np.argsort(-row, kind="stable")[:count].tolist()]
        for row in values.reshape(-1, values.shape[-1]).astype(np.float64)
    ]
    return Classes(rows, labels)


def _numbered(values: Array, count: int, labels: Labels | None) -> Classes:
    names = labels.names if labels else {}
    rows = np.atleast_2d(np.nan_to_num(values, nan=-1))
    numbers = [[int(value) for value in row.ravel()[:count]] for row in rows]
    return Classes([[Entry(number, names.get(number, ""), None) for number in row] for row in numbers], labels)
