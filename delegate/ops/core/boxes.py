"""Choosing the best boxes among those that overlap.

Each choice depends on those before it. To keep that cheap in NumPy, only the best candidates are looked at, as many as
it takes, and they are compared a block at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from delegate.graph import Array

_BLOCK = 64
"""Candidates that are compared pair by pair. Their arithmetic then costs about as much as NumPy's calls do."""


def overlaps(first: Array, second: Array) -> Array:
    """The intersection over union of each pair, in float32. It is zero where either box has no area.

    Boxes are columns of top, left, bottom and right.
    """
    rows, columns = first[:, :, np.newaxis], second[:, np.newaxis]
    sides = np.maximum(np.minimum(rows[2:], columns[2:]) - np.maximum(rows[:2], columns[:2]), np.float32(0))
    shared = sides[0] * sides[1]
    return np.where(shared > 0, shared / (_areas(rows) + _areas(columns) - shared), np.float32(0))


def _areas(boxes: Array) -> Array:
    areas: Array = (boxes[2] - boxes[0]) * (boxes[3] - boxes[1])
    return areas


class Candidates(NamedTuple):
    groups: Array
    indices: Array
    """Of the boxes."""
    corners: Array

    def take(self, places: Array) -> Candidates:
        return Candidates(*(x.take(places, -1) for x in self))


@dataclass(frozen=True)
class Suppression:
    """Greedy non-maximum suppression within each group. A tie goes to the earlier group, and then the earlier box."""

    qualifies: Callable[[Array], Array]
    """Which scores make candidates."""
    is_close: Callable[[Array], Array]
    """Which overlaps suppress."""
    most: int
    most_per_group: int

    def choose(self, scores: Array, corners_of: Callable[[Array], Array]) -> Candidates:
        """The survivors, best first, for scores of shape (groups, boxes). `corners_of` takes the indices of boxes."""
        chosen = Candidates(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros((4, 0), np.float32))
        room, flat = np.full(len(scores), self.most_per_group), scores.ravel()
        for places in _best_first(flat, np.flatnonzero(self.qualifies(flat))):
            groups, indices = np.divmod(places, scores.shape[1])
            pending = self._spared(Candidates(groups, indices, corners_of(indices)), chosen, room)
            while len(pending.indices):
                block = Candidates(*(x[..., :_BLOCK] for x in pending))
                winners = block.take(self._winners(block, room, self.most - len(chosen.indices)))
                chosen = Candidates(*(np.concatenate(pair, -1) for pair in zip(chosen, winners, strict=True)))
                if len(chosen.indices) == self.most or not room.any():
                    return chosen
                pending = self._spared(Candidates(*(x[..., _BLOCK:] for x in pending)), winners, room)
        return chosen

    def _clashes(self, first: Candidates, second: Candidates) -> Array:
        is_close = self.is_close(overlaps(first.corners, second.corners))
        clashes: Array = is_close & (first.groups[:, np.newaxis] == second.groups)
        return clashes

    def _spared(self, candidates: Candidates, winners: Candidates, room: Array) -> Candidates:
        if not (len(candidates.indices) and len(winners.indices)):
            return candidates
        is_spared = ~self._clashes(winners, candidates).any(0) & (room[candidates.groups] > 0)
        return candidates.take(np.flatnonzero(is_spared))

    def _winners(self, block: Candidates, room: Array, most: int) -> Array:
        """Their places in the block. Each takes some of its group's `room`."""
        clashes = np.packbits(self._clashes(block, block), 1, "little")
        places: list[int] = []
        suppressed = 0
        for place, group in enumerate(block.groups.tolist()):
            if not suppressed >> place & 1 and room[group] and len(places) < most:
                places.append(place)
                room[group] -= 1
                suppressed |= int.from_bytes(clashes[place].data, "little")
        return np.array(places, np.intp)


def _best_first(scores: Array, places: Array) -> Iterator[Array]:
    """These places in the order of their scores, in batches that grow."""
    count = 2 * _BLOCK
    while len(places):
        values, count = scores[places], min(count, len(places))
        cutoff = np.partition(values, -count)[-count]
        is_taken = values > cutoff
        # Quantized scores tie by the thousand.
        is_taken[np.flatnonzero(values == cutoff)[:count]] = True
        yield places[is_taken][np.argsort(-values[is_taken], kind="stable")]
        places, count = places[~is_taken], 4 * count
