"""Listing, ranking and opening the OpenCL devices."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import pyopencl as cl

from delegate.devices.drivers import FORKED, environment_kept
from delegate.devices.interface import Device, DeviceInfo, Storage, gist
from delegate.devices.opencl.device import OpenCLDevice
from delegate.devices.opencl.driver import Process, all_devices
from delegate.errors import DeviceError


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


def _describe(index: int, found: cl.Device, storage: Storage) -> DeviceInfo:
    device = _open(index, storage)
    problem = None if isinstance(device, Device) else device
    names = found.name.strip(), found.platform.name, found.driver_version
    return DeviceInfo(index, *names, _kind(found), found.max_compute_units, found.global_mem_size, problem)
