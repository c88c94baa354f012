"""How a front end hears of long work. The library itself prints nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple


class Finding(NamedTuple):
    """The outcome of the search for one kernel."""

    ops: tuple[str, ...]
    uses: int
    """How many steps of the partition run it."""
    candidates: int
    usual_seconds: float
    seconds: float
    """With the schedule that was kept."""


class Observer:
    """Ignores everything. A front end overrides what it shows."""

    def compiling(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def searching(self, kernels: int) -> None:
        """A partition has this many kernels with no result on record."""

    def found(self, finding: Finding) -> None:
        pass


_OBSERVER: ContextVar[Observer | None] = ContextVar("observer", default=None)


def observer() -> Observer:
    return _OBSERVER.get() or Observer()


@contextlib.contextmanager
def observing(new: Observer) -> Iterator[None]:
    token = _OBSERVER.set(new)
    try:
        yield
    finally:
        _OBSERVER.reset(token)
