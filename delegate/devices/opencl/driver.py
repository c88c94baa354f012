"""Loading the drivers, and turning their failures into ours."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from importlib import metadata

import pyopencl as cl

from delegate.errors import DeviceError

_LIBRARIES = "OCL_ICD_FILENAMES"
_FORKED = (
    "this process was forked after its parent had used OpenCL, and drivers do not survive that; "
    "start workers with multiprocessing's 'spawn' method"
)


class _Process:
    is_forked = False


def refuse_fork() -> None:
    if _Process.is_forked:
        raise DeviceError(_FORKED)


@contextlib.contextmanager
def translating(action: str) -> Iterator[None]:
    refuse_fork()
    try:
        yield
    except cl.Error as error:
        raise DeviceError(f"OpenCL could not {action}: {error}") from error


@functools.cache
def all_devices() -> list[cl.Device]:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: setattr(_Process, "is_forked", True))
    found: list[cl.Device] = []
    # Having no platform, or a platform with no device, is reported as an error.
    with _packaged_drivers(), contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                found += platform.get_devices()
    return found


@contextlib.contextmanager
def _packaged_drivers() -> Iterator[None]:
    """Intel's wheel does not register its driver. The loader reads this variable once, at the first query."""
    files = (file for package in metadata.distributions(name="intel-opencl-rt") for file in package.files or ())
    libraries = [os.path.normpath(str(file.locate())) for file in files if file.name == "libintelocl.so"]
    if not libraries or _LIBRARIES in os.environ or "OCL_ICD_VENDORS" in os.environ:
        yield
        return
    os.environ[_LIBRARIES] = libraries[0]
    try:
        yield
    finally:
        del os.environ[_LIBRARIES]
