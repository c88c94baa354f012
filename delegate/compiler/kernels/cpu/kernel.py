"""What CPU kernels share: a function takes a range of parts, and loops over the tiles in each."""

from __future__ import annotations

import abc
import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from delegate.compiler.codegen.formulas import MOST_LANES, Vector, stored_type
from delegate.compiler.codegen.nest import Axis, Point, tile_count, tile_points, turn_count
from delegate.compiler.codegen.prelude import WIDEST_JOINED
from delegate.compiler.codegen.source import Index
from delegate.compiler.codegen.writer import InPlace, Site, Writer
from delegate.compiler.instructions import LOOK_UP, LOOK_UP_IN_LANES, LOOK_UP_LANES
from delegate.compiler.ir.expressions import Call, Expr, LookUp, views_of
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.kernel import HELPER, Function, Kernel
from delegate.sizes import always_at_least, known_factor, minimum

OUTLINED = "__attribute__((noinline, min_vector_width(512)))"
"""For the functions of a CPU program. Unless told, LLVM cuts vectors of 512 bits in two."""
_LONG_FORMULAS = {"exp": "exponential{lanes}({0})", "tanh": "hyperbolic_tangent{lanes}({0})"}
_FORMULAS = _LONG_FORMULAS | {"multiply_add": "multiply_add{lanes}({0}, {1}, {2})"}
FLOATS_PER_LINE = 16
_PARTS_PER_WORKER = 24
"""With this many, the workers' shares differ by a few percent at most."""
_TOGETHER = 4
"""Vectors whose epilogues are interleaved. Two gain half as much on Zen 3, and six no more."""
_MOST_UNROLLED = 900
"""Operations in all the copies of an epilogue together."""


class CpuKernel(Kernel, abc.ABC):
    cycles: float
    """The estimated time for all the parts on one core."""
    outer_axes: Sequence[Axis]
    """The axes whose tiles are the parts."""
    numbers: tuple[int, ...] = ()
    """Arguments that follow the pointers."""
    _tiled_axes: Sequence[Axis] = ()

    @property
    def true_parts(self) -> int:
        """With open sizes, `parts` is only an estimate of this."""
        return turn_count(self.outer_axes)

    @functools.cached_property
    def spare_length(self) -> int:
        """An open size that is negative if an axis is too short for a tile, or 0 if that cannot be."""
        needy = (axis for axis in self._tiled_axes if axis.is_open and axis.least_length > known_factor(axis.length))
        spares = [axis.length - axis.least_length for axis in needy]
        unsure = [spare for spare in spares if not always_at_least(spare, 0)]
        return functools.reduce(minimum, unsure) if unsure else 0

    def distribute(self, axes: Sequence[Axis], count: int | None = None, reduced: Sequence[Axis] = ()) -> None:
        """Number the tiles of `count` outer axes together: by default, as many as give each worker enough parts."""
        if count is None:
            least = _PARTS_PER_WORKER * self.target.workers
            count = next((count for count in range(len(axes)) if tile_count(axes[:count]) >= least), len(axes))
        self.outer_axes, self._inner_axes, self._tiled_axes = axes[:count], axes[count:], [*axes, *reduced]
        self.parts, self.has_overlaps = tile_count(self.outer_axes), any(axis.is_ragged for axis in axes)

    def render(self, in_place: InPlace | None) -> Function:
        writer = CpuWriter(self.step, self.views, self.target, _FORMULAS)
        if in_place:
            writer.share_pointer(in_place)
        with self._tiles(writer) as tile:
            self.write_tile(writer, tile)
        return Function(writer.text("int first, int last"), writer.helper)

    def write_tile(self, writer: Writer, tile: Point) -> None:
        """`tile` has the number of the tile along each axis."""
        raise NotImplementedError

    @contextlib.contextmanager
    def _tiles(self, writer: Writer) -> Iterator[Point]:
        with writer.source.loop("last", "part", "first") as part:
            outer = writer.source.delinearize(part, [axis.turns for axis in self.outer_axes], "tile")
            with writer.source.loops([axis.turns for axis in self._inner_axes], "tile", "nounroll") as inner:
                yield dict(zip([*self.outer_axes, *self._inner_axes], outer + inner, strict=True))


