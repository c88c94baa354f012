"""The kernel families. Each turns a step into a routine, under a schedule that suits the step's shapes and the device."""

from __future__ import annotations

from delegate.opencl.codegen.routine import Routine
from delegate.opencl.kernels import fill, group_tiles, pointwise, register_tiles
from delegate.opencl.steps import Contraction, Step
from delegate.opencl.target import Target


def generate(step: Step, target: Target) -> Routine:
    if isinstance(step.core, Contraction):
        return (register_tiles if target.family == "cpu" else group_tiles).generate(step, step.core, target)
    if target.family == "cpu" and (filling := fill.generate(step, target)):
        return filling
    return pointwise.generate(step, target)
