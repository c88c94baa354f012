"""The kinds of processor that kernels are built for, and which of them this machine is."""

from __future__ import annotations

import contextlib
import functools
import importlib
import platform
from pathlib import Path
from typing import NamedTuple

import numpy as np

from delegate.compiler.instructions import AVX2, AVX512_VNNI, AVX_VNNI, SSE2, Instruction

_MIB = 2**20


class Processor(NamedTuple):
    """Code for one runs on every processor that has its `features`."""

    name: str
    architecture: str
    flags: str
    """For clang."""
    features: frozenset[str]
    """As Linux names them."""
    lanes: int
    registers: int
    cache_bytes: int
    """The second-level cache of its common cores. The machine's own size would keep a cache from being shipped."""
    instructions: tuple[Instruction, ...]


_V2 = frozenset({"ssse3", "sse4_1", "sse4_2", "popcnt"})
_V3 = _V2 | {"avx", "avx2", "fma", "f16c"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
PROCESSORS = [
    Processor(
        "x86-64-v4-vnni", "x86_64", "-march=x86-64-v4 -mavx512vnni", _V4 | {"avx512_vnni"}, 16, 32, _MIB, AVX512_VNNI
    ),
    Processor("x86-64-v4", "x86_64", "-march=x86-64-v4", _V4, 16, 32, _MIB, AVX2),
    Processor("x86-64-v3-vnni", "x86_64", "-march=x86-64-v3 -mavxvnni", _V3 | {"avx_vnni"}, 8, 16, _MIB, AVX_VNNI),
    Processor("x86-64-v3", "x86_64", "-march=x86-64-v3", _V3, 8, 16, _MIB // 2, AVX2),
    Processor("x86-64-v2", "x86_64", "-march=x86-64-v2", _V2, 4, 16, _MIB // 4, SSE2),
    Processor("armv8", "aarch64", "-march=armv8-a", frozenset({"asimd"}), 4, 32, _MIB // 4, ()),
]
"""The best first."""

_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
_LINUX_NAMES = {"sse41": "sse4_1", "sse42": "sse4_2", "fma3": "fma", "avx512vnni": "avx512_vnni"}
_UNKNOWN_TO_NUMPY = frozenset({"avx_vnni"})


def architecture() -> str:
    machine = platform.machine().lower()
    return _ARCHITECTURES.get(machine, machine)


def usable_processors() -> list[Processor]:
    """Those whose code this machine can run, the best first."""
    return [each for each in PROCESSORS if each.architecture == architecture() and each.features <= _features()]


@functools.cache
def _features() -> frozenset[str]:
    """NumPy has asked the processor already, on every system, and has checked that the system saves its registers."""
    core = importlib.import_module(f"numpy.{'core' if np.__version__ < '2' else '_core'}._multiarray_umath")
    found = {_LINUX_NAMES.get(name.lower(), name.lower()) for name, has in core.__cpu_features__.items() if has}
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
        found |= _UNKNOWN_TO_NUMPY.intersection(flags.split())
    return frozenset(found)
