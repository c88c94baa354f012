"""The function that does one step's work: its parameters, its access to views, and its epilogue."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.opencl.codegen.formulas import BOOL, FLOAT, HALF, Formulas, Vector, literal, stored_type
from delegate.opencl.codegen.nest import Axis, Point, located, offset, tile_count
from delegate.opencl.codegen.source import Index, Source, flattened
from delegate.opencl.steps import Apply, Literal, Read, Step, Term, walk
from delegate.opencl.target import Target
from delegate.opencl.views import View

_MOST_UNROLLED = 500
"""Operations in all the copies of an epilogue together."""
_CPU_FORMULAS = {"exp": "exponential{lanes}({0})", "tanh": "hyperbolic_tangent{lanes}({0})"}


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
    cycles: float
    """A rough time for all of them on one CPU core."""
    shared: Sequence[Axis] = ()
    """On a CPU, the axes whose tiles are the parts."""
    numbers: tuple[int, ...] = ()
    helper: str = ""
    """The definition of a function that it calls."""
    group_size: int = 1
    scratch_bytes: int = 0


class Writer:
    """Writes a routine."""

    def __init__(self, step: Step, target: Target) -> None:
        self.step, self.target, self.source = step, target, Source()
        self.formulas = Formulas(self.source, _CPU_FORMULAS if target.family == "cpu" else {})
        self._written = {store.view for store in step.stores}
        self._pointers: dict[View, str] = {}
        self._scratch_bytes, self._helper = 0, ""

    def for_workers(self, family: str, schedule: str, shared: Sequence[Axis], cycles: float) -> Routine:
        text = self._text("int first, int last")
        return Routine(
            family, schedule, text, list(self._pointers), tile_count(shared), cycles, shared, helper=self._helper
        )

    def for_groups(self, family: str, schedule: str, groups: int, size: int) -> Routine:
        text, views = self._text("int group, __local uchar *scratch"), list(self._pointers)
        return Routine(family, schedule, text, views, groups, 0, group_size=size, scratch_bytes=self._scratch_bytes)

    def _text(self, last_parameters: str) -> str:
        pointers = "".join(f"{self._pointer_type(view)}restrict {name},\n    " for view, name in self._pointers.items())
        return "\n".join([f"({pointers}{last_parameters}) {{", *self.source.lines, "}"])

    def scratch(self, like: Vector, count: int, hint: str) -> str:
        """A pointer to local memory for `count` such vectors."""
        start = self._scratch_bytes
        self._scratch_bytes += -(-count * like.lanes * max(like.dtype.itemsize, 4) // 64) * 64
        return self.source.variable(f"__local {like.kind} *", f"(__local {like.kind} *)(scratch + {start})", hint)

    def memory(self, view: View, at: Index, dtype: np.dtype[Any], lanes: int = 1) -> str:
        """The elements at an offset in a view, taken as `lanes` values of `dtype`."""
        pointer, elements = self._moved_pointer(view, at), lanes * dtype.itemsize // view.dtype.itemsize
        if elements == 1:
            return f"{pointer}[{at.constant}]"
        kind = ("" if self._is_aligned(view, at, elements) else "unaligned_") + stored_type(dtype, lanes)
        return f"*(__global {kind} *)({pointer} + {at.constant})"

    def load(self, view: View, at: Index, stride: int = 0, lanes: int = 1) -> Vector:
        if stride == 0 or lanes == 1:
            return self._loaded(self._fetch(view, at), view, 1)
        if stride == 1:
            return self._loaded(self._fetch(view, at, lanes), view, lanes)
        return self._gathered(view, [at + lane * stride for lane in range(lanes)])

    def store(self, view: View, at: Index, value: Vector, stride: int, lanes: int) -> None:
        text, kind = value.spread(lanes), stored_type(_moved_type(view), lanes)
        if _moved_type(view).itemsize < 4:
            text = f"convert_{kind}({'-' * (view.dtype == BOOL)}{text})"
        if stride == 1 or lanes == 1:
            self._put(view, at, text, lanes)
            return
        name = self.source.let(kind, text, "spread")
        for lane in range(lanes):
            self._put(view, at + lane * stride, f"{name}.s{lane:x}")

    def evaluate(self, roots: Sequence[Term], point: Point, result: Vector | None = None) -> list[Vector]:
        """The values of terms at a point. Their lanes run along the one axis of it that has any."""
        along, values = _lane_axis(point), dict[Term, Vector]()
        for term in walk(roots):
            operands = [values[operand] for operand in term.operands]
            if isinstance(term, Literal):
                values[term] = literal(term.value, term.dtype)
            elif isinstance(term, Apply):
                values[term] = self.formulas.apply(term.function, term.dtype, *operands)
            elif isinstance(term, Read):
                values[term] = self._read(term, offset(term.view, point), along, *operands)
            else:
                assert result is not None
                values[term] = result
        return [values[root] for root in roots]

    def finish(self, point: Point, result: Vector | None = None) -> None:
        """The step's stores at one point."""
        along, stores = _lane_axis(point), self.step.stores
        for (view, _), value in zip(stores, self.evaluate([term for _, term in stores], point, result), strict=True):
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
        self._helper = f"static __attribute__((noinline)) void {name}{text}\n"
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

    def _pointer(self, view: View) -> str:
        if view not in self._pointers:
            hint = "output" if view in self._written else "constant" if view.is_constant else "input"
            self._pointers[view] = self.source.name(hint)
        return self._pointers[view]

    def _moved_pointer(self, view: View, at: Index) -> str:
        """Moved by all of the index but its constant."""
        pointer = self._pointer(view)
        return (
            self.source.let(self._pointer_type(view), f"{pointer} + ({Index(at.terms)})", "at") if at.terms else pointer
        )

    def _is_aligned(self, view: View, at: Index, elements: int) -> bool:
        return not self.target.shares_memory and (at.multiple | view.offset) % elements == 0

    def _fetch(self, view: View, at: Index, lanes: int = 1) -> str:
        if view.dtype == HALF:
            return self._half_access("vload", view, at, lanes)
        return self.memory(view, at, view.dtype, lanes)

    def _put(self, view: View, at: Index, text: str, lanes: int = 1) -> None:
        if view.dtype == HALF:
            self.source.line(f"{self._half_access('vstore', view, at, lanes, text)};")
        else:
            self.source.line(f"{self.memory(view, at, view.dtype, lanes)} = {text};")

    def _half_access(self, verb: str, view: View, at: Index, lanes: int, *value: str) -> str:
        suffix = f"{'a' * self._is_aligned(view, at, lanes)}_half{lanes}" if lanes > 1 else "_half"
        pointer = f"(__global half *)({self._moved_pointer(view, at)} + {at.constant})"
        return f"{verb}{suffix}({', '.join([*value, '0', pointer])})"

    def _read(self, read: Read, at: Index, along: Axis, index: Vector | None = None) -> Vector:
        stride = along.stride(read.view)
        if index is None:
            return self.load(read.view, at, stride, along.lanes)
        if index.lanes == 1:
            return self.load(read.view, at + Index.named(index.text) * read.stride, stride, along.lanes)
        picks = [Index.named(f"{index.text}.s{lane:x}") * read.stride + lane * stride for lane in range(index.lanes)]
        return self._gathered(read.view, [at + pick for pick in picks])

    def _gathered(self, view: View, offsets: list[Index]) -> Vector:
        elements = ", ".join(self._fetch(view, at) for at in offsets)
        return self._loaded(f"({stored_type(_moved_type(view), len(offsets))})({elements})", view, len(offsets))

    def _loaded(self, text: str, view: View, lanes: int) -> Vector:
        if (dtype := _moved_type(view)).itemsize >= 4:
            return self.formulas.named(text, dtype, lanes, "loaded")
        wide = self.formulas.named(f"convert_int{lanes if lanes > 1 else ''}({text})", np.dtype("i4"), lanes, "loaded")
        return self.formulas.cast(wide, BOOL) if view.dtype == BOOL else wide._replace(dtype=view.dtype)

    def _pointer_type(self, view: View) -> str:
        return f"__global {'' if view in self._written else 'const '}{stored_type(view.dtype)} *"


def _moved_type(view: View) -> np.dtype[Any]:
    """The type that loads give and stores take."""
    return FLOAT if view.dtype == HALF else view.dtype


def _lane_axis(point: Point) -> Axis:
    return next((axis for axis in point if axis.lanes > 1), Axis(1, {}))
