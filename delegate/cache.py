"""A bounded folder of checked entries that processes share without locks. Its failures only cost time."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import mmap
import os
import re
import zlib
from pathlib import Path

import platformdirs

MOST_BYTES = 2 * 2**30
_LEAST_CHARGE = 64 * 1024
"""What a small entry counts for, so that the number of files is bounded too."""
_LEAST_MAPPED = 2**20
"""A map keeps a file descriptor open, and a model may have thousands of small partitions."""
_CHECKSUM_BYTES = 4
_OWN_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16})?")

_logger = logging.getLogger(__name__)


def key_of(*parts: object) -> str:
    """For parts whose `repr` tells all about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def default_folder() -> Path:
    return platformdirs.user_cache_path("delegate")


class Cache:
    """Entries are replaced whole and never edited, so a reader's map stays good whatever other processes do."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "compiled"
        self._untrimmed_bytes = MOST_BYTES

    def get(self, key: str) -> memoryview | None:
        """None if the entry is missing or damaged. A large one is mapped, and so begins a page."""
        path = self._folder / key
        try:
            with path.open("rb") as file:
                is_large = os.fstat(file.fileno()).st_size >= _LEAST_MAPPED
                content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if is_large else file.read())
        except OSError:
            return None
        payload = content[:-_CHECKSUM_BYTES]
        if content[-_CHECKSUM_BYTES:] != _checksum(key, payload):
            _logger.info("%s is damaged, and is made anew.", path)
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return payload

    def put(self, key: str, *parts: bytes | memoryview) -> None:
        """The entry is the parts, joined. There is no sync: a write that a crash cuts short fails the checksum."""
        if (size := sum(map(len, parts))) > MOST_BYTES // 2:
            return
        draft = self._folder / f"{key}.{os.urandom(8).hex()}"
        try:
            # Entries hold code that will run, so others must not be able to write them.
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with draft.open("xb") as file:
                file.writelines([*parts, _checksum(key, *parts)])
            draft.replace(self._folder / key)
            self._charge(size)
        except OSError as error:
            _logger.info("The cache cannot be written, so the next process compiles again: %s", error)
            with contextlib.suppress(OSError):
                draft.unlink()

    def _charge(self, size: int) -> None:
        """Listing the folder takes time, so a process does it at its first write and then once in a while."""
        self._untrimmed_bytes += max(size, _LEAST_CHARGE)
        if self._untrimmed_bytes > (slack := MOST_BYTES // 16):
            self._untrimmed_bytes = 0
            self._trim(MOST_BYTES - slack)

    def _trim(self, room: int) -> None:
        """Keep the entries that were used last. The drafts of processes that died age like the rest."""
        entries = []
        for path in self._folder.iterdir():
            with contextlib.suppress(OSError):
                if _OWN_NAME.fullmatch(path.name):
                    entries.append(((status := path.stat()).st_mtime_ns, status.st_size, path.name))
        for _, size, name in sorted(entries, reverse=True):
            room -= max(size, _LEAST_CHARGE)
            if room < 0:
                with contextlib.suppress(OSError):
                    (self._folder / name).unlink()


def _checksum(key: str, *parts: bytes | memoryview) -> bytes:
    checksum = zlib.crc32(key.encode())
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum.to_bytes(_CHECKSUM_BYTES, "little")
