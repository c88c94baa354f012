"""The SHA-256 of a model's constants, without reading them at every start.

A constant that lies in a mapped file is hashed once, and its digest is kept in the cache under the file's stamp: what
the system says of its identity, size and times. Any write to the file changes the stamp.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import time
from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

import numpy as np

from delegate.cache import Cache, key_of, name_of
from delegate.graph import Array
from delegate.mapping import MappedFile, read_only_maps

_LEAST_REMEMBERED = 16 * 1024
"""Bytes that take longer to hash than to look up."""
_SETTLING_NANOSECONDS = 2 * 10**9
"""File systems round their times, by as much as this. Until it has passed, a second write may leave the same stamp."""
_CHUNK_BYTES = 2**20


class _Stamp(NamedTuple):
    device: int
    inode: int
    size: int
    modified: int
    changed: int


class _File:
    """The digests of spans of a file, by "offset+size"."""

    def __init__(self, path: str, stamp: _Stamp, cache: Cache) -> None:
        self.path, self.stamp, self.key = path, stamp, key_of("digests", path, stamp)
        self.is_settled = time.time_ns() - stamp.changed > _SETTLING_NANOSECONDS
        self.digests: dict[str, str] = json.loads(bytes(cache.get(self.key) or b"{}"))
        self.has_news = False


class Digests:
    """Of the arrays of one graph, at one moment."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._files: dict[tuple[str, int], _File | None] = {}
        self._known: dict[int, tuple[Array, str]] = {}
        self._unstamped: list[Array] = []

    def of(self, array: Array) -> str:
        if id(array) not in self._known:
            self._known[id(array)] = array, self._digest(array)
        return self._known[id(array)][1]

    def arrays(self, least_bytes: int) -> dict[str, Array]:
        """Those that were hashed and are large and contiguous, by their digests."""
        return {name: x for x, name in self._known.values() if x.nbytes >= least_bytes and x.flags.c_contiguous}

    def still_hold(self) -> bool:
        """Whether no array has changed since it was hashed, as when a model's file is overwritten."""
        if any(file and _stamp(file.path) != file.stamp for file in self._files.values()):
            return False
        again = Digests(self._cache)
        return all(again.of(array) == self.of(array) for array in self._unstamped)

    def save(self) -> None:
        for file in self._files.values():
            if file and file.has_news and file.is_settled and _stamp(file.path) == file.stamp:
                self._cache.put(file.key, json.dumps(file.digests).encode())

    @functools.cached_property
    def _maps(self) -> list[MappedFile]:
        return read_only_maps()

    def _digest(self, array: Array) -> str:
        file, offset = (
            self._origin(array) if array.nbytes >= _LEAST_REMEMBERED and array.flags.c_contiguous else (None, 0)
        )
        if file is None or not file.is_settled:
            self._unstamped.append(array)
        if file is None:
            return bytes_digest(array)
        if (span := f"{offset}+{array.nbytes}") not in file.digests:
            if (digest := _span_digest(file, offset, array.nbytes)) is None:
                self._unstamped.append(array)
                return bytes_digest(array)
            file.digests[span], file.has_news = digest, True
        return file.digests[span]

    def _origin(self, array: Array) -> tuple[_File | None, int]:
        """The file that the array is mapped from, if that still has its name, and the offset in it."""
        address = array.ctypes.data
        position = bisect_right(self._maps, address, key=lambda mapped: mapped.start)
        if not position or address + array.nbytes > (mapped := self._maps[position - 1]).end:
            return None, 0
        if (key := (mapped.path, mapped.inode)) not in self._files:
            stamp = _stamp(mapped.path)
            self._files[key] = _File(mapped.path, stamp, self._cache) if stamp and stamp.inode == mapped.inode else None
        return self._files[key], mapped.offset + address - mapped.start


def bytes_digest(array: Array) -> str:
    """An axis that is broadcast counts once."""
    if not array.flags.c_contiguous:
        array = np.ascontiguousarray(array[(*(slice(None if stride else 1) for stride in array.strides), ...)])
    return name_of(array.reshape(-1).view(np.uint8).data)


def _span_digest(file: _File, offset: int, size: int) -> str | None:
    """Read through a small buffer, since going through the map would make all of a large table resident."""
    digest = hashlib.sha256()
    try:
        with Path(file.path).open("rb", buffering=0) as stream:
            stream.seek(offset)
            while size and (chunk := stream.read(min(size, _CHUNK_BYTES))):
                digest.update(chunk)
                size -= len(chunk)
            return digest.hexdigest() if _stamp(stream.fileno()) == file.stamp else None
    except OSError:
        return None


def _stamp(file: str | int) -> _Stamp | None:
    try:
        status = os.stat(file)  # noqa: PTH116  # It may be a descriptor.
    except OSError:
        return None
    return _Stamp(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
