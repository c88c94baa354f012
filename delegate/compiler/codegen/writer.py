"""The function that does one step's work: its parameters, its access to views, and its epilogue."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from delegate.compiler.codegen.access import Access
from delegate.compiler.codegen.formulas import Vector, literal
from delegate.compiler.codegen.nest import Axis, Point, located, offset, tile_count
from delegate.compiler.codegen.source import Index, flattened
from delegate.compiler.ir.steps import Call, Expr, Literal, Load, Step, walk
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.target import Target

Loaded: TypeAlias = Mapping[View, Vector] | None
"""Values that views have at a point, and that are in registers already."""
OUTLINED = "static __attribute__((noinline, min_vector_width(512)))"
"""For the functions of a CPU program. Unless told, LLVM cuts vectors of 512 bits in two."""
_MOST_UNROLLED = 500
"""Operations in all the copies of an epilogue together."""


class Overwrite(NamedTuple):
    """A routine's text for when a buffer that it reads and one that it fills lie at one address."""

    read: Buffer
    stored: Buffer
    text: str


@dataclass(frozen=True)
class Routine:
    """Equal layers have equal text, and share one compiled function."""

    family: str
    schedule: str
    """In words, for readers of the source."""
    text: str
    """The parameters and the body. The parameters are one for each view, one for each number, and the range."""
    views: list[View]
    parts: int
    """How many independent parts the work has: on a CPU the routine takes a range of them, and on a GPU one group."""
    cycles: float = 0
    """A rough time for all of them on one CPU core."""
    shared: Sequence[Axis] = ()
    """On a CPU, the axes whose tiles are the parts."""
    numbers: tuple[int, ...] = ()
    helper: str = ""
    """The definition of a function that it calls."""
    group_size: int = 1
    scratch_bytes: int = 0
    overwrites: tuple[Overwrite, ...] = ()


class Job(NamedTuple):
    step: Step
    routine: Routine


