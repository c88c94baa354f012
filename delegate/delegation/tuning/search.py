"""A timed search over schedules, and the record of its results for each device."""

from __future__ import annotations

import contextlib
import logging
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

from delegate.cache import key_of
from delegate.compiler import kernels
from delegate.compiler.ir.steps import Step
from delegate.compiler.kernels.tuned import digest
from delegate.compiler.pipeline import fused_steps
from delegate.compiler.target import Choice, Target
from delegate.delegation.progress import Finding, observer
from delegate.delegation.tuning.trials import Trial, can_be_tried
from delegate.devices.opencl import Device
from delegate.errors import DeviceError
from delegate.graph import Graph

USUAL_SECONDS = 60.0
"""For each partition, unless `budget` is in force."""
_MOST_CANDIDATES = 8
_LINE = re.compile(r"^([0-9a-f]+)((?: [0-9]{1,9})*);$", re.MULTILINE)
_DEADLINE: ContextVar[float] = ContextVar("deadline")

_logger = logging.getLogger(__name__)


def tuned_target(graph: Graph, device: Device, target: Target, folder: Path, search: bool) -> Target:
    """The target with the device's tuned schedules. `search` first times the graph's kernels that have no result."""
    record = _Record(folder / "tuning" / key_of(device.identity, target))
    if search:
        _search(graph, device, target, record)
    return replace(target, choices={name: choice for name, choice in sorted(record.results.items()) if choice})


@contextlib.contextmanager
def budget(seconds: float) -> Iterator[None]:
    """One limit for all the searches within. Once it has passed, no further kernel is begun."""
    token = _DEADLINE.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def _search(graph: Graph, device: Device, target: Target, record: _Record) -> None:
    deadline, problems = _DEADLINE.get(time.monotonic() + USUAL_SECONDS), defaultdict[str, list[Step]](list)
    for step in filter(can_be_tried, fused_steps(graph, target).steps):
        if (name := digest(step)) not in record.results:
            problems[name].append(step)
    observer().searching(len(problems))
    for name, steps in sorted(problems.items(), key=lambda problem: -_work(problem[1])):
        if time.monotonic() >= deadline:
            return
        candidates = kernels.candidates(steps[0], target)[:_MOST_CANDIDATES]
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


class _Record:
    """A line for each kernel: its digest, and its schedule unless the usual one stood.

    Lines are only appended, each in one write. So an interruption loses one at most, and processes need no lock.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._is_writable, text = path, True, ""
        with contextlib.suppress(OSError):
            text = path.read_text("ascii", "replace")
        self.results: dict[str, Choice] = {name: tuple(map(int, rest.split())) for name, rest in _LINE.findall(text)}

    def add(self, name: str, choice: Choice) -> None:
        self.results[name] = choice
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with self._path.open("a", encoding="ascii") as file:
                # Beginning with the line break keeps it apart from a line that was cut short.
                file.write(f"\n{' '.join([name, *map(str, choice)])};")
        except OSError as error:
            if self._is_writable:
                _logger.warning("Tuning results cannot be kept: %s", error)
            self._is_writable = False
