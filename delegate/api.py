"""The delegate as users meet it: one object for our own Interpreter and for LiteRT's."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from pathlib import Path

from delegate.delegation.delegate import Delegate as PlainDelegate
from delegate.host import library_path, native_delegate, read_options


class OpenCLDelegate(PlainDelegate):
    """Pass it in `experimental_delegates` to our Interpreter, or to that of LiteRT, tflite-runtime or TensorFlow.

    The keywords are the fields of `Options`. Raises ValueError for a bad option, and DeviceError if a device that was
    asked for is not found.
    """

    def _get_native_delegate_pointer(self) -> int:
        """All that a host's Interpreter asks of a delegate."""
        return self._native_address

    @functools.cached_property
    def _native_address(self) -> int:
        return native_delegate(self)


class Delegate(OpenCLDelegate):
    """LiteRT's `Delegate`, for `library_path()` alone. Options are given as `load_delegate` takes them."""

    def __init__(self, library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> None:
        if Path(library).resolve() != Path(library_path()).resolve():
            raise ValueError("only delegate.library_path() can be loaded here; other delegates need LiteRT itself")
        super().__init__(**vars(read_options({str(key): str(value) for key, value in (options or {}).items()})))


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> Delegate:
    """LiteRT's `load_delegate`, for `library_path()` alone. Raises ValueError if the delegate cannot be loaded."""
    try:
        return Delegate(library, options)
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"Failed to load delegate from {os.fspath(library)}\n{error}") from error
