"""Finding out which special instructions a driver has. Each must build, and be exact on random bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np
import pyopencl as cl

from delegate.cache import Cache, key_of
from delegate.compiler.codegen.prelude import prelude_for
from delegate.compiler.instructions import FACTORS, FEWEST_LANES, Instruction, offered
from delegate.devices.opencl.bindings import new_kernel
from delegate.devices.opencl.memory import DeviceMemory


class _Probed(Protocol):
    identity: str
    cache: Cache
    memory: DeviceMemory
    build: Callable[[str], cl.Program]


def working_instructions(device: _Probed, family: str, lanes: int) -> tuple[Instruction, ...]:
    """The first that works, if any does."""
    (described,) = device.memory.context.devices
    candidates = offered(family, described.platform.name, described.extensions)
    return next(((candidate,) for candidate in candidates if _works(device, candidate, lanes)), ())


def _works(device: _Probed, candidate: Instruction, most_lanes: int) -> bool:
    key = key_of("probe", device.identity, candidate, most_lanes)
    if (outcome := device.cache.get(key)) is None:
        try:
            works = all(_is_exact(device, candidate, lanes) for lanes in (FEWEST_LANES, 8, 16) if lanes <= most_lanes)
        except cl.Error:
            works = False
        device.cache.put(key, outcome := memoryview(bytes([works])))
    return bool(outcome[0])


def _is_exact(device: _Probed, candidate: Instruction, lanes: int) -> bool:
    words, queue = np.random.default_rng(0).integers(-(2**31), 2**31, (64, 3, lanes), np.int32), device.memory.queue
    left, right = (
        words[:, side + 1].view(dtype).astype(np.int32) for side, dtype in enumerate(FACTORS[candidate.function])
    )
    expected = words[:, 0] + (left * right).reshape(len(words), lanes, -1).sum(-1, np.int32)
    source = f"""__kernel void probe(__global int{lanes} *words) {{
      for (int at = 0; at < {3 * len(words)}; at += 3)
        words[at] = {candidate.function}{lanes}(words[at], words[at + 1], words[at + 2]);
    }}"""
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=words)
    kernel = new_kernel(device.build(prelude_for(source, [candidate]) + source), "probe")
    kernel.set_arg(0, buffer)
    cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
    cl.enqueue_copy(queue, words, buffer)
    return np.array_equal(words[:, 0], expected)
