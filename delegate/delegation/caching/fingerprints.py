"""Digests of all that a compiled plan depends on."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import hashlib
import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from delegate.graph import Array, Tensor
from delegate.version import VERSION

_PLAIN = frozenset({int, float, bool, str, bytes, type(None)})
_LEAST_REMEMBERED = 4096
"""Bytes that take longer to hash than to look up."""


def _generator() -> bytes:
    """Any edit to the package may change what it generates. NumPy folds the constants."""
    package = Path(__file__).parents[2]
    digest = hashlib.sha256(f"{VERSION} {np.__version__}".encode())
    for folder, folders, names in os.walk(package):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith((".py", ".pyc", ".cl"))):
            with contextlib.suppress(OSError):  # An editor's lock file is a link to nowhere.
                digest.update(Path(folder, name).read_bytes())
    return digest.digest()


GENERATOR = _generator()
"""Taken at import, so that it describes the code that runs even if the package is upgraded meanwhile."""


class _ForeignError(Exception):
    """An object that is not ours, such as a user's own op: no digest covers its code."""


class Fingerprints:
    """Hashes each large array once, so arrays must not change while it is in use."""

    def __init__(self) -> None:
        self._arrays: dict[int, tuple[weakref.ref[Array], bytes]] = {}

    def of(self, *things: object) -> bytes | None:
        """Equal for graphs, nodes and records that differ only in the names of tensors. None if it cannot be told."""
        try:
            return hashlib.sha256(GENERATOR + repr(self._plain(things, {})).encode()).digest()
        except _ForeignError:
            return None

    def _plain(self, thing: Any, seen: dict[Tensor, int]) -> Any:
        """Nested lists of plain values. It follows every field, so a new one cannot be forgotten."""
        if type(thing) in _PLAIN or isinstance(thing, enum.Enum):
            return thing
        if isinstance(thing, Tensor):
            if thing in seen:
                return {seen[thing]}
            seen[thing] = len(seen)
            return [self._plain(value, seen) for name, value in vars(thing).items() if name != "name"]
        if isinstance(thing, tuple | list):
            return [each if type(each) in _PLAIN else self._plain(each, seen) for each in thing]
        if isinstance(thing, np.ndarray | np.generic):
            return thing.dtype.str, thing.shape, thing.strides, self._digest(np.asarray(thing))
        if isinstance(thing, dict):
            return "dict", self._plain(list(thing.items()), seen)
        kind = type(thing)
        if not dataclasses.is_dataclass(kind) or not kind.__module__.startswith("delegate."):
            raise _ForeignError
        values = [getattr(thing, field.name) for field in dataclasses.fields(kind)]
        return kind.__module__, kind.__name__, self._plain(values, seen)

    def _digest(self, array: Array) -> bytes:
        if array.dtype.hasobject:
            return hashlib.sha256(repr(self._plain(array.tolist(), {})).encode()).digest()
        if (known := self._arrays.get(id(array))) and known[0]() is array:
            return known[1]
        distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        digest = hashlib.sha256(np.ravel(distinct).view(np.uint8).data).digest()
        if array.nbytes >= _LEAST_REMEMBERED:
            self._arrays[id(array)] = weakref.ref(array), digest
        return digest
