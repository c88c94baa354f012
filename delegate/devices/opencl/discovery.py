"""Finding a device that works."""

from __future__ import annotations

import functools
import textwrap
import threading
from dataclasses import dataclass
from pathlib import Path

import pyopencl as cl

from delegate.cache import Cache, default_folder
from delegate.devices.opencl.device import Device
from delegate.devices.opencl.driver import all_devices, refuse_fork
from delegate.errors import DeviceError

ADVICE = {
    "NVIDIA": "the NVIDIA driver; in a container, also a file /etc/OpenCL/vendors/nvidia.icd that holds the line "
    "libnvidia-opencl.so.1",
    "AMD": "ROCm's OpenCL runtime, or Mesa's (mesa-opencl-icd) with RUSTICL_ENABLE=radeonsi",
    "Intel": "Intel's compute runtime (intel-opencl-icd)",
    "Mali": "the board maker's libmali with its .icd file, or Mesa's (mesa-opencl-icd) with RUSTICL_ENABLE=panfrost",
    "CPU": "pip install 'tflite-opencl-delegate[cpu]' on x86-64 Linux, and PoCL (pocl-opencl-icd) elsewhere",
}
"""What to install for each kind of device."""

_LOCK = threading.Lock()


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    platform: str
    driver: str
    kind: str
    compute_units: int
    memory_bytes: int
    problem: str | None
    """Why it failed to build and run a small kernel, if it did."""


def list_devices() -> list[DeviceInfo]:
    return [_describe(index, found) for index, found in enumerate(all_devices())]


def find_device(wanted: str | int = "auto", cache_folder: Path | None = None) -> Device:
    """The best working device that fits a value of the `device` option."""
    refuse_fork()
    with _LOCK:
        fitting = [(index, found) for index, found in enumerate(all_devices()) if _fits(wanted, index, found)]
        problems = []
        for index, found in sorted(fitting, key=lambda pair: _rank(pair[1])):
            if isinstance(opened := _open(index, cache_folder or default_folder()), Device):
                return opened
            problems.append(f"{found.name.strip()} failed its probe ({gist(opened)})")
    wish = "no OpenCL device works" if wanted == "auto" else f"no working OpenCL device matches {wanted!r}"
    advice = f"`delegate devices` says what to install for a GPU. For a CPU: {ADVICE['CPU']}"
    raise DeviceError(". ".join([wish, *problems, advice]))


def gist(problem: str) -> str:
    """One short line of a failed probe's log: the compiler's first error, if it gave one."""
    lines = problem.strip().splitlines()
    return textwrap.shorten(next((line for line in lines if "error:" in line), lines[0]), 90, placeholder="...")


@functools.cache
def _open(index: int, cache_folder: Path) -> Device | str:
    try:
        return Device(index, Cache(cache_folder))
    except DeviceError as error:
        return str(error)


def _kind(found: cl.Device) -> str:
    return "gpu" if found.type & cl.device_type.GPU else "cpu" if found.type & cl.device_type.CPU else "other"


def _fits(wanted: str | int, index: int, found: cl.Device) -> bool:
    if isinstance(wanted, int) or wanted in ("auto", "gpu", "cpu"):
        return wanted in ("auto", index, _kind(found))
    return wanted.casefold() in f"{found.name} {found.platform.name}".casefold()


def _rank(found: cl.Device) -> tuple[int, bool, bool, int]:
    """GPUs first, and those with their own memory before the rest. Of CPU drivers, Intel's is faster on any x86."""
    kind = _kind(found)
    is_second_choice = kind == "cpu" and "Intel" not in found.platform.name
    return (
        ["gpu", "cpu", "other"].index(kind),
        bool(found.host_unified_memory),
        is_second_choice,
        -found.max_compute_units,
    )


def _describe(index: int, found: cl.Device) -> DeviceInfo:
    opened = _open(index, default_folder())
    problem = None if isinstance(opened, Device) else opened
    names = found.name.strip(), found.platform.name, found.driver_version
    return DeviceInfo(index, *names, _kind(found), found.max_compute_units, found.global_mem_size, problem)
