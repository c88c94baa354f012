"""The plans of one partition: found in the cache, or else compiled and put there."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from delegate import passes
from delegate.cache import key_of
from delegate.compiler.plan import Plan, Weight
from delegate.compiler.target import Target
from delegate.delegation.caching.digests import Digests
from delegate.delegation.caching.fingerprints import fingerprint
from delegate.delegation.caching.origins import Deferred, Note
from delegate.delegation.caching.plan_format import read_plan, write_plan
from delegate.devices.interface import Storage
from delegate.errors import ModelError
from delegate.graph import Array, Graph
from delegate.importing import without_collections

if TYPE_CHECKING:
    from delegate.compiler.checking.checkpoints import Checkpoint

_LEAST_BORROWED = 2**20
"""Bytes from which a constant that needs no packing is used where the model has it."""


class PlanCache:
    """For a graph with inferred shapes, whose last `states` inputs and outputs are its state.

    Options reach a plan only through the graph's nodes and the target, so a key needs no more of them.
    """

    def __init__(
        self,
        graph: Graph,
        states: int,
        storage: Storage,
        deferred: Deferred | None = None,
        callees: Sequence[Graph] = (),
    ) -> None:
        """`callees` are the model's subgraphs, if the graph still calls any."""
        self._given, self._deferred, self.states, self._callees = graph, deferred, states, callees
        self._cache, self._store = storage
        self._digests = Digests(self._cache)
        self._note = Note(self._cache, deferred and deferred.origin, "fingerprint")
        self._fingerprint = self._note.read()
        self._is_examined = False
        if self._fingerprint:
            for data in _large_constants(graph):
                self._digests.of(data)
            self._borrow()
        else:
            self._examine()

    @functools.cached_property
    def graph(self) -> Graph:
        return self._deferred.expanded(self._given) if self._deferred else self._given

    def find(self, target: Target) -> Plan | None:
        if self._fingerprint and (content := self._cache.get(self._key(target))) is not None:
            with contextlib.suppress(ModelError):
                return read_plan(content, self._weight)
        return None

    def compile(self, target: Target, checkpoints: list[Checkpoint] | None = None) -> Plan:
        if not self._is_examined:
            self._examine()
        with without_collections():
            from delegate.compiler import pipeline  # A warm start does without the compiler.

            plan = pipeline.compile_graph(optimized(self.graph), target, self, self.states, checkpoints)
        # Constants that changed meanwhile have made a plan for some other model than the key names.
        if self._fingerprint and self._digests.still_hold():
            self._cache.put(self._key(target), *write_plan(plan))
        return plan

    def key_for(self, target: Target) -> str | None:
        """What tells this plan from all others, or None if nothing can."""
        return self._key(target) if self._fingerprint else None

    def add(self, data: Array) -> Weight:
        """Where the compiler puts each large constant."""
        return self._by_span.get(_span(data)) or self._store.add(data)

    def _examine(self) -> None:
        graph, self._is_examined = self.graph, True
        parts = [(each.inputs, each.nodes, each.outputs) for each in (graph, *self._callees)]
        self._fingerprint = fingerprint(self.states, parts, digest=self._digests.of)
        self._borrow()
        # Whoever reads the note will find only the constants that the graph has before it is expanded.
        at_hand = set(map(id, _large_constants(self._given)))
        if self._fingerprint and all(id(hashed.array) in at_hand for hashed in self._digests.large(_LEAST_BORROWED)):
            self._note.write(self._fingerprint)

    def _borrow(self) -> None:
        self._digests.save()
        self._borrowed = {
            hashed.digest: Weight(hashed.digest, hashed.array.reshape(-1).view(np.uint8), hashed.still_holds)
            for hashed in self._digests.large(_LEAST_BORROWED)
            if hashed.array.flags.aligned
        }
        self._by_span = {_span(weight.data): weight for weight in self._borrowed.values()}

    def _weight(self, name: str, size: int) -> Weight:
        if (weight := self._borrowed.get(name) or self._store.find(name, size)) is None:
            raise ModelError("a weight of the plan is no longer in the cache")
        return weight

    def _key(self, target: Target) -> str:
        return key_of("plan", self._fingerprint, fingerprint(target))


def optimized(graph: Graph) -> Graph:
    """A copy, since plans are filed under the graph as it came."""
    passes.optimize(copy := graph.copy())
    return copy


def _large_constants(graph: Graph) -> list[Array]:
    return [x.data for x in graph.tensors if x.data is not None and x.data.nbytes >= _LEAST_BORROWED]


def _span(data: Array) -> tuple[int, int]:
    return data.ctypes.data, data.nbytes
