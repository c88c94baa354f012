"""The kernel families. Each turns a step into a routine, under a schedule that suits its shapes and the device."""

from __future__ import annotations

from delegate.opencl.assembly import Job
from delegate.opencl.kernels import group_tiles, pointwise, register_tiles, rows
from delegate.opencl.kernels.pointwise_schedules import choose
from delegate.opencl.kernels.widening import widened
from delegate.opencl.steps import Contraction, Step
from delegate.opencl.target import Target


def generate(step: Step, target: Target) -> Job:
    if isinstance(step.core, Contraction):
        tiling = group_tiles.generate if target.family == "gpu" else register_tiles.generate
        return Job(step, tiling(step, step.core, target))
    if target.family == "cpu" and (routine := rows.generate(step, target)):
        return Job(step, routine)
    options = [(each, choose(each, target)) for each in (step, widened(step, target.lanes)) if each]
    step, schedule = min(options, key=lambda option: option[1].cycles)
    return Job(step, pointwise.generate(step, schedule, target))
