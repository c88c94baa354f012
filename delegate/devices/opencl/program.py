"""A plan that is loaded on a device."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence

import numpy as np
import pyopencl as cl

from delegate.compiler.plan import ARENA, FIRST_SHARED, KernelTime, Launch, Place, Plan, aligned_zeros
from delegate.devices.opencl.driver import refuse_fork, translating
from delegate.devices.opencl.transfers import Enqueue, FramedInlet, Inlet, Mapped, Pinned, Span, Transfers
from delegate.errors import DeviceError, KernelRefusedError
from delegate.graph import Array

_Ready = tuple[cl.Kernel, tuple[int], tuple[int]]


class Queues(threading.local):
    """A queue for each thread, so that interpreters on different threads do not wait for one another."""

    def __init__(self, context: cl.Context) -> None:
        self.queue = cl.CommandQueue(context)


class Program:
    """Has one arena, so its calls take turns."""

    def __init__(
        self, plan: Plan, kernels: cl.Program | None, queues: Queues, in_place: bool, has_host_memory: bool
    ) -> None:
        """`in_place` says that kernels run in our address space."""
        self._plan, self._kernels, self._queues, self._lock = plan, kernels, queues, threading.Lock()
        self._has_host_memory = has_host_memory
        self._transfers: Transfers | None = None
        queue, flags = queues.queue, cl.mem_flags
        self._header = aligned_zeros(plan.arena_bytes if in_place else plan.header_bytes)
        if in_place:
            self._arena = cl.Buffer(queue.context, flags.USE_HOST_PTR, hostbuf=self._header)
        else:
            access = flags.READ_WRITE | flags.ALLOC_HOST_PTR * has_host_memory
            self._arena = cl.Buffer(queue.context, access, max(plan.arena_bytes, self._header.nbytes))
            cl.enqueue_copy(queue, self._arena, self._header)
        source = flags.USE_HOST_PTR if in_place else flags.COPY_HOST_PTR
        self._constants = cl.Buffer(queue.context, flags.READ_ONLY | source, hostbuf=plan.constants)
        # Arguments are set once, so each launch has a kernel object of its own.
        self._sequence = [self._ready(launch, self._kernel(launch.kernel)) for launch in plan.sequence]

    def bind(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[[], None]:
        """A call that runs the plan on these arrays.

        It raises IndexError if a computed index was out of range, and FloatingPointError at the plan's alarm.
        """
        return self._bound(inputs, outputs, self._enqueue)

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[KernelTime]:
        times: list[KernelTime] = []

        def enqueue(queue: cl.CommandQueue) -> None:
            queue.finish()
            timed = cl.CommandQueue(queue.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
            # Making a kernel object is slow, and an unrolled loop has thousands of stages.
            kernel = functools.cache(self._kernel)
            events = [cl.enqueue_nd_range_kernel(timed, *self._ready(x, kernel(x.kernel))) for x in self._plan.stages]
            timed.finish()
            for stage, event in zip(self._plan.stages, events, strict=True):
                times.append(KernelTime(stage.name, stage.ops, (event.profile.end - event.profile.start) * 1e-9))

        with translating("time the kernels"), contextlib.suppress(FloatingPointError):
            self._bound(inputs, outputs, enqueue)()
        return times

    def _enqueue(self, queue: cl.CommandQueue) -> None:
        for kernel, items, group in self._sequence:
            cl.enqueue_nd_range_kernel(queue, kernel, items, group)

    def _bound(self, inputs: Sequence[Array], outputs: Sequence[Array], enqueue: Enqueue) -> Callable[[], None]:
        plan, queues, lock = self._plan, self._queues, self._lock
        flags = [np.zeros(plan.checks, bool)] if plan.checks else []
        results, frames = [*outputs, *flags], {frame.input: frame for frame in plan.frames}
        inlets = {
            number: FramedInlet(span.start, frames[number]) if number in frames else Inlet(span)
            for number, span in _copied(inputs, plan.inputs).items()
        }
        outlets = _copied(results, plan.outputs)
        uploads = [inlet.source(inputs[number]) for number, inlet in inlets.items()]
        downloads = [np.frombuffer(results[number], np.uint8) for number in outlets]
        transfer = self._transfers_of(list(inlets.values()), list(outlets.values())).run
        pairs = zip([*inputs, *results], plan.inputs + plan.outputs, strict=True)
        shared = [array for array, place in pairs if place.region >= FIRST_SHARED]
        addresses = np.array([array.ctypes.data for array in shared], np.uint64).tobytes()
        regions = self._header[8 * FIRST_SHARED :][: len(addresses)].data

        def call(keeping_alive: object = shared) -> None:
            refuse_fork()
            with lock:
                try:
                    regions[:] = addresses
                    transfer(queues.queue, uploads, downloads, enqueue)
                except cl.Error as error:
                    raise DeviceError(f"OpenCL could not run a partition: {error}") from error
            if flags and flags[0].any():
                if plan.has_alarm and flags[0][-1]:
                    raise FloatingPointError("this plan is right only for finite values")
                raise IndexError("an index is out of range, or an operand is invalid, such as a divisor of zero")

        return call

    def _transfers_of(self, inputs: list[Inlet], outputs: list[Span]) -> Transfers:
        """Made at the first binding, since the arrays tell the sizes."""
        with self._lock:
            if self._transfers is None:
                kind = Mapped if self._has_host_memory else Pinned
                with translating("map memory"):
                    is_copied = inputs or outputs
                    self._transfers = (
                        kind(self._queues.queue, self._arena, inputs, outputs) if is_copied else Transfers()
                    )
            return self._transfers

    def _kernel(self, name: str) -> cl.Kernel:
        assert self._kernels is not None
        return cl.Kernel(self._kernels, name)

    def _ready(self, launch: Launch, kernel: cl.Kernel) -> _Ready:
        if launch.group_size > (most := _group_limit(kernel)):
            raise KernelRefusedError(f"{launch.name} needs groups of {launch.group_size}, and the driver allows {most}")
        values: list[cl.Buffer | np.int32] = [self._arena, self._constants, *map(np.int32, launch.numbers)]
        for position, value in enumerate(values):
            kernel.set_arg(position, value)
        return kernel, (launch.groups * launch.group_size,), (launch.group_size,)


def _group_limit(kernel: cl.Kernel) -> int:
    return int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, kernel.context.devices[0]))


def _copied(arrays: Sequence[Array], places: Sequence[Place]) -> dict[int, Span]:
    """Where the arrays go that kernels do not use in place, by their positions."""
    pairs = enumerate(zip(arrays, places, strict=True))
    return {number: Span(place.offset, x.nbytes) for number, (x, place) in pairs if place.region == ARENA and x.size}
