"""Writing the epilogue of a CPU kernel, several vectors at a time."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from delegate.compiler.codegen.formulas import MOST_LANES, Vector, stored_type
from delegate.compiler.codegen.nest import Point, located, tile_points
from delegate.compiler.codegen.prelude import WIDEST_JOINED
from delegate.compiler.codegen.source import ZERO, Index
from delegate.compiler.codegen.writer import InPlace, Site, Writer
from delegate.compiler.instructions import LOOK_UP, LOOK_UP_IN_LANES
from delegate.compiler.ir.expressions import Call, Expr, LookUp, views_of
from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.kernel import HELPER
from delegate.compiler.target import Target

OUTLINED = "__attribute__((noinline, min_vector_width(512)))"
"""For the functions of a CPU program. Unless told, LLVM cuts vectors of 512 bits in two."""
_LONG_FORMULAS = {"exp": "exponential{lanes}({0})", "tanh": "hyperbolic_tangent{lanes}({0})"}
_LONG_FORMULAS |= {"exp2": "power_of_two{lanes}({0})"}
_FORMULAS = _LONG_FORMULAS | {"multiply_add": "multiply_add{lanes}({0}, {1}, {2})"}
_TOGETHER = 4
"""Vectors whose epilogues are interleaved. Two gain half as much on Zen 3, and six no more."""
_MOST_UNROLLED = 900
"""Operations in all the copies of an epilogue together."""
_LEAST_LANES_BY_COLUMN = 8
"""For Arm, LLVM would load a column's constants early, and spill in the loop over the depth."""
_LEAST_LOOKED_UP = 16
"""Bytes. Fewer are sooner loaded one by one."""


