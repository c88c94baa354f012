"""The kernel families. Each turns a step into a routine, under a schedule that suits its shapes and the device."""

from __future__ import annotations

from delegate.compiler.codegen.writer import Job
from delegate.compiler.ir.steps import Contraction, Step
from delegate.compiler.kernels import map_reduce as pointwise
from delegate.compiler.kernels import map_reduce_schedules as pointwise_schedules
from delegate.compiler.kernels.cpu import gemm as register_tiles
from delegate.compiler.kernels.cpu import rows
from delegate.compiler.kernels.gpu import gemm as group_tiles
from delegate.compiler.kernels.tuned import chosen, picked
from delegate.compiler.kernels.widening import widened
from delegate.compiler.target import Choice, Target


def generate(step: Step, target: Target) -> Job:
    choice = chosen(step, target)
    if isinstance(step.core, Contraction):
        tiling = group_tiles.generate if target.family == "gpu" else register_tiles.generate
        return Job(step, tiling(step, step.core, target, choice))
    if target.family == "cpu" and (routine := rows.generate(step, target)):
        return Job(step, routine)
    step, schedule = _pointwise(step, target)
    if choice:
        schedule.adopt(picked(pointwise_schedules.ranked(step, schedule, target), choice))
    return Job(step, pointwise.generate(step, schedule, target))


def candidates(step: Step, target: Target) -> list[Choice]:
    """The schedules that a target may carry for a step, the most promising first. That one is the default."""
    if isinstance(step.core, Contraction):
        ranking = group_tiles.candidates if target.family == "gpu" else register_tiles.candidates
        return ranking(step, step.core, target)
    return pointwise_schedules.ranked(*_pointwise(step, target), target) if step.core else []


def _pointwise(step: Step, target: Target) -> tuple[Step, pointwise_schedules.Schedule]:
    forms = [each for each in (step, widened(step, target.lanes)) if each]
    return min(((each, pointwise_schedules.choose(each, target)) for each in forms), key=lambda form: form[1].cycles)
