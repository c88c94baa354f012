"""The open plans of one partition. It has several only if the guards of the first have turned some input away."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from delegate.cache import key_of
from delegate.compiler.open_plan import Blanks, OpenPlan
from delegate.compiler.plan import Plan
from delegate.compiler.target import Target
from delegate.delegation.caching.plan_cache import PlanCache, optimized
from delegate.delegation.caching.plan_format import read_plan, write_plan
from delegate.devices.interface import Storage
from delegate.errors import ModelError, UnsupportedError
from delegate.graph import Graph, Shape, Tensor
from delegate.importing import without_collections

if TYPE_CHECKING:
    from delegate.compiler.checking.checkpoints import Checkpoint

MOST_PLANS = 4
Shapes = tuple[Shape, ...]


class History(NamedTuple):
    """What earlier processes have met. It bears only on which plans are tried first."""

    seen: list[Shapes]
    exact: list[Shapes]
    """Input shapes that have earned plans of their own."""


class OpenPlanCache(PlanCache):
    """Gives the plan for `shapes`, filled in from an open one. Set them, and `open_graphs`, before each use."""

    shapes: Shapes
    open_graphs: Sequence[Callable[[], Graph]]
    """Ways to give the graph open sizes, of which the last must serve `shapes`."""
    latest: OpenPlan
    """The one that the latest plan was filled in from."""

    def __init__(self, graph: Graph, callees: Sequence[Graph], storage: Storage) -> None:
        unshaped = graph.copy()
        for tensor in unshaped.tensors:
            if tensor.data is None:
                tensor.shape = ()
        super().__init__(unshaped, 0, storage, callees=callees)

    def find(self, target: Target) -> Plan | None:
        stored = (self._read(target, slot) for slot in range(MOST_PLANS if self._fingerprint else 0))
        return next(filter(None, map(self._filled, filter(None, stored))), None)

    def compile(self, target: Target, checkpoints: list[Checkpoint] | None = None) -> Plan:
        from delegate.compiler import pipeline  # A warm start does without the compiler.
        from delegate.compiler.checking.filling import filled

        for open_graph in self.open_graphs:
            found: list[Checkpoint] | None = None if checkpoints is None else []
            with without_collections():
                made = pipeline.compile_open(optimized(open_graph()), target, self, found)
            self._write(made, target)
            if plan := self._filled(made):
                if checkpoints is not None and (variables := made.blanks.formulas.at(self.shapes)) is not None:
                    checkpoints += filled(found or [], variables.tolist())
                return plan
        raise UnsupportedError("its sizes are too large")

    def history(self) -> History:
        content = self._fingerprint and self._cache.get(key_of("history", self._fingerprint))
        lists: Sequence[list[list[list[int]]]] = json.loads(bytes(content)) if content else ([], [])
        return History(*([tuple(map(tuple, shapes)) for shapes in each] for each in lists))

    def keep(self, history: History) -> None:
        if self._fingerprint:
            self._cache.put(key_of("history", self._fingerprint), json.dumps(history).encode())

    def _filled(self, open_plan: OpenPlan) -> Plan | None:
        if (sized := open_plan.at(self.shapes)) is None:
            return None
        self.latest, given = open_plan, self._given
        sides = (zip(given.inputs, self.shapes, strict=True), zip(given.outputs, sized.output_shapes, strict=True))
        inputs, outputs = (
            [Tensor(x.name, x.type, shape, quantization=x.quantization) for x, shape in side] for side in sides
        )
        # Trial data asks only for the ends of a graph.
        self.graph = Graph([*inputs, *outputs], [], inputs, outputs)
        return sized.plan

    def _read(self, target: Target, slot: int) -> OpenPlan | None:
        if (blanks := self._cache.get(self._slot_key(target, slot))) is None:
            return None
        if (content := self._cache.get(key_of(self._slot_key(target, slot), bytes(blanks)))) is not None:
            with contextlib.suppress(ModelError):
                return OpenPlan(read_plan(content, self._weight), Blanks.from_json(bytes(blanks)))
        return None

    def _write(self, made: OpenPlan, target: Target) -> None:
        """The plan is filed under its blanks, so two processes that take one slot cannot mix theirs."""
        if self._fingerprint and self._digests.still_hold():
            blanks, slots = made.blanks.to_json(), range(MOST_PLANS)
            held = (self._cache.get(self._slot_key(target, slot)) for slot in slots)
            slot = next((slot for slot, other in zip(slots, held, strict=True) if other in (None, blanks)), slots[-1])
            self._cache.put(key_of(self._slot_key(target, slot), blanks), *write_plan(made.plan))
            self._cache.put(self._slot_key(target, slot), blanks)

    def _slot_key(self, target: Target, slot: int) -> str:
        return key_of("open", self._key(replace(target, tuned={})), slot)
