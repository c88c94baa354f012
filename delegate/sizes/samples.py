"""Made-up extents, on which a scope tries a claim before it relies on it. They bear on speed, and never on answers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

EXAMPLE, TYPICAL = 0, 1
"""The first two samples: the extents that must be served, and those that schedules are chosen for."""
_COUNT = 512
_GRANULES = (1, 1, 1, 2, 4, 8, 16, 32, 64)
"""Many models take only multiples of some power of two."""
_LEAST_TYPICAL_BATCH, _LEAST_TYPICAL_LENGTH = 4, 128


def sampled(example: Sequence[Sequence[int]]) -> list[NDArray[np.int64]]:
    """For each axis of these shapes, its length in each sample."""
    random = np.random.default_rng(0)
    granules, are_tied = random.choice(_GRANULES, _COUNT), random.random(_COUNT) < 0.5
    kinds, multiples = random.integers(4, size=_COUNT), random.integers(1, 5, _COUNT)
    by_length: dict[int, NDArray[np.int64]] = {}
    columns = []
    for shape in example:
        for axis, length in enumerate(shape):
            typical = _typical(length, _LEAST_TYPICAL_LENGTH if axis or len(shape) == 1 else _LEAST_TYPICAL_BATCH)
            few, many = random.integers(1, 4, _COUNT), random.integers(1, 2 * typical // granules + 2)
            column = np.choose(kinds, [granules * few, granules * many, length + granules * few, length * multiples])
            # Axes that are as long as one another may have to be, as the tokens and their mask are.
            column = np.where(are_tied, by_length.setdefault(length, column), column)
            column[[EXAMPLE, TYPICAL]] = length, typical
            columns.append(column.astype(np.int64))
    return columns


def _typical(length: int, least: int) -> int:
    return length * -(-least // max(length, 1))
