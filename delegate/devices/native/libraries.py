"""Loading shared libraries from the cache. Only one that is missing there needs the compiler."""

from __future__ import annotations

import _ctypes
import contextlib
import ctypes
import importlib.util
import sys
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from delegate.cache import Cache, key_of, name_of
from delegate.devices.native.processors import Processor
from delegate.errors import DeviceError
from delegate.source_digest import SOURCE_DIGEST


class Platform(NamedTuple):
    processor: Processor
    system: str = sys.platform


class Unit(NamedTuple):
    """A translation unit. What it marks EXPORTED can be called from outside the library."""

    language: Literal["c", "cl"]
    source: str


def zig_path() -> Path | None:
    """The program that holds clang and the linkers, if it is installed."""
    package = importlib.util.find_spec("ziglang")
    return (
        Path(package.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")
        if package and package.origin
        else None
    )


class Libraries:
    def __init__(self, cache: Cache, platform: Platform) -> None:
        self._cache, self._platform = cache, platform

    def has(self, source: object) -> bool:
        return self._cached(source) is not None

    def build(self, source: object, units: Callable[[], Sequence[Unit]]) -> bytes | None:
        """Put a library into the cache. Returns its bytes unless it was there already."""
        if self.has(source):
            return None
        from delegate.devices.native.toolchain import build_library  # A warm start does without it.

        content = build_library(units(), self._platform)
        self._cache.put_blob(name := name_of(content), content)
        self._cache.put(self._key(source), name.encode())
        return content

    def load(self, source: object, units: Callable[[], Sequence[Unit]]) -> ctypes.CDLL:
        """`source` tells all about `units`, however they are cut. The code is unloaded when the result is dropped."""
        path, content = self._cached(source), None
        if path is None:
            content, path = self.build(source, units), self._cached(source)
        try:
            library = _loaded(path, content)
        except OSError as error:
            raise DeviceError(f"the compiled code could not be loaded: {error}") from error
        unload = getattr(_ctypes, "FreeLibrary" if sys.platform == "win32" else "dlclose")
        # At exit, another thread may still be running a model.
        weakref.finalize(library, unload, library._handle).atexit = False
        return library

    def _cached(self, source: object) -> Path | None:
        name = self._cache.get(self._key(source))
        return None if name is None else self._cache.blob_path(bytes(name).decode())

    def _key(self, source: object) -> str:
        return key_of("library", SOURCE_DIGEST, self._platform.processor.name, self._platform.system, source)


def _loaded(path: Path | None, content: bytes | None) -> ctypes.CDLL:
    """A cache may be unwritable, or on a file system that runs no code. A temporary file then serves."""
    if path is not None:
        with contextlib.suppress(OSError):
            # Windows would add ".dll" to a name without a dot.
            return ctypes.CDLL(f"{path}." if sys.platform == "win32" else str(path))
        content = path.read_bytes()
    assert content is not None
    import tempfile  # A warm start does without it.

    with tempfile.TemporaryDirectory(prefix="delegate-", ignore_cleanup_errors=True) as folder:
        (copy := Path(folder, f"{name_of(content)}.library")).write_bytes(content)
        return ctypes.CDLL(str(copy))
