"""An open device."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable

import numpy as np
import pyopencl as cl

from delegate.cache import Cache
from delegate.compiler.plan import Plan, aligned_zeros
from delegate.compiler.target import Target
from delegate.devices.opencl.binaries import built, identity
from delegate.devices.opencl.driver import all_devices, translating
from delegate.devices.opencl.probes import working_instructions
from delegate.devices.opencl.program import Program, Queues
from delegate.errors import DeviceError, KernelRefusedError

_PROBE = "__kernel void probe(__global ulong *words) { words[0] = (ulong)words; words[1] = 6 * words[1]; }"

_logger = logging.getLogger(__name__)


class Device:
    """Raises DeviceError unless the device can build and run a kernel. Some drivers list devices that cannot."""

    def __init__(self, index: int, cache: Cache) -> None:
        self.index, self._device, self.cache = index, all_devices()[index], cache
        self.identity = identity(self._device)
        self.name: str = self._device.name.strip()
        self.is_cpu = self._device.type & (cl.device_type.CPU | cl.device_type.GPU) == cl.device_type.CPU
        self.has_host_memory = bool(self._device.host_unified_memory)
        self.build: Callable[[str], cl.Program] = functools.lru_cache(maxsize=32)(self._build)
        with translating("open the device"):
            self.context = cl.Context([self._device])
            self.queues = Queues(self.context)
            self._shares_memory = self._probe()

    def target(self, schedules: str = "auto", threads: int | None = None) -> Target:
        device, units = self._device, self._device.max_compute_units
        if schedules == "gpu" or (schedules == "auto" and not self.is_cpu):
            # A device whose local memory is ordinary memory is a mobile one, with few registers.
            is_mobile = not self.is_cpu and device.local_mem_type != cl.device_local_mem_type.LOCAL
            return Target(
                family="gpu",
                workers=units,
                lanes=4,
                registers=8 if is_mobile else 16,
                stages=not is_mobile,
                group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
                local_bytes=device.local_mem_size,
                instructions=working_instructions(self.index, "gpu", 4, self.cache),
            )
        lanes = min(max(device.native_vector_width_float, 4), 16)
        return Target(
            workers=min(threads, units) if threads and threads > 0 else units,
            shares_memory=self._shares_memory,
            lanes=lanes,
            # AVX-512 and NEON have 32 vector registers, and AVX2 has 16.
            registers=16 if lanes == 8 else 32,
            cache_bytes=_private_cache(device),
            instructions=working_instructions(self.index, "cpu", lanes, self.cache) if self.is_cpu else (),
        )

    def load(self, plan: Plan) -> Program:
        if (largest := max(plan.arena_bytes, plan.constants.nbytes)) > self._device.max_mem_alloc_size:
            raise DeviceError(f"it needs a buffer of {largest} bytes, more than {self.name} allows")
        with translating("load the kernels"):
            try:
                kernels = self.build(plan.source) if plan.sequence else None
            except cl.Error as error:
                raise KernelRefusedError(f"OpenCL could not build the kernels: {error}") from error
            return Program(plan, kernels, self.queues, self._shares_memory, self.has_host_memory)

    def load_fitting(self, target: Target, plan_for: Callable[[Target], Plan]) -> tuple[Program, Plan]:
        """Only a built kernel tells how large a group it can have, so a refused plan is made again, smaller."""
        while True:
            plan = plan_for(target)
            try:
                return self.load(plan), plan
            except KernelRefusedError as error:
                if (smaller := target.smaller()) is None:
                    raise
                _logger.info("Trying groups of at most %d work-items: %s", smaller.group_size, error)
                target = smaller

    def _build(self, source: str) -> cl.Program:
        # Quantizing divides by a scale, and is exact only if that division is.
        rounds = self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        return built(
            self.context, source, ["-w"] + ["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(rounds), self.cache
        )

    def _probe(self) -> bool:
        """Whether kernels run in our address space, where they can use the caller's arrays in place."""
        words, queue = aligned_zeros(16).view(np.uint64), self.queues.queue
        words[1] = 7
        buffer = cl.Buffer(self.context, cl.mem_flags.USE_HOST_PTR, hostbuf=words)
        kernel, result = cl.Kernel(self.build(_PROBE), "probe"), np.empty_like(words)
        kernel.set_arg(0, buffer)
        cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
        cl.enqueue_copy(queue, result, buffer)
        if result[1] != 42:
            raise DeviceError("a small kernel gave a wrong answer")
        return bool(self.is_cpu and result[0] == words.ctypes.data)


def _private_cache(device: cl.Device) -> int:
    """Intel's runtime gives a core's second-level cache as the global one, and PoCL gives it as local memory."""
    sizes = (device.global_mem_cache_size, device.local_mem_size)
    return next((size for size in sizes if 2**17 <= size <= 2**21), Target.cache_bytes)
