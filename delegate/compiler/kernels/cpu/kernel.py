"""What CPU kernels share: a function takes a range of parts, and loops over the tiles in each."""

from __future__ import annotations

import abc
import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence

from delegate.compiler.codegen.nest import Axis, Point, tile_count, turn_count
from delegate.compiler.codegen.writer import InPlace, Writer
from delegate.compiler.kernels.cpu.writer import CpuWriter
from delegate.compiler.kernels.kernel import Function, Kernel
from delegate.sizes import always_at_least, known_factor, minimum

FLOATS_PER_LINE = 16
_PARTS_PER_WORKER = 24
"""With this many, the workers' shares differ by a few percent at most."""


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
        writer = CpuWriter(self.step, self.views, self.target)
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


def cheapest_block(vectors: int, work: Mapping[int, float]) -> int:
    """How many of them a tile should take. `work` is that of one vector, for each size of tile."""
    return min(work, key=lambda count: -(-vectors // count) * count * work[count])
