"""Merging steps, so that intermediate values stay in registers.

There are two moves. Inlining puts a formula into the one step that reads its result. Sinking appends a formula to the
step that produces its last operand, or to each of those that produce its parts. Together they fuse activations,
residual adds, padding, concatenation and the copy to an output, with no rule for any op.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeAlias

from delegate.compiler.fusion.reindexing import as_epilogue, as_operand, as_prologue, is_cheap, pieces, unrolled
from delegate.compiler.ir.steps import Expr, Step, Store, with_leads
from delegate.compiler.ir.views import Buffer, View

# These bound the size of a kernel, and with it the time to build it and the depth of recursion over its exprs.
MOST_EXPRS = 160
MOST_VIEWS = 24
_MOST_PIECES = 32
_MOST_REPEATS = 3

Judge: TypeAlias = Callable[[Step, Step], bool]
"""Given a contraction, and the same with a prologue, says whether that beats a launch to make the left factor."""


def fuse(steps: list[Step], outputs: Collection[Buffer], pays: Judge | None = None) -> list[Step]:
    """With a judge, a contraction may compute its own left factor, to save a launch."""
    flow = _Flow(with_leads(_without_dead_stores(steps, outputs)), outputs)
    # An op's own formula comes together first. Otherwise its first half would sink into an early producer and be
    # stored in whatever wide type it has there.
    for step in reversed(flow.steps):
        flow.inline(step, across_nodes=False)
    for step in flow.steps:
        flow.repeat(step)
    for step in flow.steps:
        flow.sink(step)
    for step in reversed(flow.steps):
        flow.inline(step, across_nodes=True, prologues=pays is not None)
    if pays:
        for step in flow.steps:
            flow.recompute(step, pays)
    return flow.steps


def _without_dead_stores(steps: list[Step], outputs: Collection[Buffer]) -> list[Step]:
    needed = set(outputs)
    for step in reversed(steps):
        step.stores = [store for store in step.stores if store.view.buffer in needed]
        if step.stores:
            needed.update(view.buffer for view in step.reads())
    return [step for step in steps if step.stores]


class _Flow:
    """Steps in order, with the readers and writers of each buffer."""

    def __init__(self, steps: list[Step], outputs: Collection[Buffer]) -> None:
        self._positions = {step: position for position, step in enumerate(steps)}
        self._outputs = set(outputs)
        self._readers: defaultdict[Buffer, set[Step]] = defaultdict(set)
        self._writers: defaultdict[Buffer, set[Step]] = defaultdict(set)
        self._reads: dict[Step, list[View]] = {}
        self._sizes: dict[Step, int] = {}
        for step in steps:
            self._connect(step)

    @property
    def steps(self) -> list[Step]:
        return list(self._positions)

    def inline(self, producer: Step, across_nodes: bool, prologues: bool = False) -> None:
        consumers = {} if producer.core else self._consumers(producer)
        if len(consumers) != 1:
            return
        ((consumer, read),) = consumers.items()
        if not (across_nodes or consumer.nodes == producer.nodes):
            return
        if formula := as_operand(producer, consumer, read):
            _put(formula, consumer, read)
        elif prologues and is_cheap(producer) and (core := as_prologue(producer, consumer, read)):
            consumer.core = core
        else:
            return
        self._absorb(producer, [consumer])

    def recompute(self, producer: Step, pays: Judge) -> None:
        """Make a short reduction the prologue of the one contraction that reads it."""
        if len(consumers := self._consumers(producer)) != 1 or not (formula := unrolled(producer)):
            return
        ((consumer, read),) = consumers.items()
        if (core := as_prologue(formula, consumer, read)) and pays(consumer, replace(consumer, core=core)):
            consumer.core = core
            self._absorb(producer, [consumer])

    def repeat(self, producer: Step) -> None:
        """Inline a shift by a computed amount, such as a mean, into all its readers. It can seldom sink."""
        if producer.core or not any(view.is_broadcast and not view.is_constant for view in self._reads[producer]):
            return
        consumers = self._consumers(producer)
        if 1 < len(consumers) <= _MOST_REPEATS and is_cheap(producer):
            formulas = {step: expr for step, read in consumers.items() if (expr := as_operand(producer, step, read))}
            if len(formulas) == len(consumers):
                for consumer, formula in formulas.items():
                    _put(formula, consumer, consumers[consumer])
                self._absorb(producer, list(consumers))

    def _consumers(self, producer: Step) -> dict[Step, View]:
        """Each reader of a step's only result, with its one view of it. Empty unless all have room for it."""
        buffer = producer.stores[0].view.buffer
        if len(producer.stores) != 1 or buffer in self._outputs or len(self._writers[buffer]) != 1:
            return {}
        readers = sorted(self._readers[buffer], key=self._positions.__getitem__)
        reads = [(step, view) for step in readers for view in self._reads[step] if view.buffer is buffer]
        return dict(reads) if len(reads) == len(readers) and all(self._fit(producer, x) for x in readers) else {}

    def _absorb(self, producer: Step, consumers: list[Step]) -> None:
        self._remove(producer)
        for consumer in consumers:
            self._disconnect(consumer)
            _share_nodes(consumer, producer, consumer)
            producer.leads = ()
            self._connect(consumer)

    def sink(self, consumer: Step) -> None:
        if consumer.core or not (writers := self._writers_of(self._reads[consumer])):
            return
        last = max(writers, key=self._positions.__getitem__)
        whole = self._fit(last, consumer) and as_epilogue(consumer, last)
        if not (epilogues := {last: whole} if whole else self._in_pieces(consumer, last)):
            return
        self._remove(consumer)
        for producer, stores in epilogues.items():
            wanted = [store for store in producer.stores if self._is_needed(store.view.buffer)]
            self._disconnect(producer)
            producer.stores = wanted + stores
            _share_nodes(producer, producer, consumer)
            consumer.leads = ()
            self._connect(producer)

    def _in_pieces(self, consumer: Step, last: Step) -> dict[Step, list[Store]]:
        """An epilogue for each step that fills a part of what the consumer reads. Empty unless all can have one."""
        read = next(view for view in self._reads[consumer] if last in self._writers[view.buffer])
        writers = sorted(self._writers[read.buffer], key=self._positions.__getitem__, reverse=True)
        parts = [view for writer in writers for view, _ in writer.stores if view.buffer is read.buffer]
        if not 1 < len(writers) == len(parts) <= _MOST_PIECES or not (cut := pieces(consumer, read, parts)):
            return {}
        epilogues = {}
        for writer, piece in zip(writers, cut, strict=True):
            earlier = self._writers_of([view for view in piece.reads() if writer not in self._writers[view.buffer]])
            is_ready = all(self._positions[step] < self._positions[writer] for step in earlier)
            if not (is_ready and self._fit(writer, consumer) and (stores := as_epilogue(piece, writer))):
                return {}
            epilogues[writer] = stores
        return epilogues

    def _writers_of(self, views: list[View]) -> set[Step]:
        return {writer for view in views for writer in self._writers[view.buffer]}

    def _is_needed(self, buffer: Buffer) -> bool:
        return buffer in self._outputs or bool(self._readers[buffer])

    def _fit(self, first: Step, second: Step) -> bool:
        views = sum(len(self._reads[step]) + len(step.stores) for step in (first, second))
        return views <= MOST_VIEWS and self._sizes[first] + self._sizes[second] <= MOST_EXPRS

    def _remove(self, step: Step) -> None:
        self._disconnect(step)
        del self._positions[step]

    def _disconnect(self, step: Step) -> None:
        for view in self._reads[step]:
            self._readers[view.buffer].discard(step)
        for store in step.stores:
            self._writers[store.view.buffer].discard(step)

    def _connect(self, step: Step) -> None:
        self._reads[step], self._sizes[step] = step.reads(), len(step.exprs())
        for view in self._reads[step]:
            self._readers[view.buffer].add(step)
        for store in step.stores:
            self._writers[store.view.buffer].add(step)


def _share_nodes(merged: Step, first: Step, second: Step) -> None:
    merged.nodes, merged.leads = list(dict.fromkeys(first.nodes + second.nodes)), first.leads + second.leads


def _put(formula: Expr, consumer: Step, read: View) -> None:
    consumer.substitute(lambda expr: formula if expr.view == read else expr)
