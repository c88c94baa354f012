"""What GPU kernels share: a function does the work of one work-group, and may use local memory."""

from __future__ import annotations

import abc
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.nest import Point, tile_points
from delegate.compiler.codegen.source import ZERO, Index, Source
from delegate.compiler.codegen.writer import InPlace, Writer
from delegate.compiler.kernels.kernel import Function, Kernel
from delegate.compiler.target import Target

ITEM = Index.named("(int)get_local_id(0)")
GROUP = Index.named("group")
BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
_LOCAL_ALIGNMENT = 64
_HIDDEN_ZERO = "((int)get_work_dim() - 1)"
"""Launches have one dimension, which no compiler can know."""
_MOST_UNROLLED = 16
"""Turns of a loop that has no pragma, on a target that spills early."""


class Team(NamedTuple):
    """`size` work-items that share a sum. They lie `stride` apart in a work-group of `group_size`."""

    member: Index
    size: int
    stride: int
    group_size: int


class _RolledSource(Source):
    """Mesa ignores `nounroll`. It unrolls up to 32 turns if it can count them, and then moves all their loads up."""

    @contextlib.contextmanager
    def loop(
        self, stop: int | str, hint: str, start: Index | str = ZERO, step: int = 1, pragma: str = ""
    ) -> Iterator[Index]:
        most_turns = {"nounroll": 1, "": _MOST_UNROLLED}.get(pragma, math.inf)
        if isinstance(stop, int) and start == ZERO and stop > most_turns * step:
            stop = f"{stop} + {_HIDDEN_ZERO}"
        with super().loop(stop, hint, start, step, pragma) as turn:
            yield turn


class GpuWriter(Writer):
    local_bytes = 0
    """The most that is in use at a time."""
    _local_end = 0

    def finish_tile(self, tile: Point, accumulators: Sequence[Vector]) -> None:
        """Written out for each. Mesa does not unroll a loop with a long body, and its array goes to scratch memory."""
        for point, accumulator in zip(tile_points(self.source, tile), accumulators, strict=True):
            self.finish(point, accumulator)

    def unhoisted(self, index: Index, turn: Index) -> Index:
        """The same number, which seems to change with each turn of a loop.

        What follows from it is then computed anew in each turn, and takes no registers in between.
        """
        if not turn.terms or not self.target.spills_early:
            return index
        return self.source.index(f"{index} + {turn} * {_HIDDEN_ZERO}", "same", index.multiple or 1)

    def _new_source(self, target: Target) -> Source:
        return _RolledSource() if target.spills_early else Source()

    def local_array(self, like: Vector, count: int, hint: str) -> str:
        """A pointer to local memory for `count` such vectors."""
        start, size = self._local_end, count * like.lanes * max(like.dtype.itemsize, 4)
        self._local_end += -(-size // _LOCAL_ALIGNMENT) * _LOCAL_ALIGNMENT
        self.local_bytes = max(self.local_bytes, self._local_end)
        return self.source.variable(f"__local {like.kind} *", f"(__local {like.kind} *)(scratch + {start})", hint)

    def release_local_arrays(self) -> None:
        """Later arrays take their place, so a barrier must lie between the uses of the two."""
        self._local_end = 0

    def reduce_in_group(self, sums: Sequence[Vector], team: Team, combine: Callable[[Vector, Vector], str]) -> None:
        """A work-group reduction, which leaves the results with the first member of each team.

        The order is fixed, so results repeat from run to run.
        """
        source, shared = self.source, self.local_array(sums[0], len(sums) * team.group_size, "partial")

        def slot(number: int, distance: int = 0) -> str:
            return f"{shared}[{ITEM + number * team.group_size + distance * team.stride}]"

        for distance in (team.size >> power for power in range(1, team.size.bit_length())):
            with source.block(f"if ({team.member} >= {distance} && {team.member} < {2 * distance})"):
                for number, total in enumerate(sums):
                    source.line(f"{slot(number)} = {total.text};")
            source.line(BARRIER)
            with source.block(f"if ({team.member} < {distance})"):
                for number, total in enumerate(sums):
                    other = self.formulas.named(slot(number, distance), total.dtype, total.lanes, "other")
                    source.line(f"{total.text} = {combine(total, other)};")


class GpuKernel(Kernel, abc.ABC):
    group_size: int
    has_barriers: bool

    def render(self, in_place: InPlace | None) -> Function:
        writer = GpuWriter(self.step, self.views, self.target, {})
        if in_place:
            writer.share_pointer(in_place)
        self.write_group(writer)
        return Function(writer.text("int group, __local uchar *scratch"), local_bytes=writer.local_bytes)

    @abc.abstractmethod
    def write_group(self, writer: GpuWriter) -> None:
        """The body of the function."""
