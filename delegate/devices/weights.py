"""The weight store: each packed weight once, in memory and in the cache, whichever plans name it."""

from __future__ import annotations

import weakref

import numpy as np

from delegate.alignment import zeroed_pages
from delegate.cache import Cache, name_of
from delegate.compiler.plan import Weight
from delegate.graph import Array


class WeightStore:
    """A weight stays in memory for as long as a plan names it. Large ones are mapped, so processes share them too."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._held: weakref.WeakValueDictionary[str, Weight] = weakref.WeakValueDictionary()

    def add(self, data: Array) -> Weight:
        content = data.view(np.uint8)
        if not content.flags.writeable:
            content = content.copy()  # It may lie in a mapped file, which could change between hashing and writing.
        name = name_of(content.data)
        if (stored := self._cache.get_blob(name, len(content))) is None:
            self._cache.put_blob(name, content.data)
            stored = self._cache.get_blob(name, len(content))
        if stored is None:
            stored = zeroed_pages(len(content))[: len(content)]
            stored[:] = content
        return self._held.setdefault(name, Weight(name, stored))

    def find(self, name: str, size: int) -> Weight | None:
        if (held := self._held.get(name)) is not None:
            return held
        stored = self._cache.get_blob(name, size)
        return None if stored is None else self._held.setdefault(name, Weight(name, stored))
