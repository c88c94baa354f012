"""Register transpose: a map that reads across the axis that it writes loads square blocks, and transposes them."""

from __future__ import annotations

from collections.abc import Callable

from delegate.compiler.codegen.formulas import FLOAT, Vector
from delegate.compiler.codegen.nest import Axis, Point, offset, tile_points
from delegate.compiler.codegen.source import Source
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import View
from delegate.compiler.target import Target

_MOST_EXPRS = 16
"""The formula is written out for each row of a square."""


def crosswise(step: Step, along: Axis, across: Axis) -> list[View]:
    """The views that can be loaded in squares, if the lanes run `along` and a tile takes as many places `across`."""
    if step.core or along.lanes < 4 or across.size < along.lanes or len(step.epilogue) > _MOST_EXPRS:
        return []
    direct = (view for view in step.reads if view not in step.tables and view.dtype.itemsize <= 4)
    return [view for view in direct if across.stride(view) == 1 and along.stride(view) not in (0, 1)]


def finish_square(writer: Writer, tile: Point, across: Axis) -> None:
    points, along = tile_points(writer.source, tile), next(axis for axis in tile if axis.lanes > 1)
    for first in range(0, len(points), along.lanes):
        square = points[first : first + along.lanes]
        loaded = {}
        for view in crosswise(writer.step, along, across):
            starts = (offset(view, square[0]) + lane * along.stride(view) for lane in range(along.lanes))
            rows = [writer.load(view, start, 1, along.lanes) for start in starts]
            loaded[view] = _transposed(writer.source, writer.target, rows)
        for place, point in enumerate(square):
            writer.finish(point, loaded={view: vectors[place] for view, vectors in loaded.items()})


def transposition(target: Target, array: str, lanes: int) -> str:
    """Statements that transpose a square array of vectors of floats in place."""
    source = Source()
    rows = [Vector(f"{array}[{row}]", FLOAT, lanes) for row in range(lanes)]
    for row, result in zip(rows, _transposed(source, target, rows), strict=True):
        source.line(f"{row.text} = {result.text};")
    return "\n".join(["{", *source.lines, "}"])


def folded(writer: Writer, rows: list[Vector], combined: Callable[[Vector, Vector], str]) -> Vector:
    """One vector, with the lanes of each row of a square combined: a transposition that halves its rows each round."""
    while (side := len(rows) // 2) > 0:
        swapped = _swapped(writer.source, writer.target, rows, side)
        rows = [low._replace(text=combined(low, swapped[side + row])) for row, low in enumerate(swapped[:side])]
    return rows[0]


def _transposed(source: Source, target: Target, rows: list[Vector]) -> list[Vector]:
    for power in range(1, len(rows).bit_length()):
        rows = _swapped(source, target, rows, len(rows) >> power)
    return rows


def _swapped(source: Source, target: Target, rows: list[Vector], side: int) -> list[Vector]:
    """With the blocks of that size on either side of the diagonal exchanged."""
    lanes, swapped = rows[0].lanes, []
    for number, row in enumerate(rows):
        pair = rows[number & ~side].text, rows[number | side].text
        picks = [bool(lane & side) * lanes + (lane & ~side | number & side) for lane in range(lanes)]
        swapped.append(Vector(source.let(row.kind, _shuffled(target, pair, picks), "swapped"), row.dtype, lanes))
    return swapped


def _shuffled(target: Target, pair: tuple[str, str], picks: list[int]) -> str:
    """Given single lanes instead, LLVM would load each by itself."""
    vectors, numbers = ", ".join(pair), ", ".join(map(str, picks))
    if target.is_native:
        return f"__builtin_shufflevector({vectors}, {numbers})"
    return f"shuffle2({vectors}, (uint{len(picks)})({numbers}))"
