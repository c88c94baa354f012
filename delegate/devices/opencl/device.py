"""An open OpenCL device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np
import pyopencl as cl

from delegate.alignment import zeroed_pages
from delegate.compiler.plan import Plan
from delegate.compiler.target import Target
from delegate.devices.drivers import signals_kept
from delegate.devices.interface import Device, Storage
from delegate.devices.opencl.binaries import built, identity
from delegate.devices.opencl.bindings import new_kernel
from delegate.devices.opencl.driver import all_devices, refuse_fork, refusing, translating
from delegate.devices.opencl.memory import DeviceMemory
from delegate.devices.opencl.probes import working_instructions
from delegate.devices.opencl.program import OpenCLProgram
from delegate.errors import DeviceError

_PROBE = "__kernel void probe(__global ulong *words) { words[0] = (ulong)words; words[1] = 6 * words[1]; }"


class OpenCLDevice(Device):
    """Raises DeviceError unless the device can build and run a kernel. Some drivers list devices that cannot."""

    def __init__(self, index: int, storage: Storage) -> None:
        super().__init__(storage)
        self.index, self._device = index, all_devices()[index]
        self.identity = identity(self._device)
        self.name = self._device.name.strip()
        self.is_cpu = self._device.type & (cl.device_type.CPU | cl.device_type.GPU) == cl.device_type.CPU
        self.build: Callable[[str], cl.Program] = functools.lru_cache(maxsize=32)(self._build)
        self._instructions = functools.cache(functools.partial(working_instructions, self))
        with translating("open the device"), signals_kept():
            self.memory = DeviceMemory(cl.Context([self._device]), bool(self._device.host_unified_memory))
            self.memory.shares_addresses = self._probe()

    def target(self, schedules: str = "auto", threads: int | None = None) -> Target:
        refuse_fork()
        device, units = self._device, self._device.max_compute_units
        if schedules == "gpu" or (schedules == "auto" and not self.is_cpu):
            # A device whose local memory is ordinary memory is a mobile one, with few registers.
            is_mobile = not self.is_cpu and device.local_mem_type != cl.device_local_mem_type.LOCAL
            return Target(
                family="gpu",
                workers=units,
                lanes=4,
                registers=8 if is_mobile else 16,
                has_local_memory=not is_mobile,
                group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
                local_bytes=device.local_mem_size,
                instructions=self._instructions("gpu", 4),
            )
        lanes = min(max(device.native_vector_width_float, 4), 16)
        return Target(
            workers=min(threads, units) if threads and threads > 0 else units,
            shares_memory=self.memory.shares_addresses,
            lanes=lanes,
            # AVX-512 and NEON have 32 vector registers, and AVX2 has 16.
            registers=16 if lanes == 8 else 32,
            cache_bytes=_private_cache(device),
            instructions=self._instructions("cpu", lanes) if self.is_cpu else (),
        )

    def alternatives(self, target: Target) -> Iterator[Target]:
        """Only a built kernel tells how large a group it can have, so a refused plan is made again, smaller."""
        smaller = target.smaller()
        while smaller:
            yield smaller
            smaller = smaller.smaller()

    def load(self, plan: Plan) -> OpenCLProgram:
        with translating("load the kernels"):
            with refusing("build the kernels"):
                kernels = self.build(plan.source) if plan.launches else None
            return OpenCLProgram(plan, kernels, self.memory)

    def _build(self, source: str) -> cl.Program:
        # Quantizing divides by a scale, and is exact only if that division is.
        rounds = self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = ["-w", "-cl-fp32-correctly-rounded-divide-sqrt"] if rounds else ["-w"]
        return built(self.memory.context, source, options, self.cache)

    def _probe(self) -> bool:
        """Whether kernels run in our address space, where they can use the caller's arrays in place."""
        words, queue = zeroed_pages(16).view(np.uint64), self.memory.queue
        words[1] = 7
        buffer = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=words)
        kernel, result = new_kernel(self.build(_PROBE), "probe"), np.empty_like(words)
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
