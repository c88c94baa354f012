"""Finding the tuner's config for a step."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TypeVar

from delegate.compiler.ir.expressions import Call
from delegate.compiler.ir.steps import Reduction, Step
from delegate.compiler.target import Config, Target

_Config = TypeVar("_Config", bound=Config)


def digest(step: Step) -> str:
    """Of all that bears on speed. Layers that differ only in their numbers or their addresses share it."""
    layouts = [(view.dtype.str, view.shape, view.strides, view.is_constant) for view in step.reads + step.writes]
    functions = [expr.function for expr in step.exprs if isinstance(expr, Call)]
    core = step.core.combine if isinstance(step.core, Reduction) else step.core and step.core.dtype.str
    problem = repr((step.shape, core, layouts, functions))
    return hashlib.sha256(problem.encode()).hexdigest()[:20]


def tuned_config(step: Step, target: Target) -> Config | None:
    return target.tuned.get(digest(step)) if target.tuned and step.core and not step.scope else None


def picked(candidates: Sequence[_Config], tuned: Config | None) -> _Config:
    """A config that is no candidate, such as one from another version or a damaged record, gives way to the first."""
    return next((config for config in candidates if config == tuned), candidates[0])
