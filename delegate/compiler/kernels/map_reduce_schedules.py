"""Schedules for maps and reductions: which axis fills the lanes, what a tile holds, and who shares a sum."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

from delegate.compiler.codegen.nest import Axis, merged_axes, tile_count, widest
from delegate.compiler.ir.expressions import Call, views_of, walk
from delegate.compiler.ir.steps import Reduction, Step
from delegate.compiler.ir.views import Axes, View
from delegate.compiler.target import Config, Target
from delegate.sizes import estimate

# The cost model counts CPU cycles, and also ranks a GPU's schedules. Its figures were fitted to timings on Zen 5.
_OPERATIONS = {"exp": 12, "exp2": 10, "tanh": 24, "divide": 4, "sqrt": 6, "log": 40, "power": 80, "sin": 40, "cos": 40}
"""What a function counts for, where that is more than one operation."""
_OPERATION_CYCLES = _ACCESS_CYCLES = 0.5
_LATENCY = 3
"""Of adding to an accumulator."""
_FOLDING_CYCLES = 2
"""For each halving of a vector whose lanes are combined."""
_MOST_UNROLLED = 7
"""Taps along the innermost reduced axis."""
_MOST_TILE_CYCLES = 64
"""For one tap of a tile. A longer loop body takes long to build and gains nothing."""


@dataclass
class Schedule:
    kept: list[Axis]
    reduced: list[Axis]
    """A tile takes a whole axis that is unrolled."""
    team: int = 1
    """Work-items that share each sum."""
    cycles: float = 0
    sliced: list[Axis] | None = None
    """In a fused launch, the outer axes. A work-group takes one slice: all that lies at one index of them."""
    image: View | None = None
    """If a tile has several rows of windows, the view over which they slide."""

    @property
    def reduced_lanes(self) -> int:
        """Those of each sum that are still to be combined at its end."""
        return max((axis.lanes for axis in self.reduced), default=1)

    @property
    def config(self) -> Config:
        return (self.team, *(axis.block for axis in self.kept))

    def adopt(self, config: Config) -> None:
        self.team = config[0]
        for axis, block in zip(self.kept, config[1:], strict=True):
            axis.block = block

    def __str__(self) -> str:
        def listed(axes: list[Axis]) -> str:
            return " x ".join(f"{axis.size} by {axis.block * axis.lanes}" for axis in axes) or "1"

        text = listed(self.kept)
        if self.reduced:
            text += f", over {listed(self.reduced)}, team of {self.team}"
        return text if self.sliced is None else f"{text}, in each of {tile_count(self.sliced)} slices"


class Costs:
    """The outer views and cycles are those of the epilogue, and the inner ones those of the reduction's operand."""

    def __init__(self, step: Step) -> None:
        epilogue = step.epilogue
        inner = walk([step.core.operand]) if isinstance(step.core, Reduction) else []
        self.outer_views = step.writes + views_of(epilogue)
        self.inner_views = views_of(inner)
        self.outer, self.inner = (
            sum(_OPERATIONS.get(expr.function, 1) for expr in exprs if isinstance(expr, Call)) * _OPERATION_CYCLES
            for exprs in (epilogue, inner)
        )

    def of(self, schedule: Schedule) -> float:
        kept, reduced = schedule.kept, schedule.reduced
        along = next((axis for axis in kept + reduced if axis.lanes > 1), Axis(1, {}))
        results, taps = (math.prod(axis.block for axis in axes) for axes in (kept, reduced))
        finishing = self.outer + sum(_access(view, along) for view in self.outer_views)
        if along in reduced:
            finishing += _FOLDING_CYCLES * along.lanes.bit_length()
        loads = sum(_access(view, along) * _distinct(view, kept + reduced) for view in self.inner_views)
        # Each sum waits for its own last step, so a tile needs several to keep the processor busy.
        round_trip = (
            max(loads + results * taps * max(self.inner, _OPERATION_CYCLES), _LATENCY * taps) + 1
            if self.inner_views
            else 0
        )
        return tile_count(kept) * (1 + results * finishing + tile_count(reduced) * round_trip)


