"""Letting a long build in another thread be stopped between its steps."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

is_unwanted: ContextVar[Callable[[], bool] | None] = ContextVar("is_unwanted", default=None)
"""A thread whose work can be dropped sets it."""


class Cancelled(BaseException):
    """It is no fault, so no handler of faults must take it."""


def stop_if_unwanted() -> None:
    if (test := is_unwanted.get()) and test():
        raise Cancelled
