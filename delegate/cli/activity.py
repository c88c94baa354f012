"""A spinner while kernels compile, and a bar while they are tuned. Both show only on a terminal, and then vanish."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

from delegate.delegation.progress import Finding, Observer


class Activity(Observer):
    def __init__(self) -> None:
        self.kernels = 0
        self.findings: list[Finding] = []
        console = Console(stderr=True)
        self._progress = Progress(
            SpinnerColumn("line"), TextColumn("{task.description}"), console=console, transient=True,
            disable=not console.is_interactive,
        )  # fmt: skip
        self._columns, self._task = self._progress.columns, self._progress.add_task("", total=None)

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Shows the spinner. Its drawing thread stops when compiling does, so that it cannot disturb a timed run."""
        self._progress.columns = self._columns
        self._progress.update(self._task, description="Compiling kernels")
        with contextlib.nullcontext() if self._progress.disable else self._progress:
            yield

    def searching(self, kernels: int) -> None:
        self.kernels += kernels
        if kernels:
            self._progress.columns = (*self._columns, BarColumn(), MofNCompleteColumn())
            self._progress.update(self._task, description="Tuning kernels", total=self.kernels)

    def found(self, finding: Finding) -> None:
        self.findings.append(finding)
        self._progress.advance(self._task)
