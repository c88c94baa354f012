"""A bounded folder of checked entries that processes share without locks. Its failures only cost time.

A record is filed under a key and ends in a checksum. A blob is filed under the SHA-256 of its bytes, and holds nothing
else, so that it can be mapped or loaded as it is.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import re
import shutil
import time
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import platformdirs
from numpy.typing import NDArray

from delegate.alignment import zeroed_pages
from delegate.mapping import mapped

LEAST_ROOM = 2 * 2**30
_DISK_SHARE = 10
"""The folder may grow to this part of its disk, if that is more."""
_LEAST_CHARGE = 64 * 1024
"""What a small entry counts for, so that the number of files is bounded too."""
_LEAST_SEALED = 256 * 1024
"""Bytes from which a blob is mapped, and is trusted by its seal rather than read to be hashed."""
_CHECKSUM_BYTES = 4
_OWN_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16})?")
_YEAR_2000 = 946_684_800

_logger = logging.getLogger(__name__)


def key_of(*parts: object) -> str:
    """For parts whose `repr` tells all about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def name_of(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def default_folder() -> Path:
    return platformdirs.user_cache_path("delegate")


class Cache:
    """Entries are replaced whole and never edited, so a reader's map stays good whatever other processes do."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._entries = folder, folder / "compiled"
        self._untrimmed_bytes = LEAST_ROOM
        self._used: set[str] = set()
        self._has_warned = False

    def get(self, key: str) -> memoryview | None:
        """A record. None if it is missing or damaged."""
        if (file := self._open(key)) is None:
            return None
        with file:
            content = memoryview(file.read())
        payload = content[:-_CHECKSUM_BYTES]
        return payload if self._accept(key, content[-_CHECKSUM_BYTES:] == _checksum(key, payload)) else None

    def put(self, key: str, *parts: bytes | memoryview) -> None:
        """A record of the parts, joined. There is no sync: a write that a crash cuts short fails the checksum."""
        self._write(key, [*parts, _checksum(key, *parts)], is_sealed=False)

    def get_blob(self, name: str, size: int) -> NDArray[np.uint8] | None:
        """Read-only bytes that begin a page. None if the blob is missing or damaged."""
        if (file := self._open(name)) is None:
            return None
        with file:
            if (status := os.fstat(file.fileno())).st_size != size:
                self._accept(name, False)
                return None
            if size >= _LEAST_SEALED:
                data = mapped(file, size)
            else:
                file.readinto((data := zeroed_pages(size)[:size]).data)  # type: ignore[attr-defined]
        is_sealed = size >= _LEAST_SEALED and status.st_mtime == _seal(name)
        return data if self._accept(name, is_sealed or name_of(data.data) == name) else None

    def blob_path(self, name: str) -> Path | None:
        """For code, which is read and checked every time. None if the blob is missing or damaged."""
        if (file := self._open(name)) is None:
            return None
        with file:
            return self._entries / name if self._accept(name, name_of(file.read()) == name) else None

    def put_blob(self, name: str, content: bytes | memoryview) -> None:
        self._write(name, [content], is_sealed=len(content) >= _LEAST_SEALED)

    def _open(self, name: str) -> BinaryIO | None:
        try:
            return (self._entries / name).open("rb")
        except PermissionError as error:
            if not self._has_warned:
                _logger.warning("The cache in %s cannot be read by this user: %s", self.folder, error.strerror)
            self._has_warned = True
        except OSError:
            pass
        return None

    def _accept(self, name: str, is_intact: bool) -> bool:
        """The time of last access tells which entries to keep. That of the last change may be a seal."""
        path = self._entries / name
        if not is_intact:
            _logger.info("%s is damaged, and is made anew.", path)
            return False
        self._used.add(name)
        with contextlib.suppress(OSError):
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
        return True

    def _write(self, name: str, parts: Iterable[bytes | memoryview], is_sealed: bool) -> None:
        draft = self._entries / f"{name}.{os.urandom(8).hex()}"
        try:
            # Entries hold code that will run, so others must not be able to write them.
            self._entries.mkdir(0o700, parents=True, exist_ok=True)
            with draft.open("xb") as file:
                file.writelines(parts)
                size = file.tell()
                if is_sealed:
                    file.flush()
                    os.fsync(file.fileno())
            if is_sealed:
                os.utime(draft, (time.time(), _seal(name)))
            draft.replace(self._entries / name)
            self._used.add(name)
            self._charge(size)
        except OSError as error:
            _logger.info("The cache cannot be written, so the next process compiles again: %s", error)
            with contextlib.suppress(OSError):
                draft.unlink()

    def _charge(self, size: int) -> None:
        """Listing the folder takes time, so a process does it at its first write and then once in a while."""
        self._untrimmed_bytes += max(size, _LEAST_CHARGE)
        if self._untrimmed_bytes > (slack := LEAST_ROOM // 16):
            self._untrimmed_bytes = 0
            self._trim(max(LEAST_ROOM, shutil.disk_usage(self._entries).total // _DISK_SHARE) - slack)

    def _trim(self, room: int) -> None:
        """Keep the entries that were used last, and all that this process uses. Drafts that were left age too."""
        entries = []
        for path in self._entries.iterdir():
            with contextlib.suppress(OSError):
                if _OWN_NAME.fullmatch(path.name):
                    entries.append(((status := path.stat()).st_atime_ns, status.st_size, path.name))
        for _, size, name in sorted(entries, reverse=True):
            room -= max(size, _LEAST_CHARGE)
            if room < 0 and name not in self._used:
                with contextlib.suppress(OSError):
                    (self._entries / name).unlink()


def _checksum(key: str, *parts: bytes | memoryview) -> bytes:
    checksum = zlib.crc32(key.encode())
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum.to_bytes(_CHECKSUM_BYTES, "little")


def _seal(name: str) -> int:
    """The modification time, long past, that a blob gets once it is safely on disk. Any later write removes it."""
    return _YEAR_2000 + 2 * int(name[:6], 16)
