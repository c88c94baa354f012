"""Changing a graph. An edit that would break it raises EditError and changes nothing."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

from delegate.errors import EditError
from delegate.graph.extras import NO_EXTRAS
from delegate.graph.graph import Graph
from delegate.graph.inspection import Inspector
from delegate.graph.liveness import needed_nodes, touched_tensors
from delegate.graph.model import Model
from delegate.graph.node import Node, Op
from delegate.graph.ports import InputPort, OutputPort, label
from delegate.graph.tensor import Tensor
from delegate.graph.traversal import topological_order


class Editor(Inspector):
    """Edits a graph, or one subgraph of a model, whose signatures then follow the edits.

    Use it in a `with` block, or call `commit`: only then are the graph's lists of nodes and tensors up to date.
    A local edit takes constant time, and a commit linear time.
    """

    def __init__(self, target: Graph | Model, subgraph: int = 0) -> None:
        model = Model([target]) if isinstance(target, Graph) else target
        if not 0 <= subgraph < len(model.subgraphs):
            raise EditError(f"there is no subgraph {subgraph}: the model has {len(model.subgraphs)}")
        super().__init__(model.subgraphs[subgraph])
        self.removed: dict[Node, Node | None] = {}
        """Each node that is gone, with the one that took over its work if any did."""
        self._signatures = [one for one in model.signatures.values() if one.subgraph == subgraph]
        self._given = set(self.graph.inputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.commit()

    def commit(self) -> None:
        """Put the nodes in an order in which they can run, and renumber nodes and tensors."""
        self._wiring.sort()
        self.graph.nodes, self.graph.tensors = self.nodes, list(self._tensors)
        if self.graph.control_edges is not None:
            self.graph.control_edges = self._wiring.control_edges()

    def add(self, op: Op, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor]) -> Node:
        """A new node that writes new tensors. Constants among its inputs join the graph."""
        self._require_sources(inputs)
        for position, tensor in enumerate(outputs):
            if self._has_source(tensor) or tensor in outputs[:position] or self.use_count(tensor):
                raise EditError(f"{tensor.name!r} is in use already, and a tensor cannot have two producers")
        node = Node(op, list(inputs), list(outputs))
        self._wiring.add(node)
        self._adopt([*inputs, *outputs])
        return node

    def remove(self, node: Node, heir: Node | None = None) -> None:
        """Remove a node whose results are unused or constant. `heir`, which took over its work, goes into `removed`."""
        self._require_node(node)
        computed = [tensor for tensor in node.outputs if not tensor.is_constant]
        if used := next(filter(self.use_count, computed), None):
            raise EditError(f"{label(node)} cannot be removed while {used.name!r} is in use")
        self._wiring.remove(node)
        self.removed[node] = heir
        for tensor in computed:
            del self._tensors[tensor]

    def connect(self, source: OutputPort | Tensor, *destinations: InputPort) -> None:
        """Make each destination read `source` in place of what it read before, which must be of the same type."""
        tensor = source.tensor if isinstance(source, OutputPort) else source
        self._require_sources([tensor])
        for port in destinations:
            self._require_node(port.node)
            if (present := InputPort(port.node, port.position).tensor) is not None:
                _require_same_type(present, tensor)
            self._wiring.prepare_edge(tensor, port.node)
        self._adopt([tensor])
        for port in destinations:
            self._wiring.set_input(port, tensor)

    def disconnect(self, port: InputPort) -> None:
        """Leave the operand omitted."""
        self._require_node(port.node)
        self._wiring.set_input(InputPort(port.node, port.position), None)

    def replace_uses(self, old: Tensor, new: Tensor) -> None:
        """Change the source of a whole connection: all that read or return `old` get `new`."""
        _require_same_type(old, new)
        self.connect(new, *self.destinations(old))
        self._return_instead(old, new)

    def replace(self, node: Node, op: Op, inputs: Sequence[Tensor | None] | None = None) -> None:
        """Give a node another op, and other inputs if they are given. It keeps its place and its outputs."""
        self._require_node(node)
        if inputs is not None:
            self._require_sources(inputs)
            for tensor in filter(None, inputs):
                self._wiring.prepare_edge(tensor, node)
            self._adopt(inputs)
            self._wiring.set_inputs(node, list(inputs))
        node.op, node.version = op, node.version if op.name == node.op.name else 1

    def set_options(self, node: Node, **options: Any) -> None:
        """The names are the fields of `node.op`."""
        known = [field.name for field in dataclasses.fields(node.op)]
        if unknown := options.keys() - known:
            raise EditError(f"{node.op.name} has no option {min(unknown)!r}; it has {', '.join(known) or 'none'}")
        try:
            op = dataclasses.replace(node.op, **options)
        except (TypeError, ValueError) as error:
            raise EditError(f"{label(node)} cannot have these options: {error}") from error
        self.replace(node, op)

    def insert(self, edge: Tensor | InputPort, op: Op, *operands: Tensor | None, **fields: Any) -> Node:
        """Put a node before one port, or before all that read or return a tensor.

        It reads that tensor and then `operands`. Its result is like that tensor, but for `fields` such as `shape`.
        """
        tensor = edge if isinstance(edge, Tensor) else InputPort(edge.node, edge.position).tensor
        if tensor is None:
            raise EditError("the port is not connected")
        ports = self.destinations(tensor) if isinstance(edge, Tensor) else [edge]
        result = tensor_like(tensor, **{"name": f"{tensor.name}/{op.name.lower()}", **fields})
        _require_same_type(tensor, result)
        for port in ports:
            self._require_node(port.node)
            for operand in filter(None, operands):
                self._wiring.prepare_edge(operand, port.node)
        node = self.add(op, [tensor, *operands], [result])
        self.connect(result, *ports)
        if isinstance(edge, Tensor):
            self._return_instead(tensor, result)
        return node

    def extract(self, node: Node, position: int = 0) -> None:
        """Remove a node that has one output, and give its input at `position` to those that used the output."""
        self._require_node(node)
        if (tensor := InputPort(node, position).tensor) is None or len(node.outputs) != 1:
            raise EditError(f"{label(node)} must have one output, and input {position} connected, to be extracted")
        self.replace_uses(node.outputs[0], tensor)
        self.remove(node, self.producer(tensor))

    def rename(self, target: Tensor | Node, name: str) -> None:
        """A node's name is that of its first output."""
        tensor = target if isinstance(target, Tensor) else OutputPort(target).tensor
        if any(other.name == name and other is not tensor for other in self._tensors):
            raise EditError(f"a tensor is named {name!r} already")
        tensor.name = name

    def set_outputs(self, tensors: Sequence[Tensor]) -> None:
        """Signatures keep their names for the outputs that stay, and list a new one under its own name."""
        self._require_sources(tensors)
        self._adopt(tensors)
        self.graph.outputs, self._returned = list(tensors), set(tensors)
        for signature in self._signatures:
            signature.outputs = _named(tensors, signature.outputs)

    def remove_dangling(self) -> None:
        """Remove the nodes that affect no output and no state, and the tensors that nothing touches."""
        needed = set(needed_nodes(self.nodes, self.graph.outputs))
        for node in reversed(topological_order([node for node in self.nodes if node not in needed])):
            self.remove(node)
        touched = touched_tensors(needed, [*self.graph.inputs, *self.graph.outputs])
        self._tensors = {tensor: None for tensor in self._tensors if tensor in touched}

    def _return_instead(self, old: Tensor, new: Tensor) -> None:
        if old in self._returned:
            for signature in self._signatures:
                signature.outputs = {name: new if x is old else x for name, x in signature.outputs.items()}
            self.set_outputs([new if tensor is old else tensor for tensor in self.graph.outputs])

    def _has_source(self, tensor: Tensor) -> bool:
        return tensor in self._wiring.producers or tensor in self._given or tensor.is_constant or tensor.is_variable

    def _require_sources(self, tensors: Iterable[Tensor | None]) -> None:
        for tensor in filter(None, tensors):
            if not self._has_source(tensor):
                raise EditError(f"{tensor.name!r} is neither a constant, nor an input, nor a result of this graph")

    def _adopt(self, tensors: Iterable[Tensor | None]) -> None:
        self._tensors.update(dict.fromkeys(filter(None, tensors)))


def tensor_like(tensor: Tensor, **fields: Any) -> Tensor:
    """A new computed tensor with the type, shape and quantization of another, but for `fields`."""
    signature = None if "shape" in fields else tensor.shape_signature
    plain: dict[str, Any] = {"data": None, "sparsity": None, "is_variable": False, "shape_signature": signature}
    plain["extras"] = NO_EXTRAS
    return dataclasses.replace(tensor, **plain | fields)


def _named(tensors: Sequence[Tensor], before: dict[str, Tensor]) -> dict[str, Tensor]:
    names = {name: tensor for name, tensor in before.items() if tensor in tensors}
    for tensor in tensors:
        if tensor not in names.values():
            candidates = itertools.chain([tensor.name], (f"{tensor.name}_{count}" for count in itertools.count(1)))
            names[next(name for name in candidates if name not in names)] = tensor
    return names


def _require_same_type(old: Tensor, new: Tensor) -> None:
    if old.type is not new.type:
        raise EditError(
            f"{new.name!r} is {new.type.name}, and cannot take the place of the {old.type.name} {old.name!r}"
        )
