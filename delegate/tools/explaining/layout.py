"""A layered layout of an acyclic graph: rows by longest path, then positions by the barycentre of predecessors.

No library fits. The `graphviz` package needs the `dot` program. `pygraphviz` bundles it, but installs over 100 MB, and
`dot` had not laid out an unrolled LSTM of 700 nodes after a minute, where this takes under 0.1 s. `fast-sugiyama` is
quick, but its Linux wheel needs glibc 2.34, which would raise that floor for the whole runtime.
"""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_LINE_WIDTH = 14.0
_DRIFT = 0.85
"""Pulls each row a little towards the middle. At 1, a deep graph would drift ever further to one side."""


@dataclass(frozen=True)
class Layout:
    rows: dict[int, int]
    centres: dict[tuple[int, int], float]
    """The x of a (vertex, row): of its box in its own row, and of the line of its edges in the rows that they cross."""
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

    def preferred_x(vertex: int, row: int) -> float:
        above = sources[vertex] if rows[vertex] == row else [vertex]
        weights = [breadth(other, row - 1) ** 2 for other in above]
        return _DRIFT * statistics.fmean([centres[other, row - 1] for other in above], weights) if above else 0.0

    for row, vertices in sorted(occupants.items()):
        preferred_xs, order = zip(*sorted((preferred_x(vertex, row), vertex) for vertex in vertices), strict=True)
        placed = _pack(preferred_xs, [breadth(vertex, row) for vertex in order])
        centres.update({(vertex, row): centre for vertex, centre in zip(order, placed, strict=True)})
    left, right = min(centres.values(), default=0) - width / 2, max(centres.values(), default=0) + width / 2
    return Layout(rows, {key: centre - left for key, centre in centres.items()}, right - left)


def _rows(sources: Mapping[int, Sequence[int]]) -> dict[int, int]:
    """Each vertex goes just below its lowest predecessor. One with none goes just above its first reader."""
    rows: dict[int, int] = {}
    uses = defaultdict(list)
    for vertex, predecessors in sources.items():
        rows[vertex] = max((rows[predecessor] + 1 for predecessor in predecessors), default=0)
        for predecessor in predecessors:
            uses[predecessor].append(rows[vertex])
    return rows | {vertex: min(used) - 1 for vertex, used in uses.items() if not sources[vertex]}


def _pack(preferred_xs: Sequence[float], widths: Sequence[float]) -> list[float]:
    """The centres nearest to the preferred ones that keep their order and do not overlap.

    This is isotonic regression by pooling adjacent violators: neighbours that would overlap move as one block.
    """
    offsets, edge = [], 0.0
    for width in widths:
        offsets.append(edge + width / 2)
        edge += width
    blocks: list[tuple[float, float, int]] = []  # shift, weight, members
    # A line gives way to a box, so that the trunk of a network stays straight beside its shortcuts.
    for preferred_x, offset, width in zip(preferred_xs, offsets, widths, strict=True):
        shift, weight, members = preferred_x - offset, width**2, 1
        while blocks and blocks[-1][0] > shift:
            other_shift, other_weight, others = blocks.pop()
            shift = (shift * weight + other_shift * other_weight) / (weight + other_weight)
            weight, members = weight + other_weight, members + others
        blocks.append((shift, weight, members))
    shifts = [shift for shift, _, members in blocks for _ in range(members)]
    return [offset + shift for offset, shift in zip(offsets, shifts, strict=True)]
