"""Letting a result take the place of an operand that nothing reads afterwards. That makes the arena smaller."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from delegate.compiler.ir.views import Buffer
from delegate.compiler.kernels.sharing import Job


class InPlaceReuse:
    """A phase is some groups of jobs. Its groups run side by side, and the jobs of each in turn."""

    def __init__(self, phases: Iterable[Iterable[Sequence[Job[Any]]]], external: Collection[Buffer]) -> None:
        self.replaced: dict[Buffer, Buffer] = {}
        """For a result, the operand whose place it takes."""
        self._external = set(external)
        self._last_users: dict[Buffer, list[Job[Any]]] = {}
        for phase in phases:
            users: dict[Buffer, list[Job[Any]]] = {}
            for group in phase:
                for buffer, last in {view.buffer: job for job in group for view in job.views}.items():
                    users.setdefault(buffer, []).append(last)
            self._last_users |= users

    def apply(self, job: Job[Any], busy: Collection[Buffer] = ()) -> None:
        """Set `job.in_place` if it has a dead operand. Others may still be reading those that are `busy`."""
        for option in () if job.narrow else job.kernel.in_place_options:
            read, written = buffers = job.views[option.read].buffer, job.views[option.written].buffer
            is_free = self._external.isdisjoint(buffers) and not written.is_mutable and read not in busy
            if is_free and self._last_users[read] == [job]:
                self.replaced[written], job.in_place = read, option
                return
