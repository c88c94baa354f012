"""An open OpenCL device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyopencl as cl

from delegate.alignment import zeroed_pages
from delegate.compiler.plan import Plan
from delegate.compiler.target import Target
from delegate.compiler.vendors import DESKTOP, vendor_of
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
_ENGINES_PER_CORE = 16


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
            return replace(gpu_target(device), instructions=self._instructions("gpu", 4))
        lanes = min(max(device.native_vector_width_float, 4), 16)
        return Target(
            workers=min(threads, units) if threads and threads > 0 else units,
            shares_memory=self.memory.shares_addresses,
            lanes=lanes,
            # AVX-512 and NEON have 32 vector registers, and AVX2 has 16.
            registers=16 if lanes == 8 else 32,
            cache_bytes=_private_cache(device),
            instructions=self._instructions("cpu", lanes) if self.is_cpu else (),
            rounds_correctly=_rounds_correctly(device),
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
        return built(self.memory.context, source, build_options(self._device), self.cache)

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


def gpu_target(device: cl.Device) -> Target:
    """All but the instructions, which take a probe."""
    if device.type & cl.device_type.GPU:
        vendor = vendor_of(f"{device.vendor} {device.name}", device.local_mem_type == cl.device_local_mem_type.LOCAL)
    else:
        vendor = DESKTOP
    group_size = min(device.max_work_group_size, device.max_work_item_sizes[0])
    target = vendor.target(_cores(device), group_size, device.local_mem_size)
    return replace(target, rounds_correctly=_rounds_correctly(device))


def build_options(device: cl.Device) -> list[str]:
    options = ["-w"]
    if _rounds_correctly(device):
        # Quantizing divides by a scale, and is exact only if that division is.
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if device.version.startswith("OpenCL 3."):
        # The default is 1.2, which does not declare the integer dot products.
        options.append("-cl-std=CL3.0")
    return options


def _cores(device: cl.Device) -> int:
    """Compute units that each hold whole work-groups. Intel counts their vector engines instead."""
    if device.type & cl.device_type.GPU and device.platform.name.startswith("Intel"):
        return max(device.max_compute_units // _ENGINES_PER_CORE, 1)
    return int(device.max_compute_units)


def _rounds_correctly(device: cl.Device) -> bool:
    return bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)


def _private_cache(device: cl.Device) -> int:
    """Intel's runtime gives a core's second-level cache as the global one, and PoCL gives it as local memory."""
    sizes = (device.global_mem_cache_size, device.local_mem_size)
    return next((size for size in sizes if 2**17 <= size <= 2**21), Target.cache_bytes)
