"""Keeping what was made for the input shapes that were used last."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

MOST_BYTES = 256 * 2**20
_LEAST_BYTES = 2**20
"""What any entry counts for, since its code and its Python objects are not weighed."""
_ALWAYS_KEPT = 2
_Value = TypeVar("_Value")


class Recent(Generic[_Value]):
    """A least-recently-used cache that is bounded by memory. `weigh` gives the bytes of a value."""

    def __init__(self, weigh: Callable[[_Value], int] = lambda value: 0) -> None:
        self._weigh, self._bytes = weigh, 0
        self._entries: dict[Hashable, tuple[_Value, int]] = {}

    def get(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        if (entry := self._entries.pop(key, None)) is None:
            entry = (value := make()), max(self._weigh(value), _LEAST_BYTES)
            self._bytes += entry[1]
        self._entries[key] = entry
        while self._bytes > MOST_BYTES and len(self._entries) > _ALWAYS_KEPT:
            self._bytes -= self._entries.pop(next(iter(self._entries)))[1]
        return entry[0]
