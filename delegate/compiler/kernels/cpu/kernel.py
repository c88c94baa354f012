"""What CPU kernels share: a function takes a range of parts, and loops over the tiles in each."""

from __future__ import annotations

import abc
import contextlib
import functools
from collections.abc import Iterator, Sequence

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.nest import Axis, Point, tile_count, turn_count
from delegate.compiler.codegen.source import Index
from delegate.compiler.codegen.writer import InPlace, Writer
from delegate.compiler.ir.expressions import views_of
from delegate.compiler.kernels.kernel import HELPER, Function, Kernel
from delegate.sizes import always_at_least, known_factor, minimum

OUTLINED = "__attribute__((noinline, min_vector_width(512)))"
"""For the functions of a CPU program. Unless told, LLVM cuts vectors of 512 bits in two."""
_FORMULAS = {"exp": "exponential{lanes}({0})", "tanh": "hyperbolic_tangent{lanes}({0})"}
_PARTS_PER_WORKER = 24
"""With this many, the workers' shares differ by a few percent at most."""
_MOST_UNROLLED = 500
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

    def finish_tile(self, tile: Point, accumulators: Sequence[Vector]) -> None:
        step = self.step
        if len(accumulators) * len(step.epilogue) <= _MOST_UNROLLED:
            super().finish_tile(tile, accumulators)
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
