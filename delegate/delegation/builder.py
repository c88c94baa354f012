"""From a partition's graph to a program on the best device that can take it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from delegate.compiler.target import Target
from delegate.delegation.caching.open_plan_cache import OpenPlanCache
from delegate.delegation.caching.origins import Deferred
from delegate.delegation.caching.plan_cache import PlanCache
from delegate.delegation.loading import Loader
from delegate.delegation.options import Options
from delegate.delegation.progress import observer
from delegate.delegation.racing import RaceRecord, microseconds
from delegate.delegation.report_builder import Race, ReportBuilder
from delegate.devices import drivers
from delegate.devices.discovery import best_gpu, cpu_devices, warn_of_fork
from delegate.devices.interface import Device, Program, storage_in
from delegate.errors import DeviceError, DeviceLostError, WrongAnswerError
from delegate.graph import Graph


class Built(NamedTuple):
    program: Program
    device: Device
    race: Race | None = None


class ProgramBuilder:
    """Serves one interpreter. A partition that its device cannot take goes to a CPU device, if there is another."""

    def __init__(self, options: Options, device: Device, threads: int | None, report: ReportBuilder) -> None:
        self.options, self.device, self.threads, self._report = options, device, threads, report
        self.has_rival = options.device == options.schedules == "auto" and device.is_cpu and drivers.may_have_gpu()
        """Whether a GPU may take those partitions from the device on which it proves quicker."""

    def target(self, device: Device) -> Target:
        return replace(device.target(self.options.schedules, self.threads), precision=self.options.precision)

    def build(self, graph: Graph, states: int = 0, deferred: Deferred | None = None) -> Built:
        """For a graph with inferred shapes. If no device can take it, raises the first one's DeviceError."""
        plans = PlanCache(graph, states, storage_in(self.options.cache_folder), deferred)
        with observer().compiling():
            return self._on_quicker(plans) if self.has_rival else self._on_first(plans)

    def build_open(self, plans: OpenPlanCache) -> Built:
        """A GPU that must win its partitions gets its chance only at a size that earns an exact plan."""
        with observer().compiling():
            return self._on_first(plans)

    def rival_gpu(self) -> Device | None:
        """This loads the drivers."""
        try:
            return best_gpu(self.options.cache_folder)
        except DeviceLostError:
            warn_of_fork(self.device.name)
            return None

    def leave_lost_device(self) -> None:
        """In a forked child, settle on a device that works there."""
        try:
            self.target(self.device)
        except DeviceLostError as error:
            if (device := next(cpu_devices(self.options.cache_folder), None)) is None:
                raise
            self._moved(self.device, device, error)

    def _on_first(self, plans: PlanCache) -> Built:
        errors: list[DeviceError] = []
        for device in self._devices():
            try:
                built = self._on(device, plans)
            except DeviceError as error:
                if self.options.strict and not isinstance(error, DeviceLostError):
                    raise
                errors.append(error)
                continue
            if errors:
                self._moved(self.device, device, errors[0])
            return built
        raise errors[0]

    def _on_quicker(self, plans: PlanCache) -> Built:
        record = RaceRecord(self.device.cache, plans.key_for(self.target(self.device)))
        race = None if self.options.tune else record.find()
        if race and not race.gpu_wins:
            return self._on_first(plans)._replace(race=race)
        if (gpu := self.rival_gpu()) is None:
            return self._on_first(plans)
        try:
            on_gpu = self._on(gpu, plans)
            if race and race.gpu == gpu.name:
                return on_gpu._replace(race=race)
            gpu_us = microseconds(on_gpu.program, plans.graph, plans.states)
        except DeviceError as error:
            if self.options.strict:
                raise
            return self._after_refusal(gpu, error, plans, record)
        try:
            on_cpu = self._on(self.device, plans)
            cpu_us = microseconds(on_cpu.program, plans.graph, plans.states)
        except DeviceError:  # As with a shipped cache that lacks this shape, and no compiler.
            return on_gpu
        race = record.keep(Race(gpu.name, gpu_us, self.device.name, cpu_us))
        return (on_gpu if race.gpu_wins else on_cpu)._replace(race=race)

    def _after_refusal(self, gpu: Device, error: DeviceError, plans: PlanCache, record: RaceRecord) -> Built:
        on_cpu = self._on_first(plans)
        self._moved(gpu, on_cpu.device, error)
        # Any other refusal, such as for lack of memory, may not last.
        if isinstance(error, WrongAnswerError):
            return on_cpu._replace(race=record.keep(Race(gpu.name, None, on_cpu.device.name, None)))
        return on_cpu

    def _on(self, device: Device, plans: PlanCache) -> Built:
        return Built(Loader(device, plans, self.options, self._report).load(self.target(device)), device)

    def _devices(self) -> Iterator[Device]:
        yield (first := self.device)
        yield from (device for device in cpu_devices(self.options.cache_folder) if device is not first)

    def _moved(self, left: Device, device: Device, error: DeviceError) -> None:
        if isinstance(error, DeviceLostError):
            warn_of_fork(device.name)
            self.device, self._report.device = device, device.name
        else:
            self._report.warn_once(f"A partition moves from {left.name} to {device.name}: {error}")
