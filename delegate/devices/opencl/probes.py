"""Finding out which special instructions a device has.

A compiler may abort on an instruction that it does not know, and a processor may trap on one. So each is tried in a
child process, and the outcome is kept in the cache.
"""

from __future__ import annotations

import functools
import platform
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyopencl as cl

from delegate.cache import Cache, key_of
from delegate.compiler.codegen.prelude import with_prelude
from delegate.compiler.instructions import CANDIDATES, FACTORS, FEWEST_LANES, Instruction
from delegate.devices.opencl.binaries import UNCACHED, identity
from delegate.devices.opencl.driver import all_devices

_BEGUN, _WORKS, _FAILS = "begun", "works", "fails"
_CHILD = "import sys; sys.path[:] = sys.argv[4:]; from delegate.devices.opencl.probes import main; main()"
_PROBING = threading.Lock()
"""Threads that start together would each start the same children."""


@functools.cache
def working_instructions(index: int, family: str, lanes: int, cache: Cache) -> tuple[Instruction, ...]:
    found: dict[str, Instruction] = {}
    for number, candidate in enumerate(CANDIDATES):
        with _PROBING:
            if candidate.family == family and candidate.function not in found and _works(index, number, lanes, cache):
                found[candidate.function] = candidate
    return tuple(found.values())


@functools.cache
def _works(index: int, number: int, lanes: int, cache: Cache) -> bool:
    key = key_of("probe", platform.node(), identity(all_devices()[index]), CANDIDATES[number], lanes)
    if (outcome := cache.get(key)) is not None:
        return outcome == _WORKS.encode()
    # A frozen program has no Python to start.
    if getattr(sys, "frozen", False):
        return False
    command = [sys.executable, "-c", _CHILD, *map(str, (index, number, lanes, Path(__file__).parents[3], *sys.path))]
    try:
        said = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    if _BEGUN in said:
        cache.put(key, (_WORKS if _WORKS in said else _FAILS).encode())
    return _WORKS in said


def main() -> None:
    """The child's part: the instruction must be exact in every width, on random bits."""
    index, number, most = map(int, sys.argv[1:4])
    context = cl.Context([all_devices()[index]])
    candidate, queue = CANDIDATES[number], cl.CommandQueue(context)
    print(_BEGUN, flush=True)
    widths = [lanes for lanes in (FEWEST_LANES, 8, 16) if lanes <= most]
    print(_WORKS if all(_is_exact(queue, candidate, lanes) for lanes in widths) else _FAILS)


def _is_exact(queue: cl.CommandQueue, candidate: Instruction, lanes: int) -> bool:
    words = np.random.default_rng(0).integers(-(2**31), 2**31, (64, 3, lanes), np.int32)
    left, right = (
        words[:, side + 1].view(dtype).astype(np.int32) for side, dtype in enumerate(FACTORS[candidate.function])
    )
    expected = words[:, 0] + (left * right).reshape(len(words), lanes, -1).sum(-1, np.int32)
    source = f"""__kernel void probe(__global int{lanes} *words) {{
      for (int at = 0; at < {3 * len(words)}; at += 3)
        words[at] = {candidate.function}{lanes}(words[at], words[at + 1], words[at + 2]);
    }}"""
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=words)
    program = cl.Program(queue.context, with_prelude(source, [candidate])).build(cache_dir=UNCACHED)
    program.probe(queue, (1,), (1,), buffer)
    cl.enqueue_copy(queue, words, buffer)
    return np.array_equal(words[:, 0], expected)
