"""Schedules as data: a name for each problem, under which a target may carry the schedule for it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TypeVar

from delegate.compiler.ir.steps import Call, Contraction, Step
from delegate.compiler.target import Choice, Target

_Schedule = TypeVar("_Schedule", bound=Choice)


def digest(step: Step) -> str:
    """Of all that bears on speed. Layers that differ only in their numbers or their addresses share it."""
    views = [*step.reads(), *(store.view for store in step.stores)]
    layouts = [(view.dtype.str, view.shape, view.strides, view.is_constant) for view in views]
    functions = [expr.function for expr in step.exprs() if isinstance(expr, Call)]
    core = step.core.dtype.str if isinstance(step.core, Contraction) else step.core and step.core.combine
    problem = repr((step.shape, core, layouts, functions))
    return hashlib.sha256(problem.encode()).hexdigest()[:20]


def chosen(step: Step, target: Target) -> Choice | None:
    return target.choices.get(digest(step)) if target.choices and step.core else None


def picked(ranking: Sequence[_Schedule], choice: Choice | None) -> _Schedule:
    """A choice that is no candidate, such as one from another version or a damaged record, gives way to the first."""
    return next((schedule for schedule in ranking if schedule == choice), ranking[0])
