"""Maps and reductions: elementwise chains, copies, gathers, sums, pools and depthwise convolutions."""

from __future__ import annotations

import abc
import contextlib
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from delegate.compiler.codegen.formulas import Vector, held_type, literal
from delegate.compiler.codegen.nest import Point, offset, tile_points
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.instructions import FACTORS, FEWEST_LANES
from delegate.compiler.ir.expressions import Call
from delegate.compiler.ir.steps import Reduction, Step
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.channel_packing import packed_channels
from delegate.compiler.kernels.kernel import Kernel
from delegate.compiler.kernels.map_reduce_schedules import Schedule
from delegate.compiler.kernels.tuned import picked, tuned_config
from delegate.compiler.target import Target
from delegate.sizes import known_factor

_INT = np.dtype(np.int32)


class MapReduce(Kernel, abc.ABC):
    """A config is the size of a team, and then a block for each axis that is kept."""

    schedule: Schedule

    def __init__(self, step: Step, target: Target, is_alone: bool = True) -> None:
        """A kernel that shares a launch is not `is_alone`: it keeps the step's axes and its default schedule."""
        super().__init__(step, target)
        self.kind = "reduction" if step.core else "map"
        forms = [step, *filter(None, [packed_channels(step, target.lanes) if is_alone else None])]
        self.step, self.schedule = min(((x, self.default_schedule(x)) for x in forms), key=lambda form: form[1].cycles)
        self._packs_channels = self.step is not step
        if is_alone and (tuned := tuned_config(step, target)):
            self.schedule.adopt(picked(self.candidates(), tuned))

    @abc.abstractmethod
    def default_schedule(self, step: Step) -> Schedule:
        """The one that the cost model prefers."""

    def views_for(self, step: Step) -> list[View]:
        packed = packed_channels(step, self.target.lanes) if self._packs_channels else step
        assert packed is not None
        return packed.pointers

    def write_tile(self, writer: Writer, tile: Point) -> None:
        if isinstance(self.step.core, Reduction):
            writer.finish_tile(tile, TileReduction(writer, self.schedule, self.step.core).over(tile))
        else:
            writer.finish(tile_points(writer.source, tile)[0])


class TileReduction:
    """Writes the loop that fills the accumulators of one tile."""

    def __init__(self, writer: Writer, schedule: Schedule, core: Reduction) -> None:
        self._writer, self._schedule, self._core = writer, schedule, core
        self._initial = literal(core.initial.value, core.initial.dtype)

    def over(self, tile: Point) -> list[Vector]:
        sums = self.by_lane(tile)
        return list(map(self._across_lanes, sums)) if self._schedule.reduced_lanes > 1 else sums

    def by_lane(self, tile: Point) -> list[Vector]:
        """Where the lanes run along a reduced axis, these are yet to be combined."""
        source, schedule, dtype = self._writer.source, self._schedule, self._initial.dtype
        points = tile_points(source, tile)
        lanes = max((axis.lanes for axis in schedule.kept + schedule.reduced), default=1)
        start = functools.partial(source.variable, held_type(dtype, lanes), self._initial.spread(lanes), "accumulator")
        sums = [Vector(start(), dtype, lanes) for _ in points]
        with self._taps() as taps:
            for tap, place in self._in_order(tile_points(source, taps), points):
                total, fresh = sums[place], self._fresh(taps, tap)
                source.line(f"{total.text} = {self._accumulated(total, points[place] | tap, fresh)};")
        self._join(sums)
        return sums

    def _in_order(self, taps: list[Point], points: list[Point]) -> list[tuple[Point, int]]:
        """Each tap with the number of each point. In a tile of several rows, all the uses of a value come together, so
        that it soon leaves its register. Each sum still takes its taps in order."""
        terms, image = list(itertools.product(taps, range(len(points)))), self._schedule.image
        if image is None:
            return terms
        places = [offset(image, point).constant for point in points]
        return sorted(terms, key=lambda term: offset(image, term[0]).constant + places[term[1]])

    @contextlib.contextmanager
    def _taps(self) -> Iterator[Point]:
        reduced = self._schedule.reduced
        with self._writer.source.loops([axis.turns for axis in reduced], "tap") as taps:
            yield dict(zip(reduced, taps, strict=True))

    def _join(self, sums: list[Vector]) -> None:
        """Combine the accumulators of all who share this tile. Here nobody does."""

    def _fresh(self, taps: Point, tap: Point) -> Vector | None:
        """The lanes that no earlier vector has counted, if the last one moves back."""
        formulas = self._writer.formulas
        for axis in taps:
            if known_factor(axis.length) % axis.lanes:
                numbers = Vector(f"(int{axis.lanes})({', '.join(map(str, range(axis.lanes)))})", _INT, axis.lanes)
                counted = formulas.named(str(taps[axis] * axis.lanes + tap[axis] * -1), _INT, 1, "counted")
                return formulas.apply("greater_equal", np.dtype(bool), numbers, counted)
        return None

    def _accumulated(self, total: Vector, point: Point, fresh: Vector | None) -> str:
        operand, formulas = self._core.operand, self._writer.formulas
        function = operand.function if isinstance(operand, Call) and self._core.combine == "add" else None
        if function in FACTORS or (function == "multiply" and total.dtype.kind == "f"):
            left, right = self._writer.evaluate(operand.operands, point)
            if fresh:
                left, right = (formulas.apply("where", x.dtype, fresh, x, self._initial) for x in (left, right))
            if function == "multiply":
                # In one expression, the compiler may fuse the two operations.
                return f"{left.text} * {right.text} + {total.text}"
            if total.lanes >= FEWEST_LANES:
                return f"{function}{total.lanes}({total.text}, {left.spread(total.lanes)}, {right.spread(total.lanes)})"
        (value,) = self._writer.evaluate([operand], point)
        return self.combined(
            total, formulas.apply("where", total.dtype, fresh, value, self._initial) if fresh else value
        )

    def combined(self, total: Vector, value: Vector) -> str:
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
            total = low._replace(text=self.combined(low, high))
        return total
