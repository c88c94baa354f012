"""Listing, ranking and opening the OpenCL devices."""

from __future__ import annotations

import functools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pyopencl as cl

from delegate.devices.drivers import FORKED, environment_kept
from delegate.devices.interface import Device, DeviceInfo, Storage, gist, storage_in
from delegate.devices.opencl.device import OpenCLDevice
from delegate.devices.opencl.driver import Process, all_devices
from delegate.errors import DeviceError

_PROBE_SECONDS = 60
_PROBING = f"import sys; from {__name__} import exit_with_problem; exit_with_problem(int(sys.argv[1]), sys.argv[2])"


def device_count() -> int:
    return len(all_devices())


def describe_all(storage: Storage) -> list[DeviceInfo]:
    return [_describe(index, found, storage) for index, found in enumerate(all_devices())]


def opened(wanted: str | int, storage: Storage) -> Iterator[Device | str]:
    """Each device that fits a value of the `device` option, best first, or the reason why it does not work."""
    fitting = [(index, found) for index, found in enumerate(all_devices()) if _fits(wanted, index, found)]
    for index, found in sorted(fitting, key=lambda pair: _rank(pair[1])):
        if Process.is_forked:
            yield FORKED
            return
        device = _open(index, storage)
        yield device if isinstance(device, Device) else f"{found.name.strip()} failed its probe ({gist(device)})"


@functools.cache
def _open(index: int, storage: Storage) -> Device | str:
    try:
        with environment_kept():
            return OpenCLDevice(index, storage)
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
    order = ["gpu", "cpu", "other"].index(kind)
    return order, bool(found.host_unified_memory), is_second_choice, -found.max_compute_units


def exit_with_problem(index: int, cache_folder: str) -> None:
    """The whole work of a probing process."""
    device = _open(index, storage_in(Path(cache_folder)))
    sys.exit(None if isinstance(device, Device) else device)


def _probe_in_child(index: int, storage: Storage) -> str | None:
    """A broken driver may end the process, as PoCL does where there is no linker, and the rest must still be listed."""
    command = [sys.executable, "-c", _PROBING, str(index), str(storage.cache.folder)]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_PROBE_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return f"it gave no answer in {_PROBE_SECONDS} s"
    if done.returncode == 0:
        return None
    return done.stderr.decode(errors="replace").strip() or f"its process ended with status {done.returncode}"


def _describe(index: int, found: cl.Device, storage: Storage) -> DeviceInfo:
    problem = _probe_in_child(index, storage)
    names = found.name.strip(), found.platform.name, found.driver_version
    return DeviceInfo(index, *names, _kind(found), found.max_compute_units, found.global_mem_size, problem)
