"""TFLite's epoch partitioner, with its result but not its quadratic time.

An epoch takes its kind from the first ready node and sweeps the execution order for ready nodes of that kind.
Here a count of what each node waits for, and a heap of the ready ones, stand in for the sweeps.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from delegate.errors import ModelError
from delegate.graph import Graph, Node, Tensor, TensorType

_CONTROL_FLOW = frozenset({"IF", "WHILE", "CALL_ONCE"})


@dataclass(frozen=True)
class Partition:
    """Nodes of one kind that run in one go, in the order listed. Tensors are listed once each, by index."""

    delegated: bool
    nodes: list[Node]
    inputs: list[Tensor]
    """What it reads from outside, constants too."""
    outputs: list[Tensor]
    """What later partitions or the graph's outputs need of it."""

    @property
    def working_nodes(self) -> list[Node]:
        """The nodes whose results are not constants."""
        return [node for node in self.nodes if not node.is_folded]


def partition(graph: Graph, delegated: Container[Node], clustering: bool = True) -> list[Partition]:
    """The partitions of both kinds, in execution order. Without `clustering`, no node overtakes a ready one.

    Raises ModelError if the graph has a cycle.
    """
    frontier = _Frontier(graph, delegated, clustering)
    epochs: list[tuple[bool, list[Node]]] = []
    while (kind := frontier.next_kind()) is not None:
        positions = frontier.sweep_all(kind) if clustering else frontier.sweep_to_gap(kind)
        epochs.append((kind, [graph.nodes[position] for position in positions]))
    if not all(frontier.done):
        stuck = frontier.done.index(False)
        raise ModelError(f"the graph has a cycle: node {stuck} ({graph.nodes[stuck].op.name}) can never run")
    return _with_boundaries(graph, epochs)


class _Frontier:
    """Which nodes are ready to run. A node is known by its position in the execution order."""

    def __init__(self, graph: Graph, delegated: Container[Node], clustering: bool) -> None:
        self._nodes = graph.nodes
        self._kinds = [node in delegated for node in graph.nodes]
        self.done = [False] * len(graph.nodes)
        self._missing = [0] * len(graph.nodes)
        self._waiters: defaultdict[Tensor | Node, list[int]] = defaultdict(list)
        for awaited, position in _dependencies(graph, clustering):
            self._waiters[awaited].append(position)
            self._missing[position] += 1
        self._ready: dict[bool, list[int]] = {False: [], True: []}
        self._offer(position for position, count in enumerate(self._missing) if not count)

    def next_kind(self) -> bool | None:
        """The kind of the first ready node."""
        firsts = [first for kind in self._ready if (first := self._first_ready(kind)) is not None]
        return self._kinds[min(firsts)] if firsts else None

    def sweep_all(self, kind: bool) -> Iterator[int]:
        """Run every node of `kind` that is or becomes ready. One that a sweep has passed waits for the next."""
        while ahead := self._ready[kind]:
            self._ready[kind] = []
            while ahead:
                yield (position := heapq.heappop(ahead))
                for freed in self._run(position):
                    is_ahead = freed > position and self._kinds[freed] == kind
                    heapq.heappush(ahead if is_ahead else self._ready[self._kinds[freed]], freed)

    def sweep_to_gap(self, kind: bool) -> Iterator[int]:
        """Run consecutive nodes of `kind`. As in TFLite, a run that reaches the last node starts another sweep."""
        while (start := self._first_ready(kind)) is not None:
            for position in range(start, len(self._nodes)):
                if self.done[position] or self._missing[position] or self._kinds[position] != kind:
                    return
                self._offer(self._run(position))
                yield position

    def _first_ready(self, kind: bool) -> int | None:
        heap = self._ready[kind]
        while heap and self.done[heap[0]]:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def _offer(self, positions: Iterable[int]) -> None:
        for position in positions:
            heapq.heappush(self._ready[self._kinds[position]], position)

    def _run(self, position: int) -> list[int]:
        """Mark a node as done, and return those that waited for nothing else."""
        self.done[position] = True
        node, freed = self._nodes[position], []
        provided: list[Tensor | Node] = [node, *node.outputs]
        for awaited in provided:
            for waiter in self._waiters.pop(awaited, ()):
                self._missing[waiter] -= 1
                if not self._missing[waiter]:
                    freed.append(waiter)
        return freed


def _dependencies(graph: Graph, clustering: bool) -> Iterator[tuple[Tensor | Node, int]]:
    """Pairs of a computed tensor, or an earlier node, and the position of a node that waits for it."""
    computed, positions = graph.producers(), graph.node_indices()
    for position, node in enumerate(graph.nodes):
        yield from ((tensor, position) for tensor in node.operands if tensor in computed)
    edges: Iterable[tuple[Node, Node]] = graph.control_edges or ()
    if graph.control_edges is None and clustering:
        edges = itertools.pairwise(filter(_has_side_effects, graph.nodes))
    yield from ((earlier, positions[later]) for earlier, later in edges)


def _has_side_effects(node: Node) -> bool:
    touched = (*node.operands, *node.outputs)
    return node.op.name in _CONTROL_FLOW or any(tensor.type is TensorType.RESOURCE for tensor in touched)


def _with_boundaries(graph: Graph, epochs: list[tuple[bool, list[Node]]]) -> list[Partition]:
    inputs: list[set[Tensor]] = [set() for _ in epochs]
    outputs: list[set[Tensor]] = [set() for _ in epochs]
    origins: dict[Tensor, int] = {}

    def export(tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            if tensor in origins:
                outputs[origins[tensor]].add(tensor)

    for epoch, (_, nodes) in enumerate(epochs):
        for node in nodes:
            origins.update(dict.fromkeys(node.outputs, epoch))
            foreign = [tensor for tensor in node.operands if origins.get(tensor) != epoch]
            inputs[epoch].update(foreign)
            export(foreign)
    export(graph.outputs)
    index = graph.tensor_indices().__getitem__
    return [
        Partition(kind, nodes, sorted(read, key=index), sorted(written, key=index))
        for (kind, nodes), read, written in zip(epochs, inputs, outputs, strict=True)
    ]
