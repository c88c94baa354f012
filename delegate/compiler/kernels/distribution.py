"""Handing tiles to CPU workers and GPU work-items, and joining the sums that work-items share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.nest import Axis, Point, tile_count
from delegate.compiler.codegen.source import Index
from delegate.compiler.codegen.writer import Writer

_PARTS_PER_WORKER = 24
"""With this many, the workers' shares differ by a few percent at most."""

ITEM = Index.named("(int)get_local_id(0)")
GROUP = Index.named("group")
BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def shared_axes(axes: Sequence[Axis], workers: int) -> Sequence[Axis]:
    """The outer axes, whose tiles are numbered together as the parts of a CPU routine."""
    enough = (count for count in range(len(axes)) if tile_count(axes[:count]) >= _PARTS_PER_WORKER * workers)
    return axes[: next(enough, len(axes))]


@contextlib.contextmanager
def worker_tiles(writer: Writer, axes: Sequence[Axis]) -> Iterator[Point]:
    """Loops over one worker's tiles, outermost axis first. Yields the number of the tile along each axis."""
    source, shared = writer.source, shared_axes(axes, writer.target.workers)
    with source.loop("last", "part", "first") as part:
        outer = source.digits(part, [axis.tiles for axis in shared], "tile")
        with source.loops([axis.tiles for axis in axes[len(shared) :]], "tile", "nounroll") as inner:
            yield dict(zip(axes, outer + inner, strict=True))


def joined(
    writer: Writer, sums: Sequence[Vector], member: Index, team: int, stride: int, items: int,
    combine: Callable[[Vector, Vector], str],
) -> None:  # fmt: skip
    """Combine the sums of teams of work-items that lie `stride` apart. The first of each team gets the results.

    The order is fixed, so results repeat from run to run.
    """
    source = writer.source
    shared = writer.scratch(sums[0], len(sums) * items, "partial")

    def slot(number: int, distance: int = 0) -> str:
        return f"{shared}[{ITEM + number * items + distance * stride}]"

    for distance in (team >> power for power in range(1, team.bit_length())):
        with source.block(f"if ({member} >= {distance} && {member} < {2 * distance})"):
            for number, total in enumerate(sums):
                source.line(f"{slot(number)} = {total.text};")
        source.line(BARRIER)
        with source.block(f"if ({member} < {distance})"):
            for number, total in enumerate(sums):
                other = writer.formulas.named(slot(number, distance), total.dtype, total.lanes, "other")
                source.line(f"{total.text} = {combine(total, other)};")
