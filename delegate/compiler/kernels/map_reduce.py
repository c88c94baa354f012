"""Maps and reductions: elementwise chains, copies, gathers, sums, pools and depthwise convolutions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from delegate.compiler.codegen.formulas import Vector, held_type, literal
from delegate.compiler.codegen.nest import Axis, Point, tile_count, tile_points
from delegate.compiler.codegen.source import ZERO, Index
from delegate.compiler.codegen.writer import Routine, Writer
from delegate.compiler.instructions import DOT_SHORTS, FEWEST_LANES
from delegate.compiler.ir.steps import Call, Reduction, Step
from delegate.compiler.kernels.cpu.register_transpose import finish_square
from delegate.compiler.kernels.distribution import GROUP, ITEM, joined, shared_axes, worker_tiles
from delegate.compiler.kernels.map_reduce_schedules import Schedule, group_size
from delegate.compiler.target import Target

_INT = np.dtype(np.int32)


def generate(step: Step, schedule: Schedule, target: Target) -> Routine:
    writer = Writer(step, target)
    family = "reduction" if step.core else "map"
    if target.family == "gpu":
        groups = _for_work_item(writer, schedule)
        return writer.for_groups(family, str(schedule), groups, group_size(target))
    with worker_tiles(writer, schedule.kept) as tile:
        _whole_tile(writer, schedule, tile)
    return writer.for_workers(family, str(schedule), shared_axes(schedule.kept, target.workers), schedule.cycles)


def _for_work_item(writer: Writer, schedule: Schedule) -> int:
    """One tile for each team. Neighbouring work-items take neighbouring memory. Returns the number of groups."""
    source, tiles, slabs = writer.source, tile_count(schedule.kept), schedule.slabs
    teams = group_size(writer.target) // schedule.team
    if any(axis.lanes > 1 for axis in schedule.reduced):
        (team, member), stride = source.digits(ITEM, [teams, schedule.team], "item"), 1
    else:
        (member, team), stride = source.digits(ITEM, [schedule.team, teams], "item"), teams
    if slabs is None:
        _team_tile(writer, schedule, {}, GROUP * teams + team, member, stride)
        return -(-tiles // teams)
    slab = _numbered(writer, slabs, GROUP)
    if tiles <= teams:
        _team_tile(writer, schedule, slab, team, member, stride)
    else:
        with source.loop(tiles, "number", team, teams) as number:
            _whole_tile(writer, schedule, slab | _numbered(writer, schedule.kept, number))
    return tile_count(slabs)


def _team_tile(writer: Writer, schedule: Schedule, slab: Point, number: Index, member: Index, stride: int) -> None:
    source, core, tiles = writer.source, writer.step.core, tile_count(schedule.kept)
    if schedule.team == 1:
        with source.block(f"if ({number} < {tiles})"):
            _whole_tile(writer, schedule, slab | _numbered(writer, schedule.kept, number))
        return
    assert isinstance(core, Reduction)
    # Spare work-items repeat the last tile, since they must reach every barrier.
    tile = slab | _numbered(writer, schedule.kept, source.at_most(number, tiles - 1, "number"))
    results = _Sums(writer, schedule, core).over(tile, member, stride)
    with source.block(f"if ({number} < {tiles} && {member} == 0)"):
        writer.finish_tile(tile, results)


def _numbered(writer: Writer, axes: list[Axis], number: Index) -> Point:
    return dict(zip(axes, writer.source.digits(number, [axis.tiles for axis in axes], "tile"), strict=True))


def _whole_tile(writer: Writer, schedule: Schedule, tile: Point) -> None:
    if isinstance(writer.step.core, Reduction):
        writer.finish_tile(tile, _Sums(writer, schedule, writer.step.core).over(tile))
    elif across := next((axis for axis in tile if axis.block > 1), None):
        finish_square(writer, tile, across)
    else:
        writer.finish(tile_points(writer.source, tile)[0])


class _Sums:
    """The reduction for one tile."""

    def __init__(self, writer: Writer, schedule: Schedule, core: Reduction) -> None:
        self._writer, self._schedule, self._core = writer, schedule, core
        self._initial = literal(core.initial.value, core.initial.dtype)

    def over(self, tile: Point, member: Index = ZERO, stride: int = 1) -> list[Vector]:
        source, schedule, dtype = self._writer.source, self._schedule, self._initial.dtype
        points = tile_points(source, tile)
        lanes = max((axis.lanes for axis in schedule.kept + schedule.reduced), default=1)
        start = functools.partial(source.variable, held_type(dtype, lanes), self._initial.spread(lanes), "sum")
        sums = [Vector(start(), dtype, lanes) for _ in points]
        with self._taps(member) as taps:
            for tap in tile_points(source, taps):
                for point, total in zip(points, sums, strict=True):
                    source.line(f"{total.text} = {self._accumulated(total, point | tap, self._fresh(taps, tap))};")
        if schedule.team > 1:
            joined(self._writer, sums, member, schedule.team, stride, group_size(self._writer.target), self._combined)
        return list(map(self._across_lanes, sums)) if any(axis.lanes > 1 for axis in schedule.reduced) else sums

    @contextlib.contextmanager
    def _taps(self, member: Index) -> Iterator[Point]:
        source, reduced, team = self._writer.source, self._schedule.reduced, self._schedule.team
        counts = [axis.tiles for axis in reduced]
        if team == 1:
            with source.loops(counts, "tap") as taps:
                yield dict(zip(reduced, taps, strict=True))
        else:
            with source.loop(tile_count(reduced), "share", member, team) as share:
                yield dict(zip(reduced, source.digits(share, counts, "tap"), strict=True))

    def _fresh(self, taps: Point, tap: Point) -> Vector | None:
        """The lanes that no earlier vector has counted, if the last one moves back."""
        formulas = self._writer.formulas
        for axis in taps:
            if axis.size % axis.lanes:
                numbers = Vector(f"(int{axis.lanes})({', '.join(map(str, range(axis.lanes)))})", _INT, axis.lanes)
                counted = formulas.named(str(taps[axis] * axis.lanes + tap[axis] * -1), _INT, 1, "counted")
                return formulas.apply("greater_equal", np.dtype(bool), numbers, counted)
        return None

    def _accumulated(self, total: Vector, point: Point, fresh: Vector | None) -> str:
        operand, formulas = self._core.operand, self._writer.formulas
        function = operand.function if isinstance(operand, Call) and self._core.combine == "add" else None
        if function == DOT_SHORTS or (function == "multiply" and total.dtype.kind == "f"):
            left, right = self._writer.evaluate(operand.operands, point)
            if fresh:
                left, right = (formulas.apply("where", x.dtype, fresh, x, self._initial) for x in (left, right))
            if function == "multiply":
                # In one expression, the compiler may fuse the two operations.
                return f"{left.text} * {right.text} + {total.text}"
            if total.lanes >= FEWEST_LANES:
                return f"{function}{total.lanes}({total.text}, {left.spread(total.lanes)}, {right.spread(total.lanes)})"
        (value,) = self._writer.evaluate([operand], point)
        return self._combined(
            total, formulas.apply("where", total.dtype, fresh, value, self._initial) if fresh else value
        )

    def _combined(self, total: Vector, value: Vector) -> str:
        source, formulas, combine = self._writer.source, self._writer.formulas, self._core.combine
        # A sum changes, so each of its states gets a name of its own before anything is remembered about it.
        state = total._replace(text=source.variable(total.kind, total.text, "state"))
        if combine in ("fmax", "fmin") and total.dtype.kind == "f":
            # These skip NaN, so the sum is never one, and a comparison is enough.
            combine, value = "maximum" if combine == "fmax" else "minimum", value._replace(is_number=True)
        return formulas.apply(combine, total.dtype, state, value).text

    def _across_lanes(self, total: Vector) -> Vector:
        while total.lanes > 1:
            low, high = (Vector(f"{total.text}.{half}", total.dtype, total.lanes // 2) for half in ("lo", "hi"))
            total = low._replace(text=self._combined(low, high))
        return total
