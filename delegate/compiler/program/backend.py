"""What each family of devices adds to the pipeline."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from delegate.compiler.ir.steps import Computation, Step
from delegate.compiler.ir.views import Axes
from delegate.compiler.kernels.kernel import Kernel
from delegate.compiler.kernels.sharing import Job
from delegate.compiler.memory_planner import MemoryNeeds, MemoryPlan
from delegate.compiler.plan import Code, Launch
from delegate.compiler.target import Target


class Group(NamedTuple):
    """Steps that run one after another with no wait for the rest of the device. Most groups have only one."""

    steps: list[Step]
    sliced: Sequence[Axes] = ()
    """In a GPU's fused launch, the outer axes of each step. A work-group takes one index of them through all steps."""


Phase: TypeAlias = list[Group]
"""Groups of which none depends on another."""


class Rendered(NamedTuple):
    code: Code
    launches: list[Launch]
    profile_launches: list[Launch]


class ScheduledProgram(abc.ABC):
    """Every step has its kernel and its turn, but no buffer has an address yet."""

    needs: MemoryNeeds

    @abc.abstractmethod
    def render(self, memory: MemoryPlan) -> Rendered:
        """Write the source and the launches."""

    @abc.abstractmethod
    def jobs_by_launch(self) -> list[list[Job[Any]]]:
        """For each of the profile's launches, its jobs in an order in which they could run."""


class Backend(abc.ABC):
    def __init__(self, target: Target) -> None:
        self.target = target

    @abc.abstractmethod
    def fuse(self, lowered: Computation) -> Computation:
        """Merge steps."""

    @abc.abstractmethod
    def group(self, fused: Computation) -> list[Phase]:
        """Find the steps that can run together."""

    @abc.abstractmethod
    def schedule(self, phases: list[Phase], fused: Computation) -> ScheduledProgram:
        """Give each step a kernel, and share the kernels out among tasks or launches."""

    @abc.abstractmethod
    def kernel(self, step: Step) -> Kernel:
        """The kernel of a step that is alone in its group."""
