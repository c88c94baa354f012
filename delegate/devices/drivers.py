"""OpenCL drivers as they affect a process: whether any is installed for a GPU, and undoing what they do to it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import platform
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from delegate.mapping import libc

FORKED = "this process was forked after its parent had used OpenCL, and drivers do not survive that"
_CPU_DRIVERS = ("pocl", "libintelocl")
_SET_FOR_LOADER = ("PYOPENCL_HOME", "OCL_ICD_FILENAMES", "CPU_MAX_COMPUTE_UNITS")
_DEVICE_NODES = ("nvidia[0-9]*", "mali*", "kgsl*", "dri/renderD*")
_SETTINGS = re.compile(r"RUSTICL_|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK")
"""The variables that decide which GPUs a driver shows."""
_ACTION_BYTES = 256
"""Room for a `struct sigaction` on any system. It begins with the handler."""


def may_have_gpu() -> bool:
    """On Linux the loader's lists tell, with no driver loaded."""
    return sys.platform != "linux" or bool(_gpu_libraries())


def gpu_setup() -> object:
    """What changes when the machine's GPUs or their drivers do, as far as can be told with no driver loaded.

    Most drivers are registered by a bare name. Installing or upgrading one of those rewrites the linker's cache.
    """
    libraries, cards = _gpu_libraries(), []
    for path in sorted(Path("/sys/class/drm").glob("renderD*/device/uevent")):
        with contextlib.suppress(OSError):
            cards.append(path.read_bytes())
    nodes = sorted(path.name for pattern in _DEVICE_NODES for path in Path("/dev").glob(pattern))
    times = [Path(name).stat().st_mtime for name in (*libraries, "/etc/ld.so.cache") if os.access(name, os.F_OK)]
    settings = sorted((name, value) for name, value in os.environ.items() if _SETTINGS.match(name))
    return platform.system(), platform.release(), libraries, times, cards, nodes, settings


def _gpu_libraries() -> list[str]:
    libraries = os.environ.get("OCL_ICD_FILENAMES", "").split(":")
    named = os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OPENCL_VENDOR_PATH")
    for place in map(Path, [named] if named else ["/etc/OpenCL/vendors", f"{sys.prefix}/etc/OpenCL/vendors"]):
        for file in [place] if place.suffix == ".icd" else sorted(place.glob("*.icd")):
            with contextlib.suppress(OSError):  # The loader cannot read it either.
                libraries.append(os.fsdecode(file.read_bytes()).strip())
        if named and not place.exists():
            libraries.append(named)
        elif place.suffix != ".icd" and place.is_file():
            libraries.append(str(place))
    return [x for x in libraries if x and not any(name in Path(x).name for name in _CPU_DRIVERS)]


@contextlib.contextmanager
def environment_kept() -> Iterator[None]:
    """For importing pyopencl, and listing and opening drivers. They read their variables once.

    Drivers set variables in C, which `os.environ` does not show, though child processes inherit them.
    """
    before = {name: os.environ.get(name) for name in _SET_FOR_LOADER}
    in_python, in_c = dict(os.environ), c_environment()
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        for name, _ in in_c.items() ^ c_environment().items():
            # What the user's other threads have set meanwhile stays.
            if os.environ.get(name) == in_python.get(name):
                if name in in_c:
                    os.putenv(name, in_c[name])
                else:
                    os.unsetenv(name)


def c_environment() -> dict[str, str]:
    """The environment as C sees it. Only Linux's drivers are known to change it."""
    if sys.platform != "linux":
        return {}
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(libc(), "environ")
    texts: list[str] = []
    while entries and (entry := entries[len(texts)]) is not None:
        texts.append(os.fsdecode(entry))
    return dict(text.partition("=")[::2] for text in texts)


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
