"""OpenCL drivers as they affect a process: whether any is installed for a GPU, and undoing what they do to it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from delegate.mapping import libc

FORKED = "this process was forked after its parent had used OpenCL, and drivers do not survive that"
_CPU_DRIVERS = ("pocl", "libintelocl")
_ACTION_BYTES = 256
"""Room for a `struct sigaction` on any system. It begins with the handler."""


def may_have_gpu() -> bool:
    """On Linux the loader's lists tell, with no driver loaded."""
    if sys.platform != "linux":
        return True
    libraries = os.environ.get("OCL_ICD_FILENAMES", "").split(":")
    named = os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OPENCL_VENDOR_PATH")
    for place in map(Path, [named] if named else ["/etc/OpenCL/vendors", f"{sys.prefix}/etc/OpenCL/vendors"]):
        try:
            libraries += [file.read_text(errors="replace") for file in place.glob("*.icd")]
        except OSError:
            return True
        if named and not place.is_dir():
            libraries.append(named)
    return any(library.strip() and not any(name in library for name in _CPU_DRIVERS) for library in libraries)


@contextlib.contextmanager
def environment_kept() -> Iterator[None]:
    """For importing pyopencl and listing drivers. The loader reads its variables once, at the first query."""
    ours = ("PYOPENCL_HOME", "OCL_ICD_FILENAMES", "CPU_MAX_COMPUTE_UNITS")
    before = {name: os.environ.get(name) for name in ours}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def signals_kept() -> Iterator[None]:
    """The LLVM within a driver installs handlers for some fifteen signals when it is loaded, opened or first used."""
    if sys.platform == "win32":
        yield
        return
    before = {number: (signal.getsignal(number), _action(number)) for number in signal.valid_signals()}
    try:
        yield
    finally:
        for number, (python_handler, action) in before.items():
            # A handler that the user's main thread has set meanwhile stays.
            if _handler(_action(number)) != _handler(action) and signal.getsignal(number) is python_handler:
                libc().sigaction(int(number), action, None)


def _action(number: int) -> ctypes.Array[ctypes.c_char]:
    action = ctypes.create_string_buffer(_ACTION_BYTES)
    libc().sigaction(int(number), None, action)
    return action


def _handler(action: ctypes.Array[ctypes.c_char]) -> bytes:
    return action.raw[: ctypes.sizeof(ctypes.c_void_p)]
