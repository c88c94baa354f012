"""A partition that runs at once, on an open plan or on NumPy, and moves to its exact plan if its size recurs."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from delegate.compiler.plan import KernelTime
from delegate.delegation.background import Job
from delegate.delegation.executable import Executable
from delegate.delegation.report_builder import Outcome, PartitionRecord
from delegate.devices.interface import Run
from delegate.errors import DeviceLostError
from delegate.graph import Array, Shape
from delegate.state import State

_logger = logging.getLogger(__name__)


class Interim(Protocol):
    def bind(self, inputs: Sequence[Array | State], outputs: Sequence[Array]) -> Run: ...

    def profile(self, inputs: Sequence[Array | State], outputs: Sequence[Array]) -> list[KernelTime]: ...


class Provisional:
    """`is_earned` is told the seconds of each run, and says when `compile_exact` should be called in the background."""

    def __init__(
        self,
        interim: Interim,
        output_shapes: list[Shape],
        outcome: Outcome,
        nbytes: int,
        record: PartitionRecord,
        compile_exact: Callable[[], Executable],
        is_earned: Callable[[float], bool],
    ) -> None:
        self.output_shapes, self.outcome, self.nbytes = output_shapes, outcome, nbytes
        self.current = interim
        self._record, self._compile_exact, self._is_earned = record, compile_exact, is_earned
        self._job: Job[Executable] | None = Job(compile_exact)
        self._lost: list[object] = []
        """What a forked child has inherited from a driver, and must not release."""

    def bind(self, inputs: Sequence[Array | State], outputs: Sequence[Array]) -> Run:
        bound: Interim | None = None
        call: Run

        def run() -> None:
            nonlocal bound, call
            start = time.perf_counter()
            try:
                if bound is not self.current:
                    call, bound = self.current.bind(inputs, outputs), self.current
                call()
            except DeviceLostError:
                self._lost += [self.current, bound and call]
                self._adopt(self._compile_exact())
                call, bound = self.current.bind(inputs, outputs), self.current
                call()
            if self._job:
                self._follow(self._job, time.perf_counter() - start)

        return run

    def profile(self, inputs: Sequence[Array | State], outputs: Sequence[Array]) -> list[KernelTime]:
        return self.current.profile(inputs, outputs)

    def _follow(self, job: Job[Executable], seconds: float) -> None:
        if not job.is_over:
            return
        if job.result:
            self._adopt(job.result)
        elif job.error:
            _logger.info("A size keeps its present plan, since its own could not be built: %s", job.error)
            self._job = None
        elif self._is_earned(seconds):
            job.start()

    def _adopt(self, exact: Executable) -> None:
        self.current, self.outcome, self._job = exact, exact.outcome, None
        self._record.note(self.outcome)
