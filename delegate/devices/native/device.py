"""The native CPU device."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from dataclasses import replace

from delegate.compiler.plan import Plan
from delegate.compiler.target import Target
from delegate.devices.interface import Calibration, Device, DeviceInfo, Program, Storage
from delegate.devices.native.cores import usable_cores
from delegate.devices.native.libraries import Libraries, Platform, Unit, zig_path
from delegate.devices.native.pool import MOST_WORKERS, SOURCE, Pool, pool_units
from delegate.devices.native.processors import Processor, architecture, usable_processors
from delegate.devices.native.program import NativeProgram, units_of
from delegate.errors import DeviceError

_CYCLES_PER_MICROSECOND = 3000
_BYTES_PER_CYCLE = 32


class NativeDevice(Device):
    """Raises DeviceError unless it has a compiler, or a cache that was filled for this machine's processor."""

    is_cpu = True
    has_driver = False

    def __init__(self, storage: Storage, processor: Processor | None = None) -> None:
        super().__init__(storage)
        self.can_build = zig_path() is not None
        self.processor = processor or self._best_processor()
        self.name = self.identity = f"native CPU ({self.processor.name})"
        self.libraries = Libraries(self.cache, Platform(self.processor))

    def target(self, schedules: str = "auto", threads: int | None = None) -> Target:
        cores = usable_cores()
        return self.target_for(min(threads, cores) if threads and threads > 0 else cores)

    def target_for(self, workers: int) -> Target:
        processor = self.processor
        return Target(
            workers=min(workers, MOST_WORKERS + 1),
            shares_memory=True,
            is_native=True,
            lanes=processor.lanes,
            registers=processor.registers,
            cache_bytes=processor.cache_bytes,
            instructions=processor.instructions,
        )

    def alternatives(self, target: Target) -> Iterator[Target]:
        """Without a compiler, a plan for another number of threads will do: fewer if possible, and else more."""
        counts = [*range(target.workers - 1, 0, -1), *range(target.workers + 1, MOST_WORKERS + 2)]
        return (replace(target, workers=count) for count in counts if not self.can_build)

    def load(self, plan: Plan) -> Program:
        if not plan.launches:
            return NativeProgram(plan, None, None)
        library = self.libraries.load(plan.code, lambda: self.units(plan))
        return NativeProgram(plan, library, self._pool)

    def known_calibration(self, target: Target) -> Calibration:
        """Kernels, BLAS and XNNPACK run on the same cores, so their ratios hardly depend on the machine. Stating them
        also gives every machine the partitions that a shipped cache was filled with."""
        multiply_add = 1 / (2 * target.lanes * _CYCLES_PER_MICROSECOND)
        byte = 1 / (_BYTES_PER_CYCLE * _CYCLES_PER_MICROSECOND)
        return Calibration(0.5, 0.05, multiply_add, byte, 0, 0.8, multiply_add, byte)

    def units(self, plan: Plan) -> list[Unit]:
        return units_of(plan.code, usable_cores())

    @functools.cached_property
    def _pool(self) -> Pool:
        """Loading it also marks the cache as having code for this processor."""
        return Pool.of_process(self.libraries.load(SOURCE, pool_units))

    def _best_processor(self) -> Processor:
        if not (processors := usable_processors()):
            raise DeviceError(f"it needs x86-64-v2 or 64-bit Arm, and this machine is {architecture()}")
        for processor in processors:
            if self.can_build or Libraries(self.cache, Platform(processor)).has(SOURCE):
                return processor
        raise DeviceError(f"no compiler is installed, and {self.cache.folder} has no code for this processor")


def describe(index: int, storage: Storage) -> DeviceInfo:
    """Its probe is to build and load the pool."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 0
    info = DeviceInfo(index, "native CPU", "delegate", "none", "cpu", usable_cores(), memory, None)
    try:
        device = NativeDevice(storage)
        device.libraries.load(SOURCE, pool_units)
    except DeviceError as error:
        return replace(info, problem=str(error))
    return replace(info, name=device.name)
