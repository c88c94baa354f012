"""What both kinds of program share: routines as named functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from delegate.compiler.codegen.writer import Job, Routine
from delegate.compiler.plan import Launch


class Assembled(NamedTuple):
    source: str
    sequence: list[Launch]
    stages: list[Launch]


def op_names(jobs: Iterable[Job]) -> tuple[str, ...]:
    """Those of the nodes whose main work the jobs do or, if there are none, of the nodes that they help."""
    steps = [job.step for job in jobs]
    nodes = [node for step in steps for node in step.leads] or [node for step in steps for node in step.nodes]
    return tuple(node.op.name for node in dict.fromkeys(nodes))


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
        yield from dict.fromkeys(routine.helper for routine in self.routines if routine.helper)
        for routine in self.routines:
            yield f"// {routine.schedule}\n{qualifier} void {self.name(routine)}{routine.text}\n"
