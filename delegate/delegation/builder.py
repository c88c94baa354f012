"""From a partition's graph to a program on the best device that can take it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import replace

from delegate.compiler.target import Target
from delegate.delegation.caching.plan_cache import PlanCache, optimized
from delegate.delegation.options import Options
from delegate.delegation.progress import observer
from delegate.delegation.report_builder import ReportBuilder
from delegate.delegation.tuning.record import TuningRecord
from delegate.devices.discovery import cpu_devices, warn_of_fork
from delegate.devices.interface import Device, Program, storage_in
from delegate.errors import DeviceError, DeviceLostError, KernelRefusedError
from delegate.graph import Graph

_logger = logging.getLogger(__name__)


class ProgramBuilder:
    """Serves one interpreter. A partition that its device cannot take goes to a CPU device, if there is another."""

    def __init__(self, options: Options, device: Device, threads: int | None, report: ReportBuilder) -> None:
        self.options, self.device, self.threads, self._report = options, device, threads, report

    def target(self, device: Device) -> Target:
        return replace(device.target(self.options.schedules, self.threads), precision=self.options.precision)

    def build(self, graph: Graph, states: int = 0) -> Program:
        """For a graph with inferred shapes. If no device can take it, raises the first one's DeviceError."""
        plans, errors = PlanCache(graph, states, storage_in(self.options.cache_folder)), list[DeviceError]()
        with observer().compiling():
            for device in self._devices():
                try:
                    program = self._build_on(device, plans)
                except DeviceError as error:
                    if self.options.strict and not isinstance(error, DeviceLostError):
                        raise
                    errors.append(error)
                    continue
                if errors:
                    self._moved(device, errors[0])
                return program
        raise errors[0]

    def leave_lost_device(self) -> None:
        """In a forked child, settle on a device that works there."""
        try:
            self.target(self.device)
        except DeviceLostError as error:
            if (device := next(cpu_devices(self.options.cache_folder), None)) is None:
                raise
            self._moved(device, error)

    def _devices(self) -> Iterator[Device]:
        yield (first := self.device)
        yield from (device for device in cpu_devices(self.options.cache_folder) if device is not first)

    def _moved(self, device: Device, error: DeviceError) -> None:
        if isinstance(error, DeviceLostError):
            warn_of_fork(device.name)
            self.device, self._report.device = device, device.name
        else:
            self._report.warn_once(f"A partition moves from {self.device.name} to {device.name}: {error}")

    def _build_on(self, device: Device, plans: PlanCache) -> Program:
        target = self._tuned(device, plans)
        refusal: DeviceError = DeviceError(f"no compiler is installed, and {device.cache.folder} has no code for it")
        for candidate in (target, *device.alternatives(target)):
            if plan := plans.find(candidate) or (plans.compile(candidate) if device.can_build else None):
                try:
                    return device.load(plan)
                except KernelRefusedError as error:
                    _logger.info("A plan for groups of up to %d work-items is refused: %s", candidate.group_size, error)
                    refusal = error
        raise refusal

    def _tuned(self, device: Device, plans: PlanCache) -> Target:
        """The target with the configs on record. Under `tune`, the graph's kernels that have none are timed first."""
        target = self.target(device)
        record = TuningRecord(device, target)
        if self.options.tune and device.can_build:
            from delegate.delegation.tuning.search import search

            search(optimized(plans.graph), plans.states, device, target, record)
        return replace(target, tuned={name: config for name, config in sorted(record.configs.items()) if config})