class CpuWriter(Writer):
    helper = ""

    def _moved_pointer(self, view: View, at: Index) -> str:
        """Views with one anchor share its pointer. There may be dozens of them, and a core has few registers."""
        if (anchor := self.step.anchors.get(view)) not in self._pointers:
            return super()._moved_pointer(view, at)
        return f"({super()._moved_pointer(anchor, at)} + {view.offset - anchor.offset})"

    def _values(self, expr: Expr, operands: list[list[Vector]], sites: Sequence[Site]) -> list[Vector]:
        """A function of many steps takes all the sites as one wide vector, so that it too goes one step at a time."""
        lanes = operands[0][0].lanes if expr.operands else 0
        if isinstance(expr, LookUp) and lanes > 1 and self.target.has(LOOK_UP_IN_LANES):
            return [self._look_up_in_lanes(expr, *own) for own in operands]
        if self.target.is_native and len(sites) > 1 and 1 < lanes <= WIDEST_JOINED // len(sites):
            parts = [own[0] for own in operands]
            if isinstance(expr, LookUp) and 2 * lanes * len(sites) >= LOOK_UP_LANES:
                return _split(self._look_up(expr, _joined(parts, LOOK_UP_LANES)), parts)
            if isinstance(expr, Call) and expr.function in _LONG_FORMULAS and len(sites) in (2, 4):
                return _split(self.formulas.apply(expr.function, expr.dtype, _joined(parts, lanes * len(sites))), parts)
        return super()._values(expr, operands, sites)

    def _look_up(self, expr: LookUp, indices: Vector) -> Vector:
        lanes, table = indices.lanes, f"(__global const uchar *){self._pointers[expr.view]} + 256"
        entries = f"{LOOK_UP}{lanes}({table}, __builtin_convertvector({indices.text}, uchar{lanes}))"
        text = f"__builtin_convertvector(as_{stored_type(expr.dtype, lanes)}({entries}), int{lanes})"
        return self.formulas.named(text, expr.dtype, lanes, "entries")

    def _look_up_in_lanes(self, expr: LookUp, indices: Vector) -> Vector:
        table, places = f"(__global const uchar *){self._pointers[expr.view]}", _joined([indices], MOST_LANES)
        words = self.formulas.named(f"{LOOK_UP_IN_LANES}16({table}, {places.text})", np.dtype(np.int32), MOST_LANES)
        return self.formulas.cast(_split(words, [indices])[0], expr.dtype)

    def finish_tile(self, tile: Point, accumulators: Sequence[Vector]) -> None:
        step = self.step
        if len(accumulators) * len(step.epilogue) <= _MOST_UNROLLED:
            sites = list(map(Site, tile_points(self.source, tile), accumulators))
            if tile and any(expr.dtype == np.int64 for expr in step.epilogue):
                # Rescaling has more constants than the registers hold, unless it takes one column at a time.
                columns = [*tile][-1].block
                sites = [site for column in range(columns) for site in sites[column::columns]]
            together = min(_TOGETHER, max(WIDEST_JOINED // accumulators[0].lanes, 1))
            for start in range(0, len(sites), together):
                self.finish_together(sites[start : start + together])
            return
        # A long epilogue builds much sooner as a loop. That loop needs a function of its own, or the compiler keeps
        # its constants in registers throughout and spills the accumulators instead.
        views = list(dict.fromkeys(step.writes + views_of(step.epilogue))) + step.pointers[len(step.views) :]
        inner, array = CpuWriter(step, views, self.target, _FORMULAS), self.array(accumulators)
        names = [self._pointers[view] for view in views]
        for read, name in enumerate(names):
            if (written := names.index(name)) != read:
                inner.share_pointer(InPlace(read, written))
        numbers = {axis: Index.named(f"tile{place}") for place, axis in enumerate(tile)}
        inner._finish_each(numbers, array, "nounroll")
        text = inner.text(", ".join([f"const {array.kind} *{array.text}", *(f"int {n}" for n in numbers.values())]))
        self.helper = f"static {OUTLINED} void {HELPER}{text}\n"
        self.source.line(f"{HELPER}({', '.join([*names, array.text, *map(str, tile.values())])});")


def _joined(parts: Sequence[Vector], lanes: int) -> Vector:
    """The parts side by side, and again if they do not fill the lanes."""
    texts = itertools.islice(itertools.cycle(part.text for part in parts), lanes // parts[0].lanes)
    whole = parts[0]._replace(lanes=lanes)
    return whole._replace(text=f"({whole.kind})({', '.join(texts)})")


def _split(whole: Vector, like: Sequence[Vector]) -> list[Vector]:
    lanes = like[0].lanes
    return [whole._replace(text=whole.text + part, lanes=lanes) for part in swizzles(whole.lanes // lanes)[: len(like)]]


def cheapest_block(vectors: int, work: Mapping[int, float]) -> int:
    """How many of them a tile should take. `work` is that of one vector, for each size of tile."""
    return min(work, key=lambda count: -(-vectors // count) * count * work[count])


def swizzles(count: int) -> list[str]:
    """The suffixes that cut a vector into this many parts, a power of two."""
    return ["".join(halves) for halves in itertools.product((".lo", ".hi"), repeat=count.bit_length() - 1)]
