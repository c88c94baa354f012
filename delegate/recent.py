"""Keeping what was made for the input shapes that were used last."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

SHAPES_KEPT = 8
_Value = TypeVar("_Value")


class Recent(Generic[_Value]):
    """A least-recently-used cache. `functools.lru_cache` on a method would keep its owner alive in a cycle."""

    def __init__(self) -> None:
        self._values: dict[Hashable, _Value] = {}

    def get(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        self._values[key] = value = self._values.pop(key) if key in self._values else make()
        if len(self._values) > SHAPES_KEPT:
            del self._values[next(iter(self._values))]
        return value
