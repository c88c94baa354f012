"""The SHA-256 of a model's constants, without reading them at every start.

A constant that lies in a mapped file is hashed once, and its digest is kept in the cache under the file's stamp: what
the system says of its identity, size and times. It is kept only once any write would change the stamp.
"""

from __future__ import annotations

import errno
import functools
import hashlib
import json
import os
import time
from bisect import bisect_right
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from delegate.cache import Cache, key_of, name_of
from delegate.graph import Array
from delegate.mapping import MappedFile, is_in_memory, read_only_maps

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
        self.digests: dict[str, str] = json.loads(bytes(cache.get(self.key) or b"{}"))
        self.has_news = False
        self.shows_writes = bool(self.digests) or _watch_writes(path, stamp)
        """Whether any write from now on changes the stamp. Digests are kept only if that is so."""

    def digest_of(self, offset: int, size: int) -> str | None:
        """None if the file cannot be read, or has changed."""
        if (span := f"{offset}+{size}") not in self.digests and (digest := _span_digest(self, offset, size)):
            self.digests[span], self.has_news = digest, True
        return self.digests.get(span)

    def is_unchanged(self) -> bool:
        return _stamp(self.path) == self.stamp


class Hashed(NamedTuple):
    array: Array
    digest: str
    file: _File | None = None
    """The file that was read in place of the array, from `offset` on."""
    offset: int = 0

    def still_holds(self) -> bool:
        """Whether the array has not changed since it was hashed, as it does when a model's file is overwritten."""
        if self.file is None:
            return bytes_digest(self.array) == self.digest
        if self.file.shows_writes:
            return self.file.is_unchanged()
        return _span_digest(self.file, self.offset, self.array.nbytes) == self.digest


class Digests:
    """Of the arrays of one graph, at one moment."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._files: dict[tuple[str, int], _File | None] = {}
        self._known: dict[int, Hashed] = {}

    def of(self, array: Array) -> str:
        if id(array) not in self._known:
            self._known[id(array)] = self._hashed(array)
        return self._known[id(array)].digest

    def stamp_of(self, array: Array) -> Hashable:
        """Where the array lies in a file, and the stamp of that. None unless a change of its bytes would show."""
        file, offset = self._origin(array)
        return (file.key, offset, array.nbytes) if file and file.shows_writes else None

    def large(self, least_bytes: int) -> list[Hashed]:
        """The arrays that were hashed and are large and contiguous."""
        return [x for x in self._known.values() if x.array.nbytes >= least_bytes and x.array.flags.c_contiguous]

    def still_hold(self) -> bool:
        return all(hashed.still_holds() for hashed in self._known.values())

    def save(self) -> None:
        for file in self._files.values():
            if file and file.has_news and file.shows_writes and file.is_unchanged():
                self._cache.put(file.key, json.dumps(file.digests).encode())

    @functools.cached_property
    def _maps(self) -> list[MappedFile]:
        return read_only_maps()

    def _hashed(self, array: Array) -> Hashed:
        is_worth_keeping = array.nbytes >= _LEAST_REMEMBERED and array.flags.c_contiguous
        file, offset = self._origin(array) if is_worth_keeping else (None, 0)
        if file and (digest := file.digest_of(offset, array.nbytes)):
            return Hashed(array, digest, file, offset)
        return Hashed(array, bytes_digest(array))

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


def _watch_writes(path: str, stamp: _Stamp) -> bool:
    """Make sure that the next write changes the stamp. Returns False if that cannot be done.

    A write through a map sets the times only if its page has gone to disk since the last such write. So the pages are
    sent there now, which a file system in memory cannot do.
    """
    if time.time_ns() - stamp.changed <= _SETTLING_NANOSECONDS or is_in_memory(stamp.device):
        return False
    try:
        with Path(path).open("rb", buffering=0) as stream:
            os.fsync(stream.fileno())
    except OSError as error:
        return error.errno in (errno.EINVAL, errno.EROFS)  # As on a read-only image, which has nothing to send.
    return True


def _stamp(file: str | int) -> _Stamp | None:
    try:
        status = os.stat(file)  # noqa: PTH116  # It may be a descriptor.
    except OSError:
        return None
    return _Stamp(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
