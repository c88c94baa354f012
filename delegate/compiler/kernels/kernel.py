"""What every kernel tells the later stages."""

from __future__ import annotations

import abc
import functools
from typing import NamedTuple

from delegate.compiler.codegen.writer import InPlace
from delegate.compiler.ir.expressions import views_of
from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import View
from delegate.compiler.target import Config, Target

HELPER = "$helper"
"""Stands for the name of a function's helper, until the function has a name itself."""


class Function(NamedTuple):
    text: str
    """The parameters and the body. There is a pointer for each view, and then whatever the family adds."""
    helper: str = ""
    """The definition of a function that it calls."""
    local_bytes: int = 0


class Kernel(abc.ABC):
    """A step with its schedule. It also serves every other step that differs only in its buffers and scalars."""

    kind: str
    """The stem of its function's name."""
    schedule: object
    """Its `str` tells readers of the source how the work is cut."""
    parts: int
    """How many independent parts the work has: a CPU function takes a range of them, and a work-group takes one."""
    has_overlaps: bool
    """Whether some results are computed twice, as by a last tile that moves back."""

    def __init__(self, step: Step, target: Target) -> None:
        self.step, self.target = step, target

    @functools.cached_property
    def views(self) -> list[View]:
        """The function's pointers for its own step."""
        return self.step.pointers

    def views_for(self, step: Step) -> list[View]:
        """The function's pointers for a step that it serves."""
        return step.pointers

    def candidates(self) -> list[Config]:
        """The configs that the tuner may try, the most promising first. That one is the default."""
        return []

    @abc.abstractmethod
    def render(self, in_place: InPlace | None) -> Function:
        """The function in OpenCL C."""

    @functools.cached_property
    def in_place_options(self) -> list[InPlace]:
        """Each operand and result that have one layout, if only the index that writes an element reads it."""
        step = self.step
        if self.has_overlaps:  # The second computation would read the results of the first.
            return []
        direct = [view for view in views_of(step.epilogue) if not view.is_constant and view not in step.tables]
        pairs = ((x, y) for x in direct for y in step.writes if x.layout == y.layout and y.size == y.buffer.size)
        alone = ((x, y) for x, y in pairs if sum(view.buffer is x.buffer for view in step.reads) == 1)
        return [InPlace(self.views.index(x), self.views.index(y)) for x, y in alone]
