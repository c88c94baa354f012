"""Which nodes of a subgraph lower, and what each costs: found in the cache, or else by lowering it alone."""

from __future__ import annotations

import contextlib

from delegate.cache import Cache, key_of
from delegate.compiler.plan import Cost
from delegate.delegation.caching.fingerprints import layer_fingerprint
from delegate.delegation.caching.plan_format import read_survey, write_survey
from delegate.errors import ModelError
from delegate.graph import Graph, Node


class SurveyCache:
    def __init__(self, graph: Graph, cache: Cache) -> None:
        # The key only finds the record. Each cost in it is held under the fingerprint of its node.
        self._key = key_of("survey", [node.op.name for node in graph.nodes], [(x.name, x.shape) for x in graph.tensors])
        self._cache, self._recorded, self._costs = cache, dict[bytes, Cost](), dict[bytes, Cost]()
        with contextlib.suppress(ModelError):
            self._recorded = read_survey(cache.get(self._key) or memoryview(b""))

    def cost_of(self, node: Node) -> Cost:
        """Raises UnsupportedError, with the reason, if the device cannot run the node. Its shapes must be inferred."""
        if (key := layer_fingerprint(node)) is None:
            return _lowered_cost(node)
        self._costs[key] = self._costs.get(key) or self._recorded.get(key) or _lowered_cost(node)
        return self._costs[key]

    def save(self) -> None:
        if not self._costs.keys() <= self._recorded.keys():
            self._cache.put(self._key, write_survey(self._costs))


def _lowered_cost(node: Node) -> Cost:
    from delegate.compiler import pipeline  # A warm start does without the compiler.

    return pipeline.lowered_cost(node)
