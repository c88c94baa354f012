"""The half of an editor that reads: finding nodes and tensors, and following connections."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from delegate.errors import EditError
from delegate.graph.graph import Graph
from delegate.graph.node import Node
from delegate.graph.ports import Connection, InputPort, OutputPort, label
from delegate.graph.tensor import Tensor
from delegate.graph.wiring import Wiring

_Item = TypeVar("_Item")


class Inspector:
    """An index is one into `graph.nodes` or `graph.tensors`, which edits leave alone until they are committed."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._wiring = Wiring(graph)
        self._tensors = dict.fromkeys(graph.tensors)
        self._returned = set(graph.outputs)

    @property
    def nodes(self) -> list[Node]:
        """The present nodes: those that were there in their stored order, and then the new ones."""
        return list(self._wiring.nodes)

    def __contains__(self, node: Node) -> bool:
        return node in self._wiring.nodes

    def node(self, key: str | int) -> Node:
        """By index, or by the name of any of its outputs."""
        node = self.producer(self.tensor(key)) if isinstance(key, str) else _at(self.graph.nodes, key, "node")
        if node is None:
            raise EditError(f"no node writes {key!r}")
        self._require_node(node)
        return node

    def tensor(self, key: str | int) -> Tensor:
        """By index or by name."""
        if not isinstance(key, str):
            return _at(self.graph.tensors, key, "tensor")
        found = [tensor for tensor in self._tensors if tensor.name == key]
        if len(found) != 1:
            raise EditError(f"{len(found)} tensors are named {key!r}" if found else f"no tensor is named {key!r}")
        return found[0]

    def producer(self, tensor: Tensor) -> Node | None:
        return self._wiring.producers.get(tensor)

    def destinations(self, tensor: Tensor) -> list[InputPort]:
        return list(self._wiring.uses[tensor])

    def use_count(self, tensor: Tensor) -> int:
        """How many ports read it, and one more if the graph returns it."""
        return len(self._wiring.uses[tensor]) + (tensor in self._returned)

    def connection(self, tensor: Tensor) -> Connection:
        node = self.producer(tensor)
        source = OutputPort(node, node.outputs.index(tensor)) if node else None
        return Connection(tensor, source, self.destinations(tensor), tensor in self._returned)

    def _require_node(self, node: Node) -> None:
        if node not in self:
            raise EditError(f"{label(node)} is not in the graph")


def _at(items: Sequence[_Item], index: int, kind: str) -> _Item:
    if not 0 <= index < len(items):
        raise EditError(f"there is no {kind} {index}: the graph has {len(items)}")
    return items[index]
