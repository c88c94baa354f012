"""Remembering what was worked out about a large graph under where it came from, so that a warm start need not walk it.

Plans are filed under fingerprints of their graphs, which hold wherever the model lies. An origin holds only for one
file as it is now, but costs nothing to find.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from delegate.cache import Cache, key_of
from delegate.delegation.caching.digests import Digests
from delegate.delegation.caching.fingerprints import fingerprint
from delegate.graph import Graph, Model

_LEAST_NODES = 40
"""A smaller model is examined in a few milliseconds."""


def origin_of(model: Model, cache: Cache) -> Hashable:
    """None unless the model is large, lies in a file whose changes show, and has no op whose code is the user's."""
    kinds = [type(node.op) for graph in model.subgraphs for node in graph.nodes]
    if model.content is None or len(kinds) < _LEAST_NODES:
        return None
    is_ours = all(kind.__module__.startswith("delegate.") for kind in set(kinds))
    return Digests(cache).stamp_of(np.frombuffer(model.content, np.uint8)) if is_ours else None


class Note:
    """A few bytes in the cache about a graph. With no origin, nothing is ever found or kept."""

    def __init__(self, cache: Cache, origin: Hashable, *subject: object) -> None:
        digest = fingerprint(origin, *subject) if origin else None
        self._cache, self._key = cache, digest and key_of("note", digest)

    def read(self) -> bytes | None:
        return bytes(content) if self._key and (content := self._cache.get(self._key)) else None

    def write(self, content: bytes) -> None:
        if self._key:
            self._cache.put(self._key, content)


class Deferred(NamedTuple):
    """Goes with a graph whose control flow has not been expanded, since the origin may lead straight to its plan."""

    origin: Hashable
    expand: Callable[[Graph], Graph]

    def expanded(self, graph: Graph) -> Graph:
        return self.expand(graph.copy())
