"""Merging steps, so that intermediate values stay in registers.

There are two moves. Inlining puts a formula into the one step that reads its result. Sinking appends a formula to the
step that produces its last operand. Together they fuse activations, residual adds, padding, concatenation and the
copy to an output, with no rule for any op.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from delegate.opencl.steps import Contraction, Read, Step, Store, Term, rewrite
from delegate.opencl.views import Buffer, View

# These bound the size of a kernel, and with it the time to build it and the depth of recursion over its terms.
MOST_TERMS = 160
MOST_VIEWS = 24


def fuse(steps: list[Step], outputs: Collection[Buffer]) -> list[Step]:
    flow = _Flow(_without_dead_stores(steps, outputs), outputs)
    # An op's own formula comes together first. Otherwise its first half would sink into an early producer and be
    # stored in whatever wide type it has there.
    for step in reversed(flow.steps):
        flow.inline(step, across_nodes=False)
    for step in flow.steps:
        flow.sink(step)
    for step in reversed(flow.steps):
        flow.inline(step, across_nodes=True)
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
        self._reads = {step: step.reads() for step in steps}
        self._sizes = {step: len(step.terms()) for step in steps}
        for step in steps:
            self._connect(step)

    @property
    def steps(self) -> list[Step]:
        return list(self._positions)

    def inline(self, producer: Step, across_nodes: bool) -> None:
        if producer.core or len(producer.stores) != 1:
            return
        stored, term = producer.stores[0]
        readers = self._readers[stored.buffer]
        if len(readers) != 1 or stored.buffer in self._outputs or len(self._writers[stored.buffer]) != 1:
            return
        (consumer,) = readers
        if not (across_nodes or consumer.nodes == producer.nodes) or not self._fit(producer, consumer):
            return
        read, *others = [view for view in self._reads[consumer] if view.buffer is stored.buffer]
        if others or not _reads_directly(consumer, stored.buffer):
            return
        if (moved := _follow(producer, stored, read)) is None or not _suits(consumer, moved.values()):
            return
        (formula,) = rewrite([term], lambda inner: replace(inner, view=moved[inner.view]))
        self._absorb(consumer, producer)
        consumer.substitute(lambda outer: formula if outer.view == read else outer)
        consumer.nodes = list(dict.fromkeys(producer.nodes + consumer.nodes))
        self._refresh(consumer)

    def sink(self, consumer: Step) -> None:
        writers = {writer for view in self._reads[consumer] for writer in self._writers[view.buffer]}
        if consumer.core or not writers:
            return
        producer = max(writers, key=self._positions.__getitem__)
        if not self._fit(producer, consumer) or (stores := _as_epilogue(consumer, producer, self._reads)) is None:
            return
        self._absorb(producer, consumer)
        wanted = [store for store in producer.stores if self._is_needed(store.view.buffer)]
        producer.stores = wanted + stores
        producer.nodes = list(dict.fromkeys(producer.nodes + consumer.nodes))
        self._refresh(producer)

    def _is_needed(self, buffer: Buffer) -> bool:
        return buffer in self._outputs or bool(self._readers[buffer])

    def _fit(self, first: Step, second: Step) -> bool:
        views = sum(len(self._reads[step]) + len(step.stores) for step in (first, second))
        return views <= MOST_VIEWS and self._sizes[first] + self._sizes[second] <= MOST_TERMS

    def _absorb(self, kept: Step, removed: Step) -> None:
        for step in (kept, removed):
            for view in self._reads[step]:
                self._readers[view.buffer].discard(step)
            for store in step.stores:
                self._writers[store.view.buffer].discard(step)
        del self._positions[removed]

    def _refresh(self, step: Step) -> None:
        self._reads[step], self._sizes[step] = step.reads(), len(step.terms())
        self._connect(step)

    def _connect(self, step: Step) -> None:
        for view in self._reads[step]:
            self._readers[view.buffer].add(step)
        for store in step.stores:
            self._writers[store.view.buffer].add(step)


def _as_epilogue(consumer: Step, producer: Step, reads: dict[Step, list[View]]) -> list[Store] | None:
    """The consumer's stores, indexed like the producer, if each element needs only the producer's matching one."""
    written = {store.view.buffer for store in producer.stores}
    shared = [view for view in reads[consumer] if view.buffer in written]
    if not all(_reads_directly(consumer, view.buffer) for view in shared):
        return None
    known = dict(producer.stores)
    for stored in known:
        moved = _follow(consumer, shared[0], stored)
        if moved and all(moved[view] in known for view in shared) and _suits(producer, moved.values()):
            break
    else:
        return None

    def replacement(read: Read) -> Term:
        return known[moved[read.view]] if read.view in shared else replace(read, view=moved[read.view])

    terms = rewrite([store.term for store in consumer.stores], replacement)
    return [Store(moved[store.view], term) for store, term in zip(consumer.stores, terms, strict=True)]


def _follow(step: Step, source: View, target: View) -> dict[View, View] | None:
    """The step's views, indexed like `target` rather than like `source`, which is one of them."""
    views = [*step.reads(), *(store.view for store in step.stores)]
    moved = {view: found for view in views if (found := view.follow(source, target))}
    return moved if step.can_move(moved) else None


def _reads_directly(step: Step, buffer: Buffer) -> bool:
    """Whether every read of `buffer` is a term at a known position."""
    views = step.tables()
    if isinstance(step.core, Contraction):
        views += [step.core.left, step.core.right]
    return all(view.buffer is not buffer for view in views)


def _suits(step: Step, views: Collection[View]) -> bool:
    """A contraction holds vectors of columns, and must not have to take them apart."""
    return not isinstance(step.core, Contraction) or all(view.strides[-1] in (0, 1) for view in views)