def _access(view: View, along: Axis) -> float:
    return _ACCESS_CYCLES if along.stride(view) in (0, 1) else along.lanes


def _distinct(view: View, axes: list[Axis]) -> int:
    """How many different vectors of a view one tile loads."""
    offsets = {0}
    for axis in axes:
        step = axis.lanes * estimate(axis.stride(view)) if axis.block > 1 else 0
        offsets = {start + place * step for start in offsets for place in range(axis.block)}
    return len(offsets)


def default_schedule(
    step: Step, target: Target, most_block: int, least_tiles: int, sliced: Axes | None = None
) -> Schedule:
    """Lanes and blocks, which are chosen alike for a CPU and a GPU.

    A tile has at most `most_block` vectors, and no more than leave `least_tiles`. `sliced` axes are set apart.
    """
    costs, rank = Costs(step), len(step.shape)
    extent = step.core.extent if isinstance(step.core, Reduction) else ()
    views = costs.outer_views + costs.inner_views
    kept = merged_axes(views, [axis for axis in step.writes[0].order if axis not in (sliced or ())])
    if costs.inner_views:
        reduced = merged_axes(costs.inner_views, range(rank, rank + len(extent)))
    else:
        reduced = [Axis(size, {}) for size in extent]
    schedule = Schedule(kept, reduced, sliced=None if sliced is None else merged_axes(views, sliced))
    _choose_lanes(schedule, costs, target)
    if reduced and reduced[-1].tiles <= _MOST_UNROLLED and reduced[-1].lanes == 1 and not reduced[-1].is_open:
        reduced[-1].block = reduced[-1].size
    if costs.inner_views and sliced is None:
        most = min(most_block, tile_count(kept) // least_tiles, int(_MOST_TILE_CYCLES // (1 + costs.inner)))
        _choose_block(schedule, costs, max(most, 1), target)
    schedule.cycles = costs.of(schedule)
    return schedule


def ranked(step: Step, schedule: Schedule, most_block: int, most_team: int = 1) -> list[Config]:
    """The schedule's own config, and then other teams and other blocks by turns."""
    costs, own, kept = Costs(step), schedule.config, schedule.kept
    sizes = (schedule.team * 2, schedule.team // 2, schedule.team * 4, schedule.team // 4, 1)
    teams = [(team, *own[1:]) for team in sizes if 1 <= team <= most_team]
    blocks = [
        (schedule.team, *(size if other is axis else 1 for other in kept))
        for axis in kept[::-1]
        for size in range(1, min(axis.size // axis.lanes, most_block) + 1)
    ]

    def cost(config: Config) -> float:
        schedule.adopt(config)
        return costs.of(schedule)

    turns = itertools.zip_longest(teams, sorted(blocks, key=cost), fillvalue=own)
    schedule.adopt(own)
    return list(dict.fromkeys([own, *itertools.chain(*turns)]))


def _choose_lanes(schedule: Schedule, costs: Costs, target: Target) -> None:
    axes = schedule.kept + schedule.reduced if costs.inner_views else schedule.kept

    def cost(axis: Axis) -> float:
        axis.lanes = widest(axis.room(target), target.lanes)
        found, axis.lanes = costs.of(schedule), 1
        return found

    if axes:
        best = min(reversed(axes), key=cost)
        best.lanes = widest(best.room(target), target.lanes)


def _choose_block(schedule: Schedule, costs: Costs, most: int, target: Target) -> None:
    """Neighbouring results share their loads, as in a sliding window."""

    def cost(option: tuple[Axis, int]) -> float:
        axis, block = option
        axis.block = block
        found, axis.block = costs.of(schedule), 1
        return found

    sizes = range(1, most + 1)
    options = [(axis, size) for axis in schedule.kept[::-1] for size in sizes if size * axis.lanes <= axis.room(target)]
    if options:
        best, size = min(options, key=cost)
        best.block = size
