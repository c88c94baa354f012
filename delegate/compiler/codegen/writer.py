"""Writing the function that does one step's work: its parameters, its expressions and its epilogue."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from delegate.compiler.codegen.access import Access
from delegate.compiler.codegen.formulas import Vector, held_type, literal
from delegate.compiler.codegen.nest import Axis, Point, located, offset
from delegate.compiler.codegen.source import ZERO, Index, linearize
from delegate.compiler.ir.expressions import SCATTER, Call, Expr, Literal, Load, Scalar, walk
from delegate.compiler.ir.steps import Contraction, Reduction
from delegate.compiler.ir.views import View

Loaded: TypeAlias = Mapping[View, Vector] | None
"""Values that views have at a point, and that are in registers already."""
_MOST_UNROLLED = 4
"""Turns of an innermost loop over accumulators that are always unrolled."""
_NO_CONTRACTION = "#pragma OPENCL FP_CONTRACT OFF"


class InPlace(NamedTuple):
    """The positions, among a kernel's views, of one that it reads and one that it writes at the same address."""

    read: int
    written: int


class Site(NamedTuple):
    """A point at which to run the epilogue, with what is in registers for it."""

    point: Point
    accumulator: Vector | None = None
    loaded: Loaded = None


class Writer(Access):
    """What the writers of CPU and GPU kernels share."""

    def share_pointer(self, in_place: InPlace) -> None:
        """Read a view through the pointer of the one that overwrites it, as `restrict` demands."""
        views = list(self._pointers)
        self._pointers[views[in_place.read]] = self._pointers[views[in_place.written]]

    def text(self, last_parameters: str) -> str:
        """The function's parameters and body."""
        owners = {name: view for view, name in self._pointers.items() if view in self.step.writes}
        pointers = "".join(
            f"{self._pointer_type(view)}restrict {name if owners.get(name, view) == view else 'unused'},\n    "
            for view, name in self._pointers.items()
        )
        pragmas = [f"  {_NO_CONTRACTION}"] if self._core_rounds() else []
        return "\n".join([f"({pointers}{last_parameters}) {{", *pragmas, *self.source.lines, "}"])

    def evaluate(self, roots: Sequence[Expr], point: Point) -> list[Vector]:
        """The values of expressions at a point. Their lanes run along the one axis of it that has any."""
        return self._evaluate_together(roots, [Site(point)])[0]

    def finish(self, point: Point, accumulator: Vector | None = None, loaded: Loaded = None) -> None:
        """The epilogue at one point."""
        self.finish_together([Site(point, accumulator, loaded)])

    def finish_together(self, sites: Sequence[Site]) -> None:
        """The epilogue at several points, one operation at a time, so that a processor need not wait for any result.

        A product and a sum are rounded apart, as in NumPy. Fused, they would change results that this step or a later
        one rounds to integers.
        """
        if not _can_contract(self.step.epilogue):
            self._store_results(sites)
            return
        with self.source.block():
            self.source.line(_NO_CONTRACTION)
            self._store_results(sites)

    def _evaluate_together(self, roots: Sequence[Expr], sites: Sequence[Site]) -> list[list[Vector]]:
        known = [dict[Expr, Vector]() for _ in sites]
        for expr in walk(roots):
            operands = [[values[operand] for operand in expr.operands] for values in known]
            for values, result in zip(known, self._values(expr, operands, sites), strict=True):
                values[expr] = result
        return [[values[root] for root in roots] for values in known]

    def _values(self, expr: Expr, operands: list[list[Vector]], sites: Sequence[Site]) -> list[Vector]:
        return [self._value(expr, own, site) for own, site in zip(operands, sites, strict=True)]

    def _value(self, expr: Expr, operands: list[Vector], site: Site) -> Vector:
        if isinstance(expr, Literal):
            return literal(expr.value, expr.dtype)
        if isinstance(expr, Scalar):
            return self._scalar(expr)
        if isinstance(expr, Call):
            return self.formulas.apply(expr.function, expr.dtype, *operands)
        if isinstance(expr, Load) and site.loaded and expr.view in site.loaded:
            return site.loaded[expr.view]
        if isinstance(expr, Load):
            return self._read(expr, offset(expr.view, site.point), _lane_axis(site.point), *operands)
        assert site.accumulator is not None
        return site.accumulator._replace(is_approximate=site.accumulator.dtype.kind == "f")

    def _store_results(self, sites: Sequence[Site]) -> None:
        along, roots, distance = _lane_axis(sites[0].point), [expr for _, expr in self.step.stores], ZERO
        if isinstance(roots[0], Call) and roots[0].function == SCATTER:
            roots, (start,) = list(roots[0].operands[:1]), self.evaluate(roots[0].operands[1:], sites[0].point)
            distance = Index.named(start.text)
        for site, values in zip(sites, self._evaluate_together(roots, sites), strict=True):
            for view, value in zip(self.step.writes, values, strict=True):
                self.store(view, offset(view, site.point) + distance, value, along.stride(view), along.lanes)

    def finish_tile(self, tile: Point, accumulators: Sequence[Vector]) -> None:
        """The epilogue for a tile, given its accumulators in the order of `tile_points`."""
        self._finish_each(tile, self.array(accumulators), "unroll")

    def array(self, accumulators: Sequence[Vector]) -> Vector:
        """A private array, so that a loop can go over the accumulators and the epilogue is written once."""
        array = accumulators[0]._replace(text=self.source.name("results"))
        # Given an initializer instead, Mesa's compilers keep the array in scratch memory.
        self.source.line(f"{array.kind} {array.text}[{len(accumulators)}];")
        self.source.line(" ".join(f"{array.text}[{n}] = {each.text};" for n, each in enumerate(accumulators)))
        return array

    @contextlib.contextmanager
    def elements(self, array: Vector, counts: list[int], pragma: str) -> Iterator[tuple[list[Index], Vector]]:
        """Loops over the array as a block of these sizes. `pragma` is for all but a short innermost one."""
        with (
            self.source.loops(counts[:-1], "place", pragma) as outer,
            self.source.loops(counts[-1:], "place", "unroll" if counts[-1:] <= [_MOST_UNROLLED] else pragma) as inner,
        ):
            element = f"{array.text}[{linearize(outer + inner, counts)}]"
            yield outer + inner, self.formulas.named(element, array.dtype, array.lanes, "result")

    def _finish_each(self, tile: Point, array: Vector, pragma: str) -> None:
        with self.elements(array, [axis.block for axis in tile], pragma) as (within, accumulator):
            self.finish(located(self.source, tile, within), accumulator)

    def _core_rounds(self) -> bool:
        """Whether floats become integers on their way into the core. Otherwise it may fuse its multiply-adds."""
        core = self.step.core
        formula = (
            core.operand if isinstance(core, Reduction) else core.prologue if isinstance(core, Contraction) else None
        )
        exprs = walk([formula] if formula else [])
        return _can_contract(exprs) and any(map(_rounds, exprs))

    def _scalar(self, scalar: Scalar) -> Vector:
        bits = self.memory(scalar.view, ZERO + scalar.position, scalar.view.dtype)
        value = self.formulas.named(f"as_{held_type(scalar.dtype)}({bits})", scalar.dtype, 1, "scalar")
        return value._replace(is_number=True, bounds=(scalar.least, scalar.greatest))

    def _read(self, load: Load, at: Index, along: Axis, index: Vector | None = None) -> Vector:
        stride = along.stride(load.view)
        if index is None:
            return self.load(load.view, at, stride, along.lanes)
        if index.lanes == 1:
            return self.load(load.view, at + Index.named(index.text) * load.stride, stride, along.lanes)
        picks = [Index.named(f"{index.text}.s{lane:x}") * load.stride + lane * stride for lane in range(index.lanes)]
        return self._gathered(load.view, [at + pick for pick in picks])


def _can_contract(exprs: Sequence[Expr]) -> bool:
    functions = {expr.function for expr in exprs if isinstance(expr, Call) and expr.dtype.kind == "f"}
    return not functions.isdisjoint({"multiply", "divide"}) and not functions.isdisjoint({"add", "subtract"})


def _rounds(expr: Expr) -> bool:
    if not isinstance(expr, Call) or expr.operands[0].dtype.kind != "f":
        return False
    return expr.dtype.kind != "f" or expr.function in ("floor", "ceil", "trunc", "rint")


def _lane_axis(point: Point) -> Axis:
    return next((axis for axis in point if axis.lanes > 1), Axis(1, {}))
