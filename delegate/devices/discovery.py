"""Finding a device that works."""

from __future__ import annotations

import functools
import logging
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from delegate.cache import default_folder
from delegate.devices import drivers
from delegate.devices.interface import Device, DeviceInfo, storage_in
from delegate.devices.native.device import NativeDevice, describe
from delegate.errors import DeviceError, DeviceLostError

ADVICE = {
    "NVIDIA": "the NVIDIA driver; in a container, also a file /etc/OpenCL/vendors/nvidia.icd that holds the line "
    "libnvidia-opencl.so.1",
    "AMD": "ROCm's OpenCL runtime, or Mesa's (mesa-opencl-icd) with RUSTICL_ENABLE=radeonsi",
    "Intel": "Intel's compute runtime (intel-opencl-icd)",
    "Mali": "the board maker's libmali with its .icd file, or Mesa's (mesa-opencl-icd) with RUSTICL_ENABLE=panfrost",
    "CPU": "the extra `cpu` of this package, which brings a compiler: pip install ziglang",
}
"""What to install for each kind of device."""
NATIVE = "native"


class _Opening:
    lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_Opening, "lock", threading.Lock()))


def list_devices() -> list[DeviceInfo]:
    """The OpenCL devices, and then the native one."""
    storage = storage_in(default_folder())
    with _Opening.lock:
        found: list[DeviceInfo] = _opencl().describe_all(storage)
        return [*found, describe(len(found), storage)]


def find_device(wanted: str | int = "auto", cache_folder: Path | None = None, schedules: str = "auto") -> Device:
    """The best working device that fits a value of the `device` option. GPU schedules need an OpenCL device."""
    problems, folder = [], cache_folder or default_folder()
    with _Opening.lock:
        for opened in _candidates(wanted, folder, schedules):
            if opened == drivers.FORKED and isinstance(native := _native(folder), Device):
                warn_of_fork(native.name)
                return native
            if isinstance(opened, Device):
                return opened
            problems.append(opened)
    wish = "no device works" if wanted == "auto" else f"no working device matches {wanted!r}"
    advice = f"`delegate devices` says what to install for a GPU. For a CPU: {ADVICE['CPU']}"
    raise DeviceError(". ".join([wish, *problems, advice]))


def best_gpu(cache_folder: Path) -> Device | None:
    """None if none works. Raises DeviceLostError if one might have, but for a fork."""
    with _Opening.lock:
        for opened in _candidates("gpu", cache_folder, "auto"):
            if opened == drivers.FORKED:
                raise DeviceLostError(opened)
            if isinstance(opened, Device):
                return opened
    return None


def cpu_devices(cache_folder: Path) -> Iterator[Device]:
    """Those that work, best first. Each is opened only when it is asked for."""
    candidates = _candidates("cpu", cache_folder, "auto")
    while True:
        with _Opening.lock:
            opened = next(candidates, None)
        if opened is None:
            return
        if isinstance(opened, Device):
            yield opened


def _candidates(wanted: str | int, folder: Path, schedules: str) -> Iterator[Device | str]:
    """Each device that fits, or the reason why it does not work."""
    storage, is_kind = storage_in(folder), wanted in ("auto", "gpu", "cpu")
    if wanted == "gpu" or (wanted == "auto" and drivers.may_have_gpu()):
        yield from _opencl().opened("gpu", storage)
    if wanted == NATIVE or (wanted in ("auto", "cpu") and schedules != "gpu"):
        yield _native(folder)
    if wanted not in ("gpu", NATIVE):
        yield from _opencl().opened(wanted, storage)
    if not is_kind and wanted != NATIVE and _names_native(wanted, folder):
        yield _native(folder)
    if wanted in ("auto", "cpu") and schedules == "gpu":
        yield "GPU schedules need an OpenCL driver"


@functools.cache
def warn_of_fork(device: str) -> None:
    """Once in a process, however many interpreters move."""
    logging.getLogger(__name__).warning("Work moves to %s: %s", device, drivers.FORKED)


def _names_native(wanted: str | int, folder: Path) -> bool:
    if isinstance(wanted, int):
        return bool(wanted == _opencl().device_count())
    return isinstance(native := _native(folder), Device) and wanted.casefold() in native.name.casefold()


@functools.cache
def _native(folder: Path) -> Device | str:
    try:
        return NativeDevice(storage_in(folder))
    except DeviceError as error:
        return f"the native CPU device cannot be used ({error})"


@functools.cache
def _opencl() -> ModuleType:
    """pyopencl takes a while to import, and loading a driver cannot be undone. So neither is done unless it must be."""
    with drivers.environment_kept():
        from delegate.devices.opencl import platforms

        platforms.device_count()
    return platforms
