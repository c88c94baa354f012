"""A plan that is loaded on an OpenCL device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from delegate.alignment import zeroed_pages
from delegate.compiler.plan import ARENA, FIRST_WEIGHT, Launch, Place, Plan, Stepper
from delegate.devices.drivers import signals_kept
from delegate.devices.interface import Finding, Program, Run, arena_header, host_regions
from delegate.devices.opencl.bindings import new_kernel
from delegate.devices.opencl.driver import refuse_fork, refusing, translating
from delegate.devices.opencl.memory import DeviceMemory
from delegate.devices.opencl.transfers import Enqueue, Inlet, Mapped, PaddedInlet, Pinned, Span, Transfers
from delegate.errors import DeviceError, KernelRefusedError
from delegate.graph import Array
from delegate.state import State


class _Ready(NamedTuple):
    """The arguments of `enqueue_nd_range_kernel`."""

    kernel: cl.Kernel
    items: tuple[int]
    group: tuple[int]


class _Stepper(NamedTuple):
    queue: cl.CommandQueue
    ready: Callable[[int], _Ready]
    regions: Sequence[cl.Buffer | Array]

    def launch(self, number: int) -> None:
        cl.enqueue_nd_range_kernel(self.queue, *self.ready(number))

    def read(self, place: Place, size: int) -> Array:
        self.queue.finish()
        region, copy = self.regions[place.region], np.empty(size, np.uint8)
        if isinstance(region, np.ndarray):
            copy[:] = np.frombuffer(region, np.uint8, size, place.offset)
        elif size:
            cl.enqueue_copy(self.queue, copy, region, src_offset=place.offset)
        return copy


class OpenCLProgram(Program):
    can_be_lost = True

    def __init__(self, plan: Plan, kernels: cl.Program | None, memory: DeviceMemory) -> None:
        super().__init__(plan)
        self._kernels, self._memory, flags = kernels, memory, cl.mem_flags
        self._transfers: Transfers | None = None
        self._has_run = False
        self._in_place = in_place = plan.address_table is not None
        self._host_arena = zeroed_pages(plan.arena_bytes if in_place else plan.header_bytes)
        if in_place:
            self._arena = memory.new_buffer(self._host_arena.nbytes, flags.USE_HOST_PTR, self._host_arena)
        else:
            access = flags.READ_WRITE | flags.ALLOC_HOST_PTR if memory.is_the_hosts else flags.READ_WRITE
            self._arena = memory.new_buffer(max(plan.arena_bytes, self._host_arena.nbytes), access)
            cl.enqueue_copy(memory.queue, self._arena, self._host_arena)
        source = flags.USE_HOST_PTR if in_place else flags.COPY_HOST_PTR
        constants = memory.new_buffer(plan.constants.nbytes, flags.READ_ONLY | source, plan.constants)
        self._weights = [] if in_place else list(map(memory.for_weight, plan.weights))
        # The arena stands in for each state until a run gives its buffer.
        self._regions = [self._arena, constants, *(x.buffer for x in self._weights), *[self._arena] * len(plan.states)]
        # Arguments are set once, so each launch has a kernel object of its own.
        self._launches = [self._ready(launch, self._kernel(launch.kernel)) for launch in plan.launches]

    def resized(self, plan: Plan) -> OpenCLProgram:
        refuse_fork()
        with translating("load the kernels"):
            return OpenCLProgram(plan, self._kernels, self._memory)

    def _bind(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> Run:
        refuse_fork()
        return self._bound(inputs, outputs, states, self._enqueue)

    def _time(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> list[float]:
        events: list[cl.Event] = []

        def enqueue(queue: cl.CommandQueue) -> None:
            queue.finish()
            timed = cl.CommandQueue(queue.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
            # Making a kernel object is slow, and an unrolled loop has thousands of launches.
            kernel, launches = functools.cache(self._kernel), self.plan.profile_launches
            events.extend(cl.enqueue_nd_range_kernel(timed, *self._ready(x, kernel(x.kernel))) for x in launches)
            timed.finish()

        with translating("time the kernels"):
            self._bound(inputs, outputs, states, enqueue)()
            return [(event.profile.end - event.profile.start) * 1e-9 for event in events]

    def step_through(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        states: Sequence[State],
        inspect: Callable[[Stepper], Finding],
    ) -> Finding:
        findings, outputs = list[Finding](), self._with_flags(outputs)
        on_host = host_regions(self.plan, inputs, outputs, states) if self._in_place else []
        kernel, launches = functools.cache(self._kernel), self.plan.profile_launches

        def ready(number: int) -> _Ready:
            return self._ready(launches[number], kernel(launches[number].kernel))

        def enqueue(queue: cl.CommandQueue) -> None:
            buffers = self._regions[:FIRST_WEIGHT] if self._in_place else self._regions
            findings.append(inspect(_Stepper(queue, ready, [*buffers, *on_host])))

        self._bound(inputs, outputs, states, enqueue)()
        return findings[0]

    def _enqueue(self, queue: cl.CommandQueue) -> None:
        for kernel, items, group in self._launches:
            cl.enqueue_nd_range_kernel(queue, kernel, items, group)

    def _bound(
        self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State], enqueue: Enqueue
    ) -> Run:
        plan, memory, paddings = self.plan, self._memory, {x.input: x for x in self.plan.input_paddings}
        inlets = {
            number: PaddedInlet(span.start, paddings[number]) if number in paddings else Inlet(span)
            for number, span in _copied(inputs, plan.inputs).items()
        }
        outlets = _copied(outputs, plan.outputs)
        uploads = [inlet.source(inputs[number]) for number, inlet in inlets.items()]
        downloads = [np.frombuffer(outputs[number], np.uint8) for number in outlets]
        transfer = self._transfers_of(list(inlets.values()), list(outlets.values())).run
        header = arena_header(plan, inputs, outputs, states) if self._in_place else b""
        arena_start = self._host_arena[: len(header)].data
        if states and not self._in_place:
            enqueue = functools.partial(self._with_states, states, enqueue)

        def run(keeping_alive: object = (inputs, outputs)) -> None:
            refuse_fork()
            try:
                arena_start[:] = header
                if self._has_run:
                    transfer(memory.queue, uploads, downloads, enqueue)
                else:
                    # Drivers put off compiling and allocating until now, so this is still part of loading.
                    with refusing("launch the kernels"), signals_kept():
                        transfer(memory.queue, uploads, downloads, enqueue)
                    self._has_run = True
            except cl.Error as error:
                raise DeviceError(f"OpenCL could not run a partition: {error}") from error
            for state in states:
                if state.is_exposed:
                    state.on_host()

        return run

    def _with_states(self, states: Sequence[State], enqueue: Enqueue, queue: cl.CommandQueue) -> None:
        """Kernels that can reach only the arena get a copy of each state there, within the device."""
        buffers = [state.on_device(self._memory, self._memory.for_state).buffer for state in states]
        in_arena = [
            (x, place.offset) for x, place in zip(buffers, self.plan.states, strict=True) if place.region == ARENA
        ]
        first = FIRST_WEIGHT + len(self._weights)
        if self._regions[first:] != buffers:
            self._regions[first:] = buffers
            for launch, ready in zip(self.plan.launches, self._launches, strict=True):
                self._ready(launch, ready.kernel)
        for buffer, offset in in_arena:
            cl.enqueue_copy(queue, self._arena, buffer, dst_offset=offset, byte_count=buffer.size)
        enqueue(queue)
        for buffer, offset in in_arena:
            cl.enqueue_copy(queue, buffer, self._arena, src_offset=offset, byte_count=buffer.size)

    def _transfers_of(self, inputs: list[Inlet], outputs: list[Span]) -> Transfers:
        """Made at the first binding, since the arrays tell the sizes."""
        if self._transfers is None:
            kind, queue = Mapped if self._memory.is_the_hosts else Pinned, self._memory.queue
            with translating("map memory"):
                self._transfers = kind(queue, self._arena, inputs, outputs) if inputs or outputs else Transfers()
        return self._transfers

    def _kernel(self, name: str) -> cl.Kernel:
        assert self._kernels is not None
        with refusing("make a kernel"):
            return new_kernel(self._kernels, name)

    def _ready(self, launch: Launch, kernel: cl.Kernel) -> _Ready:
        if launch.group_size > (most := _group_limit(kernel)):
            raise KernelRefusedError(f"{launch.name} needs groups of {launch.group_size}, and the driver allows {most}")
        buffers = [*self._regions[:FIRST_WEIGHT], *(self._regions[region] for region in launch.regions)]
        values: list[cl.Buffer | np.int32] = [*buffers, *map(np.int32, launch.numbers)]
        for position, value in enumerate(values):
            kernel.set_arg(position, value)
        return _Ready(kernel, (launch.groups * launch.group_size,), (launch.group_size,))


def _group_limit(kernel: cl.Kernel) -> int:
    return int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, kernel.context.devices[0]))


def _copied(arrays: Sequence[Array], places: Sequence[Place]) -> dict[int, Span]:
    """Where the arrays go that kernels do not use in place, by their positions."""
    pairs = enumerate(zip(arrays, places, strict=True))
    return {number: Span(place.offset, x.nbytes) for number, (x, place) in pairs if place.region == ARENA and x.size}
