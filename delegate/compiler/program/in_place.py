"""Letting a result take the place of an operand that nothing reads afterwards. That makes the arena smaller."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from delegate.compiler.codegen.writer import Job
from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import Buffer


class Overwriting:
    """A phase is some runs of jobs. Its runs go side by side, and the jobs of each in turn.

    `kept` holds the inputs and the outputs, which have places of their own.
    """

    def __init__(self, phases: Iterable[Iterable[Sequence[Job]]], kept: Collection[Buffer]) -> None:
        self.replaced: dict[Buffer, Buffer] = {}
        """For a result, the operand whose place it takes."""
        self._kept = set(kept)
        self._last_users: dict[Buffer, list[Step]] = {}
        for phase in phases:
            users: dict[Buffer, list[Step]] = {}
            for run in phase:
                for buffer, step in {view.buffer: job.step for job in run for view in job.routine.views}.items():
                    users.setdefault(buffer, []).append(step)
            self._last_users |= users

    def applied(self, job: Job) -> Job:
        for read, stored, text in job.routine.overwrites:
            if self._last_users[read] == [job.step] and self._kept.isdisjoint((read, stored)):
                self.replaced[stored] = read
                return Job(job.step, replace(job.routine, text=text))
        return job
