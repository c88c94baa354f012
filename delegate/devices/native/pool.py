"""The process's worker threads. pool.c has their loop; here they are started, when a run first needs them."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Iterator
from ctypes import c_int, c_ulong, c_void_p
from typing import Any

from delegate.alignment import aligned_zeros
from delegate.compiler.codegen.prelude import resource
from delegate.devices.native.backoff import Backoff
from delegate.devices.native.cores import usable_cores
from delegate.devices.native.libraries import Unit

MOST_WORKERS = 255
PAUSE = """
#ifdef __x86_64__
#define PAUSE() __builtin_ia32_pause()
#else
#define PAUSE() __asm__ volatile("isb")
#endif
"""
"""Some 30 to 140 cycles in which the core's other thread may run. Arm's own hint, `yield`, takes no time at all."""
_IDLE_SPINS = 4096
"""Before a worker sleeps: about 0.1 ms, which spans the Python between two invokes."""
_JOINING_SPINS = 1024
SOURCE = "pool"


def pool_units() -> list[Unit]:
    constants = {"MOST_WORKERS": MOST_WORKERS, "IDLE_SPINS": _IDLE_SPINS, "JOINING_SPINS": _JOINING_SPINS}
    definitions = "".join(f"#define {name} {value}\n" for name, value in constants.items())
    return [Unit("c", definitions + PAUSE + resource("delegate.devices.native", "pool.c"))]


class Pool:
    """It is never freed, since its threads never end. A forked child has none of them, and starts its own."""

    _instance: Pool | None = None
    _size: int
    _backoff: Backoff
    _limit: int
    _lock: threading.Lock

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        library.run.argtypes = [c_void_p, c_void_p, c_void_p, c_int, c_int]
        library.add_worker.restype, library.add_worker.argtypes = c_void_p, [c_void_p] * 3
        self._memory = aligned_zeros((library.pool_bytes(),))
        self._address = c_void_p(self._memory.ctypes.data)
        self._reset()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    @classmethod
    def of_process(cls, library: ctypes.CDLL) -> Pool:
        if cls._instance is None:
            cls._instance = cls(library)
        return cls._instance

    def run(self, function: c_void_p, argument: Any, count: int) -> bool:
        """Call `function(argument, index)` for each index below `count`, on as many threads as pay at present.

        If no worker pays, do nothing and return False.
        """
        if wanted := self._backoff.allowed(count - 1):
            self._backoff.note(wanted, has_stalled=self.run_with(function, argument, count, wanted))
        return wanted > 0

    def run_with(self, function: c_void_p, argument: Any, count: int, wanted: int) -> bool:
        """The same with this many workers, if they are idle. Returns whether one of them held the others up."""
        if self._size < wanted:
            self._grow(wanted - self._size)
        lacking: int = self._library.run(self._address, function, argument, count, wanted)
        if lacking > 0:
            self._grow(lacking)
        return lacking < 0

    def _grow(self, count: int) -> None:
        """Start up to `count` more workers. With the callers, more threads than cores would only take turns."""
        if self._size >= self._limit:
            return
        with self._lock, _signals_blocked():
            self._limit = min(usable_cores() - 1, MOST_WORKERS)
            for _ in range(min(count, self._limit - self._size)):
                worker = self._library.add_worker(self._address, _held_lock(), _held_lock())
                _python("PyThread_start_new_thread", c_ulong, c_void_p, c_void_p)(self._library.serve, worker)
                self._size += 1

    def _reset(self) -> None:
        self._memory[:] = 0
        self._backoff = Backoff()
        self._size, self._limit, self._lock = 0, MOST_WORKERS, threading.Lock()
        locking = ctypes.pythonapi.PyThread_acquire_lock, ctypes.pythonapi.PyThread_release_lock
        self._library.prepare(self._address, *locking)


def _python(name: str, result: type | None, *parameters: type) -> Any:
    """A function of Python's C interface. Setting types on `pythonapi`'s own would change them for the user too."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _held_lock() -> int:
    lock: int = _python("PyThread_allocate_lock", c_void_p)()
    _python("PyThread_acquire_lock", c_int, c_void_p, c_int)(lock, 1)
    return lock


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """A new thread inherits the mask. So signals go to the user's threads, whose waits they must interrupt."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
