"""What both kinds of program share: routines as named functions, and the memory that they work on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from delegate.opencl.codegen.routine import Routine
from delegate.opencl.memory import Memory
from delegate.opencl.plan import Place
from delegate.opencl.steps import Step


class Job(NamedTuple):
    step: Step
    routine: Routine

    @property
    def ops(self) -> list[str]:
        return [node.op.name for node in self.step.nodes]

    def places(self, memory: Memory) -> list[Place]:
        return [memory.place(view.buffer, view.offset) for view in self.routine.views]


class Functions:
    """One function for each distinct routine."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self.routines: list[Routine] = []

    def number(self, routine: Routine) -> int:
        if routine.text not in self._numbers:
            self._numbers[routine.text] = len(self.routines)
            self.routines.append(routine)
        return self._numbers[routine.text]

    def name(self, routine: Routine) -> str:
        return f"{routine.family}{self.number(routine)}"

    def definitions(self, qualifier: str) -> Iterator[str]:
        for routine in self.routines:
            yield f"// {routine.schedule}\n{qualifier} void {self.name(routine)}{routine.text}\n"
