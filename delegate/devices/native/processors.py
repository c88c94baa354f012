"""The kinds of processor that kernels are built for, and which of them this machine is."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import platform
import sys
import sysconfig
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

import numpy as np

from delegate.compiler.instructions import Instruction
from delegate.devices.native.instruction_sets import (
    AVX2,
    AVX512,
    AVX512_VBMI,
    AVX512_VNNI,
    AVX_VNNI,
    NEON,
    NEON_DOT,
    NEON_I8MM,
    SSSE3,
)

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
_ARMV8 = frozenset({"asimd"})
_DOTPROD = _ARMV8 | {"asimddp"}
_VNNI, _VNNI_FLAGS = _V4 | {"avx512_vnni"}, "-march=x86-64-v4 -mavx512vnni"
_VBMI, _VBMI_FLAGS = _VNNI | {"avx512vbmi"}, f"{_VNNI_FLAGS} -mavx512vbmi"
PROCESSORS = [
    Processor("x86-64-v4-vbmi", "x86_64", _VBMI_FLAGS, _VBMI, 16, 32, _MIB, AVX512_VBMI),
    Processor("x86-64-v4-vnni", "x86_64", _VNNI_FLAGS, _VNNI, 16, 32, _MIB, AVX512_VNNI),
    Processor("x86-64-v4", "x86_64", "-march=x86-64-v4", _V4, 16, 32, _MIB, AVX512),
    Processor("x86-64-v3-vnni", "x86_64", "-march=x86-64-v3 -mavxvnni", _V3 | {"avx_vnni"}, 8, 16, _MIB, AVX_VNNI),
    Processor("x86-64-v3", "x86_64", "-march=x86-64-v3", _V3, 8, 16, _MIB // 2, AVX2),
    Processor("x86-64-v2", "x86_64", "-march=x86-64-v2", _V2, 4, 16, _MIB // 4, SSSE3),
    Processor("armv8-i8mm", "aarch64", "-march=armv8.2-a+dotprod+i8mm", _DOTPROD | {"i8mm"}, 4, 32, _MIB, NEON_I8MM),
    Processor("armv8-dotprod", "aarch64", "-march=armv8.2-a+dotprod", _DOTPROD, 4, 32, _MIB // 2, NEON_DOT),
    # Where GCC is installed, clang would otherwise call its library for each atomic operation.
    Processor("armv8", "aarch64", "-march=armv8-a -mno-outline-atomics", _ARMV8, 4, 32, _MIB // 4, NEON),
]
"""The best first."""

_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
_LINUX_NAMES = {"sse41": "sse4_1", "sse42": "sse4_2", "fma3": "fma", "avx512vnni": "avx512_vnni"}
_PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE = 43


def architecture() -> str:
    """That of this process. The machine's may differ: a 32-bit system often has a 64-bit kernel, as on a Raspberry Pi,
    and Windows on Arm emulates x86 programs."""
    machine = sysconfig.get_platform().removeprefix("win-") if sys.platform == "win32" else platform.machine()
    machine = _ARCHITECTURES.get(machine, machine)
    return machine if sys.maxsize > 2**32 else f"{machine} in 32-bit mode"


def usable_processors() -> list[Processor]:
    """Those whose code this machine can run, the best first."""
    return [each for each in PROCESSORS if each.architecture == architecture() and each.features <= _features()]


@functools.cache
def _features() -> frozenset[str]:
    """NumPy has asked the processor already, and has checked that the system saves its registers."""
    core = importlib.import_module(f"numpy.{'core' if np.__version__ < '2' else '_core'}._multiarray_umath")
    found = {_LINUX_NAMES.get(name.lower(), name.lower()) for name, has in core.__cpu_features__.items() if has}
    return frozenset(found | _features_unknown_to_numpy())


def _features_unknown_to_numpy() -> Set[str]:
    """It has no name for AVX-VNNI or i8mm, and not every version asks macOS and Windows about Arm's extensions."""
    if sys.platform == "win32" and architecture() == "aarch64":
        has_dot_product = ctypes.windll.kernel32.IsProcessorFeaturePresent(_PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE)
        return _DOTPROD if has_dot_product else _ARMV8
    if sys.platform == "darwin" and architecture() == "aarch64":
        return _DOTPROD  # Every Mac since the M1 has it.
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
        return {"avx_vnni", "i8mm"}.intersection(flags.split())
    return set()
