"""Using pyopencl without its own caches, and without switching them off for the user.

Its lock stalls every later process if the holder is killed, and it fails where the home folder cannot be written.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import threading
from collections.abc import Iterator

import platformdirs
import pyopencl as cl

_LOCK = threading.Lock()


def _open_users_cache() -> None:
    """pyopencl does so when it makes its first kernel, and never if the cache is off then."""
    with contextlib.suppress(OSError):
        (folder := platformdirs.user_cache_path("pytools")).mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            importlib.import_module("pyopencl.invoker")
            return
    cl._PYOPENCL_NO_CACHE = True  # It could not work for the user either.


_open_users_cache()


@contextlib.contextmanager
def uncached() -> Iterator[None]:
    """For making programs and kernels. pyopencl has no public switch but the environment, which it reads only once."""
    with _LOCK:
        before, cl._PYOPENCL_NO_CACHE = cl._PYOPENCL_NO_CACHE, True
        try:
            yield
        finally:
            cl._PYOPENCL_NO_CACHE = before


def new_kernel(program: cl.Program, name: str) -> cl.Kernel:
    with uncached():
        return cl.Kernel(program, name)
