"""The places where a tensor meets a node."""

from __future__ import annotations

from dataclasses import dataclass

from delegate.errors import EditError
from delegate.graph.node import Node
from delegate.graph.tensor import Tensor


@dataclass(frozen=True)
class InputPort:
    """One operand of a node. Raises EditError if the node has no such input."""

    node: Node
    position: int = 0

    def __post_init__(self) -> None:
        _require_port(self.node, "input", self.position, len(self.node.inputs))

    @property
    def tensor(self) -> Tensor | None:
        return self.node.inputs[self.position]


@dataclass(frozen=True)
class OutputPort:
    """One result of a node. Raises EditError if the node has no such output."""

    node: Node
    position: int = 0

    def __post_init__(self) -> None:
        _require_port(self.node, "output", self.position, len(self.node.outputs))

    @property
    def tensor(self) -> Tensor:
        return self.node.outputs[self.position]


@dataclass(frozen=True)
class Connection:
    """Where a tensor comes from and where it goes, at the moment of asking."""

    tensor: Tensor
    source: OutputPort | None
    """None for an input of the graph, a constant or a variable."""
    destinations: list[InputPort]
    is_output: bool
    """Whether the graph returns it."""


def label(node: Node) -> str:
    """Files give nodes no names, so a node goes by that of its first output."""
    return f"{node.op.name} {node.outputs[0].name!r}" if node.outputs else node.op.name


def _require_port(node: Node, side: str, position: int, count: int) -> None:
    if not 0 <= position < count:
        raise EditError(f"{label(node)} has no {side} {position}: it has {count}")
