"""Maps and reductions on a GPU. Each team of work-items takes one tile, and neighbours take neighbouring memory."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.nest import Axis, Point, tile_count, turn_count, widest
from delegate.compiler.codegen.source import Index
from delegate.compiler.ir.steps import Reduction, Step
from delegate.compiler.ir.views import Axes
from delegate.compiler.kernels.gpu.gemm_schedules import group_sizes
from delegate.compiler.kernels.gpu.kernel import GROUP, ITEM, GpuKernel, GpuWriter, Team
from delegate.compiler.kernels.map_reduce import MapReduce, TileReduction
from delegate.compiler.kernels.map_reduce_schedules import Schedule, default_schedule, ranked
from delegate.compiler.target import Config, Target
from delegate.sizes import maximum

_MOST_ITEMS = 128
_MOST_BLOCK = 4
_COALESCING_TEAM = 16
"""Work-items whose neighbouring vectors fill whole transactions of memory."""


def group_size(target: Target) -> int:
    return widest(target.group_size, _MOST_ITEMS)


class GpuMapReduce(MapReduce, GpuKernel):
    def __init__(self, step: Step, target: Target, sliced: Axes | None = None) -> None:
        """In a fused launch, a work-group takes all that lies at one index of the `sliced` axes."""
        self._sliced, self.group_size = sliced, group_size(target)
        if sliced is None and not step.reads:
            # A fill can then join the launch of any product.
            self.group_size = min(self.group_size, group_sizes(target)[0])
        super().__init__(step, target, is_alone=sliced is None)
        schedule = self.schedule
        self._teams, self._tiles = self.group_size // schedule.team, turn_count(schedule.kept)
        # A margin may be empty at some sizes, and a launch must not be.
        self.parts = (
            maximum(-(-self._tiles // self._teams), 1) if schedule.sliced is None else tile_count(schedule.sliced)
        )
        self.has_barriers, self.has_overlaps = schedule.team > 1, any(axis.is_ragged for axis in schedule.kept)

    def default_schedule(self, step: Step) -> Schedule:
        """Sums are shared until the device is full. Lanes along a sum are neighbours, so those want a team anyway."""
        schedule = default_schedule(step, self.target, _MOST_BLOCK, self.target.resident_items, self._sliced)
        if self._sliced is not None:
            wanted = self.group_size // tile_count(schedule.kept)
        else:
            least = _COALESCING_TEAM if any(axis.lanes > 1 for axis in schedule.reduced) else 1
            wanted = max(self.target.resident_items // tile_count(schedule.kept), least)
        schedule.team = widest(max(1, min(wanted, tile_count(schedule.reduced) // 2)), self.group_size)
        return schedule

    def candidates(self) -> list[Config]:
        most_team = min(self.group_size, tile_count(self.schedule.reduced))
        return ranked(self.step, self.schedule, _MOST_BLOCK, most_team) if self.step.core else []

    def write_group(self, writer: GpuWriter) -> None:
        source, schedule, teams = writer.source, self.schedule, self._teams
        if any(axis.lanes > 1 for axis in schedule.reduced):
            (number, member), stride = source.delinearize(ITEM, [teams, schedule.team], "item"), 1
        else:
            (member, number), stride = source.delinearize(ITEM, [schedule.team, teams], "item"), teams
        team = Team(member, schedule.team, stride, self.group_size)
        if schedule.sliced is None:
            self._team_tile(writer, {}, GROUP * teams + number, team)
            return
        outer = _numbered(writer, schedule.sliced, GROUP)
        if self._tiles <= teams:
            self._team_tile(writer, outer, number, team)
        else:
            with source.loop(self._tiles, "number", number, teams) as turn:
                self.write_tile(writer, outer | _numbered(writer, schedule.kept, turn))

    def _team_tile(self, writer: GpuWriter, outer: Point, number: Index, team: Team) -> None:
        source, kept, tiles = writer.source, self.schedule.kept, self._tiles
        if team.size == 1:
            with source.block(f"if ({number} < {tiles})"):
                self.write_tile(writer, outer | _numbered(writer, kept, number))
            return
        assert isinstance(self.step.core, Reduction)
        # Spare work-items repeat the last tile, since they must reach every barrier.
        tile = outer | _numbered(writer, kept, source.at_most(number, tiles - 1, "number"))
        accumulators = _TeamReduction(writer, self.schedule, self.step.core, team).over(tile)
        with source.block(f"if ({number} < {tiles} && {team.member} == 0)"):
            writer.finish_tile(tile, accumulators)


class _TeamReduction(TileReduction):
    _writer: GpuWriter

    def __init__(self, writer: GpuWriter, schedule: Schedule, core: Reduction, team: Team) -> None:
        super().__init__(writer, schedule, core)
        self._team = team

    @contextlib.contextmanager
    def _taps(self) -> Iterator[Point]:
        reduced = self._schedule.reduced
        with self._writer.source.loop(turn_count(reduced), "share", self._team.member, self._team.size) as share:
            yield _numbered(self._writer, reduced, share, "tap")

    def _join(self, sums: list[Vector]) -> None:
        self._writer.reduce_in_group(sums, self._team, self.combined)


def _numbered(writer: GpuWriter, axes: list[Axis], number: Index, hint: str = "tile") -> Point:
    return dict(zip(axes, writer.source.delinearize(number, [axis.turns for axis in axes], hint), strict=True))
