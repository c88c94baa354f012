"""Loading the drivers, and turning their failures into ours."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from importlib import metadata

import pyopencl as cl

from delegate.devices.drivers import FORKED, environment_kept, signals_kept
from delegate.errors import DeviceError, DeviceLostError, KernelRefusedError

_MISSING_FUNCTION = re.compile(
    r"not fully linked|symbols not found|cannot find symbol|undefined (symbol|reference|function)|unresolved|undeclared"
    r"|implicit declaration",
    re.IGNORECASE,
)
"""How compilers say that they lack a function, which they would lack under any schedule."""


class Process:
    is_forked = False


def refuse_fork() -> None:
    if Process.is_forked:
        raise DeviceLostError(FORKED)


@contextlib.contextmanager
def translating(action: str) -> Iterator[None]:
    refuse_fork()
    try:
        yield
    except cl.Error as error:
        raise DeviceError(f"OpenCL could not {action}: {error}") from error


@contextlib.contextmanager
def refusing(action: str) -> Iterator[None]:
    """Like `translating`, for what may fail because a kernel is too large."""
    try:
        yield
    except cl.Error as error:
        kind = DeviceError if _MISSING_FUNCTION.search(str(error)) else KernelRefusedError
        raise kind(f"OpenCL could not {action}: {error}") from error


@functools.cache
def all_devices() -> list[cl.Device]:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: setattr(Process, "is_forked", True))
    found: list[cl.Device] = []
    # Having no platform, or a platform with no device, is reported as an error.
    with signals_kept(), environment_kept(), contextlib.suppress(cl.Error):
        _name_packaged_driver()
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                found += platform.get_devices()
    return found


def _name_packaged_driver() -> None:
    """Intel's wheel does not register its driver."""
    files = (file for package in metadata.distributions(name="intel-opencl-rt") for file in package.files or ())
    libraries = [os.path.normpath(str(file.locate())) for file in files if file.name == "libintelocl.so"]
    if libraries and "OCL_ICD_VENDORS" not in os.environ:
        os.environ.setdefault("OCL_ICD_FILENAMES", libraries[0])
