"""What a check must know about each launch, beyond what the plan says."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import Buffer
from delegate.compiler.kernels.sharing import Job
from delegate.compiler.memory_planner import MemoryPlan
from delegate.compiler.plan import Place


class Checkpoint(NamedTuple):
    """One of a plan's `profile_launches`."""

    steps: list[Step]
    """In an order in which they could run."""
    places: dict[Buffer, Place]
    """Of their buffers, apart from constants and those that exist only in a worker's scratch memory."""
    code: Hashable
    """Equal for launches that run the same functions."""

    @classmethod
    def of(cls, jobs: Sequence[Job[Any]], memory: MemoryPlan) -> Checkpoint:
        buffers = (view.buffer for job in jobs for view in job.step.views if not view.is_constant)
        places = {buffer: memory.place(buffer) for buffer in buffers if memory.has_place(buffer)}
        return cls([job.step for job in jobs], places, tuple((job.kernel, job.in_place) for job in jobs))

    def lasting(self) -> set[Buffer]:
        """The results that can be read once the launch is over, since no later step has taken their place."""
        written = (view.buffer for step in self.steps for view in step.writes if view.buffer in self.places)
        return set({self.places[buffer]: buffer for buffer in written}.values())
