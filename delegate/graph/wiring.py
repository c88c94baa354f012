"""The index behind editing: who writes and reads each tensor, kept true at a constant cost for a local change."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator

from delegate.errors import EditError
from delegate.graph.graph import Graph
from delegate.graph.node import Node
from delegate.graph.ports import InputPort, label
from delegate.graph.tensor import Tensor
from delegate.graph.traversal import topological_order


class Wiring:
    """Use-def chains. It checks only for cycles. Dictionaries with no values are ordered sets, so edits are repeatable.

    It keeps a topological numbering: no node has a higher number than one that depends on it. So an edge to a higher
    number needs no search for a cycle, and any other needs one only among the numbers between its ends.
    """

    def __init__(self, graph: Graph) -> None:
        self.nodes = dict.fromkeys(graph.nodes)
        self.producers = graph.producers()
        self.uses: defaultdict[Tensor, dict[InputPort, None]] = defaultdict(dict)
        self._later: defaultdict[Node, dict[Node, None]] = defaultdict(dict)
        self._earlier: defaultdict[Node, dict[Node, None]] = defaultdict(dict)
        edges = graph.control_edges or []
        self._order_numbers = {node: number for number, node in enumerate(topological_order(graph.nodes, edges))}
        for node in graph.nodes:
            self._plug(node)
        self._is_sorted = list(self._order_numbers) == graph.nodes
        for earlier, later in edges:
            self._order(earlier, later)

    def control_edges(self) -> list[tuple[Node, Node]]:
        return [(earlier, later) for earlier, followers in self._later.items() for later in followers]

    def sort(self) -> None:
        """Put `nodes` in an order in which they can run. Only a new edge can have spoilt it."""
        if not self._is_sorted:
            self.nodes, self._is_sorted = dict.fromkeys(topological_order(list(self.nodes), self.control_edges())), True

    def add(self, node: Node) -> None:
        """For a node whose outputs nothing reads yet."""
        sources = (self.producers[tensor] for tensor in node.operands if tensor in self.producers)
        self._order_numbers[node] = max((self._order_numbers[source] for source in sources), default=-1)
        self.nodes[node] = None
        self.producers.update(dict.fromkeys(node.outputs, node))
        self._plug(node)

    def remove(self, node: Node) -> None:
        """What had to run before it still runs before what had to run after it."""
        self._unplug(node)
        del self.nodes[node], self._order_numbers[node]
        for tensor in node.outputs:
            del self.producers[tensor]
        before, after = self._earlier.pop(node, {}), self._later.pop(node, {})
        for earlier in before:
            del self._later[earlier][node]
        for later in after:
            del self._earlier[later][node]
        for earlier, later in itertools.product(before, after):
            self._order(earlier, later)

    def set_input(self, port: InputPort, tensor: Tensor | None) -> None:
        if port.tensor is not None:
            del self.uses[port.tensor][port]
        port.node.inputs[port.position] = tensor
        if tensor is not None:
            self.uses[tensor][port] = None

    def set_inputs(self, node: Node, inputs: list[Tensor | None]) -> None:
        self._unplug(node)
        node.inputs = inputs
        self._plug(node)

    def prepare_edge(self, tensor: Tensor, reader: Node) -> None:
        """Call before `reader` comes to read `tensor`. Raises EditError for a cycle, and changes no edge either way."""
        source, self._is_sorted = self.producers.get(tensor), False
        if source is None or (number := self._order_numbers[source]) < self._order_numbers[reader]:
            return
        reached, pending = {reader}, [reader]
        while pending:
            for waiter in self._waiters(pending.pop()):
                if waiter not in reached and self._order_numbers[waiter] <= number:
                    reached.add(waiter)
                    pending.append(waiter)
        if source in reached:
            raise EditError(f"{label(reader)} cannot read {tensor.name!r}, which depends on it: that is a cycle")
        self._order_numbers.update(dict.fromkeys(reached, number))

    def _waiters(self, node: Node) -> Iterator[Node]:
        yield from (port.node for tensor in node.outputs for port in self.uses[tensor])
        yield from self._later[node]

    def _plug(self, node: Node) -> None:
        for position, tensor in enumerate(node.inputs):
            if tensor is not None:
                self.uses[tensor][InputPort(node, position)] = None

    def _unplug(self, node: Node) -> None:
        for position, tensor in enumerate(node.inputs):
            if tensor is not None:
                del self.uses[tensor][InputPort(node, position)]

    def _order(self, earlier: Node, later: Node) -> None:
        self._later[earlier][later] = self._earlier[later][earlier] = None
