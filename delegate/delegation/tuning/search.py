"""A timed search over schedules."""

from __future__ import annotations

import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar

from delegate.compiler.ir.steps import Step
from delegate.compiler.kernels.tuned import digest
from delegate.compiler.pipeline import backend_for, lower_and_fuse
from delegate.compiler.target import Target
from delegate.delegation.progress import Finding, observer
from delegate.delegation.tuning.record import TuningRecord
from delegate.delegation.tuning.trials import Trial, can_be_tried
from delegate.devices.interface import Device
from delegate.errors import DeviceError
from delegate.graph import Graph

USUAL_SECONDS = 60.0
"""For each partition, unless `budget` is in force."""
_MOST_CANDIDATES = 8
_DEADLINE: ContextVar[float] = ContextVar("deadline")

_logger = logging.getLogger(__name__)


@contextlib.contextmanager
def budget(seconds: float) -> Iterator[None]:
    """One limit for all the searches within. Once it has passed, no further kernel is begun."""
    token = _DEADLINE.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def search(graph: Graph, states: int, device: Device, target: Target, record: TuningRecord) -> None:
    """Time the graph's kernels that have no result on record, and add theirs."""
    deadline, problems = _DEADLINE.get(time.monotonic() + USUAL_SECONDS), defaultdict[str, list[Step]](list)
    for step in filter(can_be_tried, lower_and_fuse(graph, target, states).steps):
        if (name := digest(step)) not in record.configs:
            problems[name].append(step)
    observer().searching(len(problems))
    for name, steps in sorted(problems.items(), key=lambda problem: -_work(problem[1])):
        if time.monotonic() >= deadline:
            return
        candidates = backend_for(target).kernel(steps[0]).candidates()[:_MOST_CANDIDATES]
        try:
            best, usual_seconds, seconds = Trial(steps[0], device, target).fastest(candidates)
        except DeviceError as error:
            _logger.warning("A kernel is not tuned, since its usual schedule failed: %s", error)
            continue
        record.add(name, () if best == candidates[0] else best)
        ops = tuple(node.op.name for node in steps[0].nodes)
        observer().found(Finding(ops, len(steps), len(candidates), usual_seconds, seconds))


def _work(steps: list[Step]) -> int:
    return sum(math.prod(step.shape) * step.depth for step in steps)
