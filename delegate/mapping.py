"""Files in memory: mapping one, and finding the one that an array lies in."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import sys
import weakref
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray


class MappedFile(NamedTuple):
    """The addresses from `start` to `end` show the file from `offset` on."""

    start: int
    end: int
    offset: int
    inode: int
    path: str


def mapped(file: BinaryIO, size: int) -> NDArray[np.uint8]:
    """Read-only. Python's own maps each hold a descriptor open, and a model has hundreds of weights."""
    if sys.platform == "win32":
        return np.frombuffer(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ), np.uint8)
    address = libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == ctypes.c_void_p(-1).value:
        raise MemoryError(f"{size} bytes cannot be mapped: {os.strerror(ctypes.get_errno())}")
    memory = (ctypes.c_uint8 * size).from_address(address)
    # At exit, another thread may still be running a model.
    weakref.finalize(memory, libc().munmap, address, size).atexit = False
    return np.frombuffer(memoryview(memory).toreadonly(), np.uint8)


def read_only_maps() -> list[MappedFile]:
    """Those of this process, whoever made them, in order of address. Only Linux tells."""
    found = []
    with contextlib.suppress(OSError):
        for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).split("\n"):
            if len(fields := line.split(maxsplit=5)) == 6 and fields[1].startswith("r--") and fields[5][0] == "/":
                start, end = (int(address, 16) for address in fields[0].split("-"))
                found.append(MappedFile(start, end, int(fields[2], 16), int(fields[4]), fields[5]))
    return found


def is_in_memory(device: int) -> bool:
    """Whether the file system with this device number has no disk behind it. Only Linux tells."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
            if (fields := line.split())[2] == b"%d:%d" % (os.major(device), os.minor(device)):
                return fields[fields.index(b"-") + 1] in (b"tmpfs", b"ramfs", b"hugetlbfs")
    return False


@functools.cache
def libc() -> ctypes.CDLL:
    library, pointer, size, integer = ctypes.CDLL(None, use_errno=True), ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    library.mmap.restype, library.mmap.argtypes = pointer, [pointer, size, integer, integer, integer, ctypes.c_long]
    library.munmap.argtypes = [pointer, size]
    return library
