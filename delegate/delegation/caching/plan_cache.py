"""Work of the compiler that is done once, and then found in the cache."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from delegate.cache import Cache, key_of
from delegate.compiler.pipeline import Cost, lowered_cost
from delegate.compiler.plan import Plan
from delegate.compiler.target import Target
from delegate.delegation.caching.fingerprints import Fingerprints
from delegate.delegation.caching.plan_format import read_plan, read_survey, write_plan, write_survey
from delegate.errors import ModelError
from delegate.graph import Graph, Node

_Record = TypeVar("_Record")


class PlanCache:
    """For the graphs of one interpreter, whose constants do not change. `device` tells the device and its driver."""

    def __init__(self, cache: Cache, device: str) -> None:
        self._cache, self._device, self._fingerprints = cache, device, Fingerprints()

    def plan(self, graph: Graph, target: Target, compile_graph: Callable[[Graph, Target], Plan]) -> Plan:
        """Options reach a plan only through the graph's nodes and the target, so the key needs no more of them."""
        fingerprint = self._fingerprints.of(self._device, target, graph.inputs, graph.nodes, graph.outputs)
        if fingerprint is None:
            return compile_graph(graph, target)
        if (plan := self._read(fingerprint.hex(), read_plan)) is None:
            plan = compile_graph(graph, target)
            self._cache.put(fingerprint.hex(), *write_plan(plan))
        return plan

    @contextlib.contextmanager
    def survey(self, graph: Graph) -> Iterator[Callable[[Node], Cost]]:
        """`lowered_cost` for the graph's nodes. One that is on record, or equal to an earlier one, is not lowered."""
        # The key only finds the record. Each cost in it is held under the fingerprint of its node.
        key = key_of("survey", [node.op.name for node in graph.nodes], [(x.name, x.shape) for x in graph.tensors])
        recorded, costs = self._read(key, read_survey) or {}, dict[bytes, Cost]()

        def cost_of(node: Node) -> Cost:
            if (fingerprint := self._fingerprints.of(node)) is None:
                return lowered_cost(node)
            costs[fingerprint] = costs.get(fingerprint) or recorded.get(fingerprint) or lowered_cost(node)
            return costs[fingerprint]

        yield cost_of
        if not costs.keys() <= recorded.keys():
            self._cache.put(key, write_survey(costs))

    def _read(self, key: str, read: Callable[[memoryview], _Record]) -> _Record | None:
        if (content := self._cache.get(key)) is not None:
            with contextlib.suppress(ModelError):
                return read(content)
        return None