class CpuWriter(Writer):
    helper = ""

    def __init__(self, step: Step, views: Sequence[View], target: Target) -> None:
        super().__init__(step, views, target, _FORMULAS)

    def finish_tile(self, tile: Point, accumulators: Sequence[Vector]) -> None:
        step = self.step
        if len(accumulators) * len(step.epilogue) > _MOST_UNROLLED:
            self._finish_in_helper(tile, accumulators)
            return
        sites = list(map(Site, tile_points(self.source, tile), accumulators))
        if (
            tile
            and self.target.lanes >= _LEAST_LANES_BY_COLUMN
            and any(expr.dtype == np.int64 for expr in step.epilogue)
        ):
            # Rescaling has more constants than the registers hold, unless it takes one column at a time.
            columns = [*tile][-1].block
            sites = [site for column in range(columns) for site in sites[column::columns]]
        self._finish_interleaved(sites)

    def _finish_interleaved(self, sites: Sequence[Site]) -> None:
        for start in range(0, len(sites), _TOGETHER):
            self.finish_together(sites[start : start + _TOGETHER])

    def _finish_in_helper(self, tile: Point, accumulators: Sequence[Vector]) -> None:
        """A long epilogue builds much sooner as a loop. That loop needs a function of its own, or the compiler keeps
        its constants in registers throughout and spills the accumulators instead."""
        step, array = self.step, self.array(accumulators)
        views = list(dict.fromkeys(step.writes + views_of(step.epilogue))) + step.pointers[len(step.views) :]
        inner, names = CpuWriter(step, views, self.target), [self._pointers[view] for view in views]
        for read, name in enumerate(names):
            if (written := names.index(name)) != read:
                inner.share_pointer(InPlace(read, written))
        numbers = {axis: Index.named(f"tile{place}") for place, axis in enumerate(tile)}
        if len(accumulators) // [*tile][-1].block * len(step.epilogue) <= _MOST_UNROLLED:
            inner._finish_each_column(numbers, array)
        else:
            inner._finish_each(numbers, array, "nounroll")
        text = inner.text(", ".join([f"const {array.kind} *{array.text}", *(f"int {n}" for n in numbers.values())]))
        self.helper = f"static {OUTLINED} void {HELPER}{text}\n"
        self.source.line(f"{HELPER}({', '.join([*names, array.text, *map(str, tile.values())])});")

    def _finish_each_column(self, tile: Point, array: Vector) -> None:
        *rows, columns = tile
        with self.source.loop(columns.block, "column", pragma="nounroll") as column:
            sites = []
            for row, within in enumerate(itertools.product(*(range(axis.block) for axis in rows))):
                point = located(self.source, tile, [*(ZERO + place for place in within), column])
                sites.append(Site(point, array._replace(text=f"{array.text}[{column + row * columns.block}]")))
            self._finish_interleaved(sites)

    def _moved_pointer(self, view: View, at: Index) -> str:
        """Views with one anchor share its pointer. There may be dozens of them, and a core has few registers."""
        anchor = self.step.anchors.get(view)
        if anchor is None or anchor not in self._pointers:
            return super()._moved_pointer(view, at)
        return f"({super()._moved_pointer(anchor, at)} + {view.offset - anchor.offset})"

    def _values(self, expr: Expr, operands: list[list[Vector]], sites: Sequence[Site]) -> list[Vector]:
        """A function of many steps takes all the sites as one wide vector, so that it too goes one step at a time."""
        parts = [own[0] for own in operands if own]
        if not (self.target.is_native and parts and 1 < parts[0].lanes <= WIDEST_JOINED // len(parts)):
            return super()._values(expr, operands, sites)
        lanes = parts[0].lanes << (len(parts) - 1).bit_length()
        if isinstance(expr, LookUp) and self.target.has(LOOK_UP_IN_LANES):
            return [self._look_up_in_lanes(expr, part) for part in parts]
        if isinstance(expr, LookUp) and lanes >= _LEAST_LOOKED_UP:
            return _split(self._look_up(expr, _joined(parts, _TOGETHER * self.target.lanes)), parts)
        if isinstance(expr, Call) and expr.function in _LONG_FORMULAS and len(parts) > 1:
            return _split(self.formulas.apply(expr.function, expr.dtype, _joined(parts, lanes)), parts)
        return super()._values(expr, operands, sites)

    def _look_up(self, expr: LookUp, indices: Vector) -> Vector:
        lanes, table = indices.lanes, f"(__global const uchar *){self._pointers[expr.view]}"
        entries = f"{LOOK_UP}{lanes}({table}, __builtin_convertvector({indices.text}, uchar{lanes}))"
        text = f"__builtin_convertvector(as_{stored_type(expr.dtype, lanes)}({entries}), int{lanes})"
        return self.formulas.named(text, expr.dtype, lanes, "entries")

    def _look_up_in_lanes(self, expr: LookUp, indices: Vector) -> Vector:
        table, places = f"(__global const uchar *){self._pointers[expr.view]}", _joined([indices], MOST_LANES)
        words = self.formulas.named(f"{LOOK_UP_IN_LANES}16({table}, {places.text})", np.dtype(np.int32), MOST_LANES)
        return self.formulas.cast(_split(words, [indices])[0], expr.dtype)


def _joined(parts: Sequence[Vector], lanes: int) -> Vector:
    """The parts side by side, and again if they do not fill the lanes."""
    texts = itertools.islice(itertools.cycle(part.text for part in parts), lanes // parts[0].lanes)
    whole = parts[0]._replace(lanes=lanes)
    return whole._replace(text=f"({whole.kind})({', '.join(texts)})")


def _split(whole: Vector, like: Sequence[Vector]) -> list[Vector]:
    lanes = like[0].lanes
    return [whole._replace(text=whole.text + part, lanes=lanes) for part in swizzles(whole.lanes // lanes)[: len(like)]]


def swizzles(count: int) -> list[str]:
    """The suffixes that cut a vector into this many parts, a power of two."""
    return ["".join(halves) for halves in itertools.product((".lo", ".hi"), repeat=count.bit_length() - 1)]
