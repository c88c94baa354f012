"""One build at a time in another thread. It never outlives the program, and never runs across a fork."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from delegate.cancelling import Cancelled, is_unwanted

_Result = TypeVar("_Result")
_turn = threading.Lock()
"""Held while a job runs, and while the process forks."""
_forks: list[None] = []
"""An entry for each fork that is waiting for its turn."""


class Job(Generic[_Result]):
    """Once it `is_over` it has a result or an error. It has neither if it was dropped, and may start again."""

    def __init__(self, work: Callable[[], _Result]) -> None:
        self.result: _Result | None = None
        self.error: Exception | None = None
        self.is_over = True
        self._work = work

    def start(self) -> None:
        """Does nothing while another job is running."""
        if _must_stop() or not _turn.acquire(blocking=False):
            return
        self.is_over = False
        try:
            # Python waits at exit for a thread that is no daemon, so it gets to remove its files and child processes.
            threading.Thread(target=self._run, name="delegate-compiler", daemon=False).start()
        except RuntimeError as error:
            self.error, self.is_over = error, True
            _turn.release()

    def _run(self) -> None:
        is_unwanted.set(_must_stop)
        try:
            self.result = self._work()
        except Cancelled:
            pass
        except Exception as error:
            self.error = error
        finally:
            self.is_over = True
            _turn.release()


def _must_stop() -> bool:
    return bool(_forks) or not threading.main_thread().is_alive()


def _before_fork() -> None:
    """A child would inherit the job's locks and half-made files, but not the thread that sees to them."""
    _forks.append(None)
    _turn.acquire()


def _after_fork() -> None:
    _turn.release()
    _forks.pop()


def _in_child() -> None:
    _turn.release()
    _forks.clear()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
