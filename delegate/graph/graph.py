"""One subgraph of a model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from delegate.graph.extras import NO_EXTRAS, Extras
from delegate.graph.node import Node
from delegate.graph.tensor import BlockQuantization, Tensor


@dataclass(eq=False)
class Graph:
    """Nodes in execution order. A position in `tensors` or `nodes` is the index that the file uses."""

    tensors: list[Tensor] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    name: str = ""
    control_edges: list[tuple[Node, Node]] | None = None
    """(earlier, later) pairs. None if the model states none, which differs from stating an empty list."""
    extras: Extras = field(default=NO_EXTRAS, repr=False)

    def tensor_indices(self) -> dict[Tensor, int]:
        return {tensor: index for index, tensor in enumerate(self.tensors)}

    def node_indices(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self.nodes)}

    def producers(self) -> dict[Tensor, Node]:
        return {tensor: node for node in self.nodes for tensor in node.outputs}

    def consumers(self) -> defaultdict[Tensor, list[Node]]:
        found: defaultdict[Tensor, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for tensor in dict.fromkeys(node.operands):
                found[tensor].append(node)
        return found

    def copy(self) -> Graph:
        """New tensors and nodes at the same indices. Constant data is shared."""
        twin, nodes = _clone(self.tensors, self.nodes, self.inputs, self.outputs)
        twin.name, twin.extras = self.name, self.extras
        if self.control_edges is not None:
            twin.control_edges = [(nodes[earlier], nodes[later]) for earlier, later in self.control_edges]
        return twin

    @staticmethod
    def around(nodes: Sequence[Node], inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Graph:
        """A graph of copies of `nodes` and of the tensors that they touch."""
        touched = (tensor for node in nodes for tensor in (*node.operands, *node.outputs, *node.intermediates))
        tensors = list(dict.fromkeys((*inputs, *touched, *outputs)))
        return _clone(tensors, nodes, inputs, outputs)[0]


def _clone(
    tensors: Iterable[Tensor], nodes: Iterable[Node], inputs: Iterable[Tensor], outputs: Iterable[Tensor]
) -> tuple[Graph, dict[Node, Node]]:
    twins = {tensor: Tensor(**vars(tensor)) for tensor in tensors}
    for twin in twins.values():
        if isinstance(blocks := twin.quantization, BlockQuantization):
            zero_points = blocks.zero_points and twins.get(blocks.zero_points, blocks.zero_points)
            twin.quantization = replace(blocks, scales=twins.get(blocks.scales, blocks.scales), zero_points=zero_points)

    def mapped(originals: Iterable[Tensor]) -> list[Tensor]:
        return [twins[tensor] for tensor in originals]

    def clone(node: Node) -> Node:
        operands = [tensor and twins[tensor] for tensor in node.inputs]
        return Node(node.op, operands, mapped(node.outputs), mapped(node.intermediates), node.version, node.extras)

    clones = {node: clone(node) for node in nodes}
    return Graph(list(twins.values()), list(clones.values()), mapped(inputs), mapped(outputs)), clones
