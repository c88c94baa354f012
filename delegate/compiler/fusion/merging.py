"""Merging steps, so that intermediate values stay in registers.

There are two moves. Inlining puts a formula into the one step that reads its result. Sinking appends a formula to the
step that produces its last operand, or to each of those that produce its parts. Together they fuse activations,
residual adds, padding, concatenation and the copy to an output, with no rule for any op.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Protocol

from delegate.compiler.fusion.reindexing import as_epilogue, as_operand, as_prologue, is_cheap, pieces, unrolled
from delegate.compiler.ir.expressions import Expr, Load
from delegate.compiler.ir.steps import Step, Store, with_main_nodes
from delegate.compiler.ir.views import Buffer, View

# These bound the size of a kernel, and with it the time to build it and the depth of recursion over its expressions.
MOST_EXPRS = 160
MOST_VIEWS = 24
_MOST_PIECES = 32
_MOST_REPEATS = 3


class ProloguePays(Protocol):
    def __call__(self, plain: Step, fused: Step) -> bool:
        """Whether a contraction that computes its own left factor beats a plain one and a launch to make that."""


def fuse(steps: list[Step], outputs: Collection[Buffer], prologue_pays: ProloguePays | None = None) -> list[Step]:
    """Given `prologue_pays`, a contraction may compute its own left factor, to save a launch."""
    live, pinned = _without_dead_stores(steps, outputs)
    flow = _Dataflow(with_main_nodes(live), pinned)
    # An op's own formula comes together first. Otherwise its first half would sink into an early producer and be
    # stored in whatever wide type it has there.
    for position in reversed(flow.positions):
        flow.inline(position, across_nodes=False)
    for position in flow.positions:
        flow.repeat(position)
    for position in flow.positions:
        flow.sink(position)
    for position in reversed(flow.positions):
        flow.inline(position, across_nodes=True, prologues=prologue_pays is not None)
    if prologue_pays:
        for position in flow.positions:
            flow.recompute(position, prologue_pays)
    return list(flow.steps.values())


def _without_dead_stores(steps: list[Step], outputs: Collection[Buffer]) -> tuple[list[Step], set[Buffer]]:
    """Also the buffers that must exist in memory: the outputs, and both sides of each partial update."""
    needed, pinned, live = set(outputs), set(outputs), []
    for step in reversed(steps):
        if stores := [store for store in step.stores if store.view.buffer in needed]:
            live.append(step if len(stores) == len(step.stores) else replace(step, stores=stores))
            needed.update(view.buffer for view in live[-1].reads)
            if base := (updated := stores[0].view.buffer).base:
                needed.add(base)
                pinned.update((base, updated))
    return live[::-1], pinned


class _Dataflow:
    """Steps by their positions in the order, with the positions of the readers and writers of each buffer."""

    def __init__(self, steps: list[Step], pinned: set[Buffer]) -> None:
        self.steps = dict(enumerate(steps))
        self._pinned = pinned
        self._readers: defaultdict[Buffer, set[int]] = defaultdict(set)
        self._writers: defaultdict[Buffer, set[int]] = defaultdict(set)
        for position in self.steps:
            self._connect(position)

    @property
    def positions(self) -> list[int]:
        return list(self.steps)

    def inline(self, position: int, across_nodes: bool, prologues: bool = False) -> None:
        producer = self.steps[position]
        if producer.core or len(reads := self._sole_reads(producer)) != 1:
            return
        ((reader, read),) = reads.items()
        consumer = self.steps[reader]
        if not (across_nodes or consumer.nodes == producer.nodes):
            return
        if formula := as_operand(producer, consumer, read):
            self._absorb(position, {reader: _with_formula(consumer, read, formula)})
        elif prologues and is_cheap(producer) and (core := as_prologue(producer, consumer, read)):
            self._absorb(position, {reader: replace(consumer, core=core)})

    def recompute(self, position: int, pays: ProloguePays) -> None:
        """Make a short reduction the prologue of the one contraction that reads it."""
        producer = self.steps[position]
        if len(reads := self._sole_reads(producer)) != 1 or not (formula := unrolled(producer)):
            return
        ((reader, read),) = reads.items()
        consumer = self.steps[reader]
        if (core := as_prologue(formula, consumer, read)) and pays(consumer, fused := replace(consumer, core=core)):
            self._absorb(position, {reader: fused})

    def repeat(self, position: int) -> None:
        """Inline a shift by a computed amount, such as a mean, into all its readers. It can seldom sink."""
        producer = self.steps[position]
        if producer.core or not any(not view.is_constant and view.is_broadcast for view in producer.reads):
            return
        reads, merged = self._sole_reads(producer), {}
        if not 1 < len(reads) <= _MOST_REPEATS or not is_cheap(producer):
            return
        for reader, read in reads.items():
            if not (formula := as_operand(producer, self.steps[reader], read)):
                return
            merged[reader] = _with_formula(self.steps[reader], read, formula)
        self._absorb(position, merged)

    def sink(self, position: int) -> None:
        consumer = self.steps[position]
        # A partial update must stay behind the steps that write its base, and does not store where its view says.
        if consumer.core or consumer.scatters or not (writers := self._writers_of(consumer.reads)):
            return
        last = max(writers)
        if self.steps[last].is_closed:
            return
        whole = _fit(self.steps[last], consumer) and as_epilogue(consumer, self.steps[last])
        if not (epilogues := {last: whole} if whole else self._in_pieces(consumer, last)):
            return
        self._remove(position)
        main_nodes = consumer.main_nodes
        for writer, stores in epilogues.items():
            producer = self.steps[writer]
            wanted = [store for store in producer.stores if self._is_needed(store.view.buffer)]
            nodes, main_nodes = list(dict.fromkeys(producer.nodes + consumer.nodes)), producer.main_nodes + main_nodes
            self._replace(writer, Step(producer.shape, producer.core, wanted + stores, nodes, main_nodes))
            main_nodes = ()

    def _sole_reads(self, producer: Step) -> dict[int, View]:
        """Each reader of a step's only result, with its one view of it. Empty unless all have room for the step."""
        buffer = producer.stores[0].view.buffer
        if len(producer.stores) != 1 or buffer in self._pinned or len(self._writers[buffer]) != 1:
            return {}
        readers = sorted(self._readers[buffer])
        reads = [(reader, view) for reader in readers for view in self.steps[reader].reads if view.buffer is buffer]
        fits = len(reads) == len(readers) and all(_fit(producer, self.steps[reader]) for reader in readers)
        return dict(reads) if fits else {}

    def _absorb(self, position: int, merged: dict[int, Step]) -> None:
        """Remove a producer, and replace its readers by steps that do its work too."""
        producer = self._remove(position)
        main_nodes = producer.main_nodes
        for reader, step in merged.items():
            nodes = list(dict.fromkeys(producer.nodes + step.nodes))
            self._replace(reader, Step(step.shape, step.core, step.stores, nodes, main_nodes + step.main_nodes))
            main_nodes = ()

    def _in_pieces(self, consumer: Step, last: int) -> dict[int, list[Store]]:
        """An epilogue for each step that fills a part of what the consumer reads. Empty unless all can have one."""
        read = next(view for view in consumer.reads if last in self._writers[view.buffer])
        if not 1 < len(self._writers[read.buffer]) <= _MOST_PIECES:
            return {}
        writers = sorted(self._writers[read.buffer], reverse=True)
        parts = [view for writer in writers for view in self.steps[writer].writes if view.buffer is read.buffer]
        if len(writers) != len(parts) or not (cut := pieces(consumer, read, parts)):
            return {}
        epilogues = {}
        for writer, piece in zip(writers, cut, strict=True):
            earlier = self._writers_of(view for view in piece.reads if writer not in self._writers[view.buffer])
            is_ready, producer = all(other < writer for other in earlier), self.steps[writer]
            if not (is_ready and _fit(producer, consumer) and (stores := as_epilogue(piece, producer))):
                return {}
            epilogues[writer] = stores
        return epilogues

    def _writers_of(self, views: Iterable[View]) -> set[int]:
        return {writer for view in views for writer in self._writers[view.buffer]}

    def _is_needed(self, buffer: Buffer) -> bool:
        return buffer in self._pinned or bool(self._readers[buffer])

    def _replace(self, position: int, step: Step) -> None:
        self._disconnect(position)
        self.steps[position] = step
        self._connect(position)

    def _remove(self, position: int) -> Step:
        self._disconnect(position)
        return self.steps.pop(position)

    def _disconnect(self, position: int) -> None:
        for view in self.steps[position].reads:
            self._readers[view.buffer].discard(position)
        for view in self.steps[position].writes:
            self._writers[view.buffer].discard(position)

    def _connect(self, position: int) -> None:
        for view in self.steps[position].reads:
            self._readers[view.buffer].add(position)
        for view in self.steps[position].writes:
            self._writers[view.buffer].add(position)


def _fit(first: Step, second: Step) -> bool:
    views = len(first.reads) + len(first.stores) + len(second.reads) + len(second.stores)
    return views <= MOST_VIEWS and len(first.exprs) + len(second.exprs) <= MOST_EXPRS


def _with_formula(consumer: Step, read: View, formula: Expr) -> Step:
    return consumer.rewritten(lambda expr: formula if isinstance(expr, Load) and expr.view == read else expr)
