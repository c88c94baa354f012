"""Places for the vertices of an acyclic graph, in rows that run from its sources down to its sinks."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_LINE_WIDTH = 14.0
_DRIFT = 0.85
"""The share of its distance from the middle that a row hands to the next. With all of it, a deep graph wanders off."""


@dataclass(frozen=True)
class Layout:
    rows: dict[int, int]
    centres: dict[tuple[int, int], float]
    """By vertex and row: where it stands in its own row, and where its edges pass through later ones."""
    width: float


def lay_out(sources: Mapping[int, Sequence[int]], width: float) -> Layout:
    """`sources` lists the predecessors of each vertex, in topological order. A vertex takes up `width`."""
    rows = _rows(sources)
    reach = dict(rows)
    for vertex, predecessors in sources.items():
        for predecessor in predecessors:
            reach[predecessor] = max(reach[predecessor], rows[vertex] - 1)
    occupants = defaultdict(list)
    for vertex in sources:
        for row in range(rows[vertex], reach[vertex] + 1):
            occupants[row].append(vertex)

    centres: dict[tuple[int, int], float] = {}

    def breadth(vertex: int, row: int) -> float:
        return width if rows[vertex] == row else _LINE_WIDTH

    def wish(vertex: int, row: int) -> float:
        above = sources[vertex] if rows[vertex] == row else [vertex]
        weights = [breadth(other, row - 1) ** 2 for other in above]
        return _DRIFT * statistics.fmean([centres[other, row - 1] for other in above], weights) if above else 0.0

    for row, vertices in sorted(occupants.items()):
        wishes, order = zip(*sorted((wish(vertex, row), vertex) for vertex in vertices), strict=True)
        placed = _pack(wishes, [breadth(vertex, row) for vertex in order])
        centres.update({(vertex, row): centre for vertex, centre in zip(order, placed, strict=True)})
    left, right = min(centres.values(), default=0) - width / 2, max(centres.values(), default=0) + width / 2
    return Layout(rows, {key: centre - left for key, centre in centres.items()}, right - left)


def _rows(sources: Mapping[int, Sequence[int]]) -> dict[int, int]:
    """As high as its predecessors allow; but a vertex without any stands just above its first use."""
    rows: dict[int, int] = {}
    uses = defaultdict(list)
    for vertex, predecessors in sources.items():
        rows[vertex] = max((rows[predecessor] + 1 for predecessor in predecessors), default=0)
        for predecessor in predecessors:
            uses[predecessor].append(rows[vertex])
    return rows | {vertex: min(used) - 1 for vertex, used in uses.items() if not sources[vertex]}


def _pack(wishes: Sequence[float], widths: Sequence[float]) -> list[float]:
    """Centres in this order that do not overlap. Neighbours that would are pooled, and move as one block."""
    offsets, edge = [], 0.0
    for width in widths:
        offsets.append(edge + width / 2)
        edge += width
    blocks: list[tuple[float, float, int]] = []  # shift, weight, members
    # A line gives way to a box, so that the trunk of a network stays straight beside its shortcuts.
    for wish, offset, width in zip(wishes, offsets, widths, strict=True):
        shift, weight, members = wish - offset, width**2, 1
        while blocks and blocks[-1][0] > shift:
            other_shift, other_weight, others = blocks.pop()
            shift = (shift * weight + other_shift * other_weight) / (weight + other_weight)
            weight, members = weight + other_weight, members + others
        blocks.append((shift, weight, members))
    shifts = [shift for shift, _, members in blocks for _ in range(members)]
    return [offset + shift for offset, shift in zip(offsets, shifts, strict=True)]
