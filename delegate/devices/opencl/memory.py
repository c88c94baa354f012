"""An OpenCL device's buffers for weights and state, which all its programs share."""

from __future__ import annotations

import threading
import weakref

import numpy as np
import pyopencl as cl

from delegate.compiler.plan import Weight
from delegate.devices.opencl.driver import translating
from delegate.errors import DeviceError
from delegate.graph import Array


class DeviceBuffer:
    def __init__(self, memory: DeviceMemory, buffer: cl.Buffer) -> None:
        self._memory, self.buffer = memory, buffer

    def upload(self, array: Array) -> None:
        with translating("copy to the device"):
            if array.size:
                cl.enqueue_copy(self._memory.queue, self.buffer, array.reshape(-1).view(np.uint8))

    def download(self, array: Array) -> None:
        with translating("copy from the device"):
            if array.size:
                cl.enqueue_copy(self._memory.queue, array.reshape(-1).view(np.uint8), self.buffer)


class _Queues(threading.local):
    def __init__(self, context: cl.Context) -> None:
        self.queue = cl.CommandQueue(context)


class DeviceMemory:
    def __init__(self, context: cl.Context, is_the_hosts: bool) -> None:
        self.context, self._queues = context, _Queues(context)
        self.is_the_hosts = is_the_hosts
        """Whether the device has no memory of its own, so that mapping a buffer copies nothing."""
        self.shares_addresses = False
        """Whether kernels run in our address space."""
        self._weights: weakref.WeakValueDictionary[str, DeviceBuffer] = weakref.WeakValueDictionary()

    @property
    def queue(self) -> cl.CommandQueue:
        """Each thread has its own, so that interpreters on different threads do not wait for one another."""
        return self._queues.queue

    def new_buffer(self, size: int, flags: int = cl.mem_flags.READ_WRITE, host: Array | None = None) -> cl.Buffer:
        if size > (device := self.context.devices[0]).max_mem_alloc_size:
            raise DeviceError(f"it needs a buffer of {size} bytes, more than {device.name.strip()} allows")
        return cl.Buffer(self.context, flags, max(size, 1), host)

    def for_state(self, size: int) -> DeviceBuffer:
        with translating("allocate memory"):
            return DeviceBuffer(self, self.new_buffer(size))

    def for_weight(self, weight: Weight) -> DeviceBuffer:
        """It lasts for as long as a program holds it."""
        if (held := self._weights.get(weight.name)) is None:
            flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
            held = DeviceBuffer(self, self.new_buffer(weight.data.nbytes, flags, weight.data))
            if not weight.is_unchanged():  # Other models must not find these bytes under that name.
                return held
        return self._weights.setdefault(weight.name, held)