class Writer(Access):
    """Writes a routine."""

    def __init__(self, step: Step, target: Target) -> None:
        super().__init__(step, target)
        self._scratch_bytes, self._helper = 0, ""

    def for_workers(self, family: str, schedule: str, shared: Sequence[Axis], cycles: float) -> Routine:
        routine = self._routine(family, schedule, "int first, int last", tile_count(shared))
        return replace(routine, cycles=cycles, shared=shared, helper=self._helper)

    def for_groups(self, family: str, schedule: str, groups: int, size: int) -> Routine:
        routine = self._routine(family, schedule, "int group, __local uchar *scratch", groups)
        return replace(routine, group_size=size, scratch_bytes=self._scratch_bytes)

    def _routine(self, family: str, schedule: str, last_parameters: str, parts: int) -> Routine:
        # A tile that repeats work would read its own results, and a helper takes its pointers to be apart.
        pairs = [] if self.source.has_clamped or self._helper else self.step.alike_views()
        overwrites = tuple(Overwrite(x.buffer, y.buffer, self._text(last_parameters, (x, y))) for x, y in pairs)
        text = self._text(last_parameters)
        return Routine(family, schedule, text, list(self._pointers), parts, overwrites=overwrites)

    def _text(self, last_parameters: str, same: tuple[View, View] | None = None) -> str:
        """The first view of `same` is read through the pointer of the second, as `restrict` demands."""
        names, lines = dict(self._pointers), self.source.lines
        if same:
            read, stored = same
            lines, names[read] = [f"  {self._pointer_type(read)}{names[read]} = {names[stored]};", *lines], "unused"
        pointers = "".join(f"{self._pointer_type(view)}restrict {name},\n    " for view, name in names.items())
        return "\n".join([f"({pointers}{last_parameters}) {{", *lines, "}"])

    def scratch(self, like: Vector, count: int, hint: str) -> str:
        """A pointer to local memory for `count` such vectors."""
        start = self._scratch_bytes
        self._scratch_bytes += -(-count * like.lanes * max(like.dtype.itemsize, 4) // 64) * 64
        return self.source.variable(f"__local {like.kind} *", f"(__local {like.kind} *)(scratch + {start})", hint)

    def evaluate(
        self, roots: Sequence[Expr], point: Point, result: Vector | None = None, loaded: Loaded = None
    ) -> list[Vector]:
        """The values of exprs at a point. Their lanes run along the one axis of it that has any."""
        along, values = _lane_axis(point), dict[Expr, Vector]()
        for expr in walk(roots):
            operands = [values[operand] for operand in expr.operands]
            if isinstance(expr, Literal):
                values[expr] = literal(expr.value, expr.dtype)
            elif isinstance(expr, Call):
                values[expr] = self.formulas.apply(expr.function, expr.dtype, *operands)
            elif isinstance(expr, Load) and loaded and expr.view in loaded:
                values[expr] = loaded[expr.view]
            elif isinstance(expr, Load):
                values[expr] = self._read(expr, offset(expr.view, point), along, *operands)
            else:
                assert result is not None
                values[expr] = result
        return [values[root] for root in roots]

    def finish(self, point: Point, result: Vector | None = None, loaded: Loaded = None) -> None:
        """The step's stores at one point."""
        along, stores = _lane_axis(point), self.step.stores
        values = self.evaluate([expr for _, expr in stores], point, result, loaded)
        for (view, _), value in zip(stores, values, strict=True):
            self.store(view, offset(view, point), value, along.stride(view), along.lanes)

    def finish_tile(self, tile: Point, results: Sequence[Vector]) -> None:
        """The stores for a tile, given its results in the order of `tile_points`."""
        array = self.array(results)
        if self.target.family == "gpu" or len(results) * len(self.step.epilogue()) <= _MOST_UNROLLED:
            self._finish_each(tile, array, "unroll")
            return
        # A long epilogue builds much sooner as a loop. That loop needs a function of its own, or the compiler keeps
        # its constants in registers throughout and spills the sums instead.
        inner = Writer(self.step, self.target)
        numbers = {axis: Index.named(f"tile{place}") for place, axis in enumerate(tile)}
        inner._finish_each(numbers, array, "nounroll")
        text = inner._text(", ".join([f"const {array.kind} *{array.text}", *(f"int {n}" for n in numbers.values())]))
        name = "finish_" + hashlib.sha256(text.encode()).hexdigest()[:12]
        self._helper = f"{OUTLINED} void {name}{text}\n"
        arguments = [*map(self._pointer, inner._pointers), array.text, *map(str, tile.values())]
        self.source.line(f"{name}({', '.join(arguments)});")

    def array(self, results: Sequence[Vector]) -> Vector:
        """A private array, so that a loop can go over the results and the epilogue is written once."""
        array = results[0]._replace(text=self.source.name("results"))
        self.source.line(f"{array.kind} {array.text}[] = {{{', '.join(result.text for result in results)}}};")
        return array

    @contextlib.contextmanager
    def elements(self, array: Vector, counts: list[int], pragma: str) -> Iterator[tuple[list[Index], Vector]]:
        """Loops over the array as a block of these sizes. `pragma` is for all but a short innermost one."""
        with (
            self.source.loops(counts[:-1], "place", pragma) as outer,
            self.source.loops(counts[-1:], "place", "unroll" if counts[-1:] <= [4] else pragma) as inner,
        ):
            element = f"{array.text}[{flattened(outer + inner, counts)}]"
            yield outer + inner, self.formulas.named(element, array.dtype, array.lanes, "result")

    def _finish_each(self, tile: Point, array: Vector, pragma: str) -> None:
        with self.elements(array, [axis.block for axis in tile], pragma) as (within, result):
            self.finish(located(self.source, tile, within), result)

    def _read(self, read: Load, at: Index, along: Axis, index: Vector | None = None) -> Vector:
        stride = along.stride(read.view)
        if index is None:
            return self.load(read.view, at, stride, along.lanes)
        if index.lanes == 1:
            return self.load(read.view, at + Index.named(index.text) * read.stride, stride, along.lanes)
        picks = [Index.named(f"{index.text}.s{lane:x}") * read.stride + lane * stride for lane in range(index.lanes)]
        return self._gathered(read.view, [at + pick for pick in picks])


def _lane_axis(point: Point) -> Axis:
    return next((axis for axis in point if axis.lanes > 1), Axis(1, {}))
