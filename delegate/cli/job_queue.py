"""Going through a command's jobs, with a progress bar, and past those whose files are bad."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from delegate.cli.terminal import FAILURES, complain, describe_error, show_json
from delegate.delegation.progress import Observer, observing
from delegate.errors import DeviceError, ModelError, UnsupportedError
from delegate.tools.errors import SettingError
from delegate.tools.inputs.jobs import Job
from delegate.tools.wording import counted

_NOT_THE_FILE = (SettingError, ModelError, UnsupportedError, DeviceError, BrokenPipeError)
"""Errors that every other file would meet too."""


class JobQueue(Observer):
    """The bar shows only on a terminal and for many jobs, where it stands in for the compiler's spinner."""

    def __init__(self, jobs: Sequence[Job], json: bool) -> None:
        self.jobs, self.failures, self._json = jobs, 0, json
        console = Console(stderr=True)
        self._bar = Progress(
            TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(),
            console=console, transient=True, redirect_stdout=False, disable=len(jobs) < 2 or not console.is_interactive,
        )  # fmt: skip
        self._task = self._bar.add_task("Running", total=len(jobs))

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        if self._bar.disable:
            yield
        else:
            with observing(self), self._bar:
                yield

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        self._bar.update(self._task, description="Compiling kernels")
        yield
        self._bar.update(self._task, description="Running")

    @contextlib.contextmanager
    def printing(self, stderr: bool = False) -> Iterator[None]:
        """Takes the bar off the terminal while lines are printed there."""
        is_in_the_way = not self._bar.disable and (stderr or sys.stdout.isatty())
        if is_in_the_way:
            self._bar.stop()
        yield
        if is_in_the_way:
            self._bar.start()

    @contextlib.contextmanager
    def attempting(self, job: Job) -> Iterator[None]:
        """Reports the failure of one job among many, and carries on."""
        try:
            yield
        except FAILURES as error:
            if not job.is_one_of_many or isinstance(error, _NOT_THE_FILE):
                raise
            self.failures += 1
            message = describe_error(error)
            with self.printing(stderr=True):
                complain("error", message if str(job.path) in message else f"{job.path}: {message}")
                if self._json:
                    show_json({"file": str(job.path), "error": message})
        self._bar.advance(self._task)

    def require_success(self) -> None:
        if self.failures:
            raise RuntimeError(f"{self.failures} of {counted(len(self.jobs), 'file')} failed")
