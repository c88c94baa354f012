"""From a subgraph, and the partitions that the delegate has claimed in it, to the calls that an executor runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from delegate.execution.calls import NodeCall, PartitionCall
from delegate.execution.partitions import Claim
from delegate.execution.tensor_store import OMITTED, TensorStore
from delegate.graph import Graph, Node, Tensor
from delegate.ops.core.applying import NodeEvaluator
from delegate.state import State

Prepare: TypeAlias = Callable[[Node, bool], NodeEvaluator]
"""From a node, and whether its operands' shapes have been checked already, to its evaluation."""


class CallBuilder:
    """Makes the calls, and puts into the store the constants and buffers that they need before the first run."""

    def __init__(
        self,
        store: TensorStore,
        slots: dict[Tensor, int],
        unknown: set[Tensor],
        prepare: Prepare,
        entry: bool,
        lazy: bool,
    ):
        self._store, self._slots, self._unknown, self._prepare, self._entry = store, slots, unknown, prepare, entry
        self._lazy = lazy
        self.pinned: set[int] = set()
        """The slots whose buffers never move and are the only place where their values are written."""

    def add_sources(self, graph: Graph) -> None:
        """Give buffers to the tensors that are neither constant nor computed."""
        supplied = {*graph.inputs, *graph.producers()}
        read = (*graph.outputs, *(tensor for node in graph.nodes for tensor in node.operands))
        empty = [x for x in read if x not in supplied and not x.is_constant and not x.is_variable]
        variables = [tensor for tensor in graph.tensors if tensor.is_variable]
        for tensor in (*(graph.inputs if self._entry else ()), *variables, *empty):
            self._store.reserve(self._slots[tensor], tensor.shape, may_go_unused=True)
            self.pinned.add(self._slots[tensor])
        for slot in (self._slots[tensor] for tensor in variables):
            self._store.states[slot] = State(self._store.buffers[slot])

    def make_readable(self, tensors: Iterable[Tensor]) -> None:
        """For tensors that NumPy or the user will read: a constant gets its value, and a variable stays on the host."""
        for tensor in tensors:
            if tensor.is_constant:
                self._store.values[self._slots[tensor]] = tensor.data
            elif tensor.is_variable:
                self._store.states[self._slots[tensor]].expose()

    def calls(self, graph: Graph, claim: Claim | None, kept: dict[Tensor, None]) -> Iterator[NodeCall | PartitionCall]:
        if claim is None:
            yield from self._node_calls(graph.nodes)
            return
        for partition in claim.partitions:
            if partition.delegated:
                wanted = [tensor for node in partition.nodes for tensor in node.outputs if tensor in kept]
                yield from self._partition_calls(claim, partition.nodes, [*partition.outputs, *wanted])
            else:
                yield from self._node_calls(partition.nodes)

    def _node_calls(self, nodes: Iterable[Node]) -> Iterator[NodeCall]:
        for node in nodes:
            if not node.is_folded:
                self.make_readable(node.operands)
                checked = self._entry and self._unknown.isdisjoint((*node.operands, *node.outputs))
                evaluate = self._prepare(node, checked)
                yield NodeCall(node, evaluate, self._store, self._slots_of(node.inputs), self._slots_of(node.outputs))

    def _partition_calls(self, claim: Claim, nodes: list[Node], outputs: list[Tensor]) -> Iterator[PartitionCall]:
        if all(node.is_folded for node in nodes):
            return
        runner = claim.runner(nodes, [tensor for tensor in dict.fromkeys(outputs) if not tensor.is_constant])
        call = PartitionCall(runner, self._store, self._slots_of(runner.inputs), self._slots_of(runner.outputs))
        if self._unknown.isdisjoint(runner.inputs):
            shapes = [tensor.shape for tensor in runner.inputs]
            if not self._lazy:
                call.bind(shapes)
            if self._entry:
                call.freeze_shapes(shapes, self.pinned)
                self.pinned.update(call.outputs)
        yield call

    def _slots_of(self, tensors: Iterable[Tensor | None]) -> list[int]:
        return [OMITTED if tensor is None else self._slots[tensor] for tensor in tensors]


def mark_dead(calls: list[NodeCall | PartitionCall], kept: set[int]) -> None:
    """Have each array that NumPy makes dropped after its last use."""
    last_use = {slot: call for call in calls for slot in (*call.inputs, *call.outputs)}
    for slot in {slot for call in calls if isinstance(call, NodeCall) for slot in call.outputs} - kept:
        if isinstance(last := last_use[slot], NodeCall):
            last.dead.append(slot)
