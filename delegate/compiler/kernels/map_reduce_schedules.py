"""Schedules for maps and reductions: which axis fills the lanes, what a tile holds, and who shares a sum."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

from delegate.compiler.codegen.nest import Axis, merged_axes, tile_count, widest
from delegate.compiler.ir.steps import Call, Reduction, Step, views_of, walk
from delegate.compiler.ir.views import Axes, View
from delegate.compiler.kernels.cpu.register_transpose import crosswise
from delegate.compiler.target import ITEMS_PER_UNIT, Choice, Target

_COSTLY = {"exp": 12, "tanh": 24, "divide": 4, "sqrt": 6, "log": 40, "power": 80, "sin": 40, "cos": 40}
_MOST_UNROLLED = 7
_FLOATS_PER_LINE = 16


@dataclass
class Schedule:
    kept: list[Axis]
    reduced: list[Axis]
    """A tile takes a whole axis that is unrolled."""
    team: int = 1
    """Work-items that share each sum."""
    cycles: float = 0
    slabs: list[Axis] | None = None
    """Outer axes, if a work-group is to take all that lies at one index of them."""

    @property
    def choice(self) -> Choice:
        return (self.team, *(axis.block for axis in self.kept))

    def adopt(self, choice: Choice) -> None:
        self.team = choice[0]
        for axis, block in zip(self.kept, choice[1:], strict=True):
            axis.block = block

    def __str__(self) -> str:
        def listed(axes: list[Axis]) -> str:
            return " x ".join(f"{axis.size} by {axis.block * axis.lanes}" for axis in axes) or "1"

        text = listed(self.kept) + f", over {listed(self.reduced)}, team of {self.team}" * bool(self.reduced)
        return text if self.slabs is None else f"{text}, in each of {tile_count(self.slabs)} slabs"


class _Costs:
    """Rough CPU cycles."""

    def __init__(self, step: Step) -> None:
        epilogue = step.epilogue()
        inner = walk([step.core.operand]) if isinstance(step.core, Reduction) else []
        self.outer_views = [store.view for store in step.stores] + views_of(epilogue)
        self.inner_views = views_of(inner)
        self.outer, self.inner = (
            sum(_COSTLY.get(expr.function, 1) for expr in exprs if isinstance(expr, Call)) / 2
            for exprs in (epilogue, inner)
        )

    def of(self, schedule: Schedule) -> float:
        kept, reduced = schedule.kept, schedule.reduced
        along = next((axis for axis in kept + reduced if axis.lanes > 1), Axis(1, {}))
        results, taps = (math.prod(axis.block for axis in axes) for axes in (kept, reduced))
        finishing = self.outer + sum(_access(view, along) for view in self.outer_views)
        finishing += 2 * along.lanes.bit_length() * (along in reduced)
        loads = sum(_access(view, along) * _distinct(view, kept + reduced) for view in self.inner_views)
        # Each sum waits for its own last step, so a tile needs several to keep the processor busy.
        round_trip = max(loads + results * taps * max(self.inner, 0.5), 3 * taps) + 1 if self.inner_views else 0
        return tile_count(kept) * (1 + results * finishing + tile_count(reduced) * round_trip)


def _access(view: View, along: Axis) -> float:
    return 0.5 if along.stride(view) in (0, 1) else along.lanes


def _distinct(view: View, axes: list[Axis]) -> int:
    """How many different vectors of a view one tile loads."""
    offsets = {0}
    for axis in axes:
        offsets = {start + place * axis.lanes * axis.stride(view) for start in offsets for place in range(axis.block)}
    return len(offsets)


def choose(step: Step, target: Target, outer: Axes | None = None) -> Schedule:
    """`outer` holds the axes along which the step is cut into slabs, if it is."""
    costs, rank = _Costs(step), len(step.shape)
    extent = step.core.extent if isinstance(step.core, Reduction) else ()
    views = costs.outer_views + costs.inner_views
    kept = merged_axes(views, [axis for axis in step.stores[0].view.order if axis not in (outer or ())])
    if costs.inner_views:
        reduced = merged_axes(costs.inner_views, range(rank, rank + len(extent)))
    else:
        reduced = [Axis(size, {}) for size in extent]
    schedule = Schedule(kept, reduced, slabs=None if outer is None else merged_axes(views, outer))
    _choose_lanes(schedule, costs, target)
    if reduced and reduced[-1].tiles <= _MOST_UNROLLED and reduced[-1].lanes == 1:
        reduced[-1].block = reduced[-1].size
    if costs.inner_views and outer is None:
        _choose_block(schedule, costs, target)
    if target.family == "gpu":
        _choose_team(schedule, target)
    schedule.cycles = costs.of(schedule)
    if target.family == "cpu":
        _choose_square(step, schedule, target)
    return schedule


def ranked(step: Step, schedule: Schedule, target: Target) -> list[Choice]:
    """The schedule's own choice, and then other teams and other blocks by turns."""
    costs, own, kept = _Costs(step), schedule.choice, schedule.kept
    most_team = min(group_size(target), tile_count(schedule.reduced)) if target.family == "gpu" else 1
    sizes = (schedule.team * 2, schedule.team // 2, schedule.team * 4, schedule.team // 4, 1)
    teams = [(team, *own[1:]) for team in sizes if 1 <= team <= most_team]
    blocks = [
        (schedule.team, *(size if other is axis else 1 for other in kept))
        for axis in kept[::-1]
        for size in range(1, min(axis.size // axis.lanes, target.registers // 2 if target.family == "cpu" else 4) + 1)
    ]

    def cost(choice: Choice) -> float:
        schedule.adopt(choice)
        return costs.of(schedule)

    turns = itertools.zip_longest(teams, sorted(blocks, key=cost), fillvalue=own)
    schedule.adopt(own)
    return list(dict.fromkeys([own, *itertools.chain(*turns)]))


def _choose_lanes(schedule: Schedule, costs: _Costs, target: Target) -> None:
    axes = (schedule.kept + schedule.reduced * bool(costs.inner_views))[::-1]

    def cost(axis: Axis) -> float:
        axis.lanes = widest(axis.size, target.lanes)
        found, axis.lanes = costs.of(schedule), 1
        return found

    if axes:
        best = min(axes, key=cost)
        best.lanes = widest(best.size, target.lanes)


def _choose_block(schedule: Schedule, costs: _Costs, target: Target) -> None:
    """Neighbouring results share their loads, as in a sliding window."""
    spare = tile_count(schedule.kept) // (target.workers * (1 if target.family == "cpu" else ITEMS_PER_UNIT))
    most = min(
        target.registers // 2 - 2 if target.family == "cpu" else 4, max(spare, 1), max(1, int(64 // (1 + costs.inner)))
    )

    def cost(choice: tuple[Axis, int]) -> float:
        axis = choice[0]
        axis.block = choice[1]
        found, axis.block = costs.of(schedule), 1
        return found

    sizes = range(1, most + 1)
    choices = [(axis, size) for axis in schedule.kept[::-1] for size in sizes if size * axis.lanes <= axis.size]
    if choices:
        best, size = min(choices, key=cost)
        best.block = size


def _choose_square(step: Step, schedule: Schedule, target: Target) -> None:
    """If no axis is contiguous in every view, take the lanes along the one that is written, and load across it."""
    kept = schedule.kept
    if all(stride in (0, 1) for axis in kept if axis.lanes > 1 for stride in axis.strides.values()):
        return
    along = replace(kept[-1], lanes=widest(kept[-1].size, target.lanes))
    if across := next((axis for axis in kept[:-1] if crosswise(step, along, axis)), None):
        for axis in kept:
            axis.lanes = 1
        kept[-1], across.block = along, widest(across.size, _FLOATS_PER_LINE)
        schedule.cycles /= 2


def _choose_team(schedule: Schedule, target: Target) -> None:
    """Split sums until the device is full. Lanes along a sum are neighbours in memory, so those want a team anyway."""
    wanted = target.workers * ITEMS_PER_UNIT // tile_count(schedule.kept)
    wanted = max(wanted, 16 if any(axis.lanes > 1 for axis in schedule.reduced) else 1)
    if schedule.slabs is not None:
        wanted = group_size(target) // tile_count(schedule.kept)
    schedule.team = widest(max(1, min(wanted, tile_count(schedule.reduced) // 2)), group_size(target))


def group_size(target: Target) -> int:
    return widest(target.group_size, 128)
