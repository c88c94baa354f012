"""Inlining calls and branches, and unrolling loops, where constants and shapes decide which nodes would run."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence

from delegate.errors import PreparationError, UnsupportedError
from delegate.graph import Graph, Node, Tensor, TensorType
from delegate.ops.control.subgraphs import Branching, Composite, While
from delegate.ops.core.applying import describe, errors_attributed_to, require_arity
from delegate.ops.core.base import require
from delegate.ops.movement.dynamic_slice import DynamicSlice
from delegate.ops.movement.rearranging import Reshape, Slice
from delegate.passes.constant_folding import fold_constants
from delegate.passes.matching import encoding, integer_constant, values
from delegate.passes.shape_inference import infer_shapes
from delegate.sizes import is_open

MOST_NODES = 4096
"""The most nodes that one loop may unroll to, with the loops within it. It bounds the time to compile."""
_MOST_FOLDED = 2**26
"""The most elements in all the constants that unrolling one loop may fold."""


def has_expansion(node: Node) -> bool:
    """Whether `expansion` applies to the node. Its operands must have been through shape inference and folding."""
    if type(node.op) is Slice and len(node.operands) == 3:
        _, begin, size = node.operands
        return not begin.is_constant and size.is_constant and bool((values(size) > 0).all())
    return isinstance(node.op, While | Branching | Composite)


def expansion(node: Node, subgraphs: Sequence[Graph], unrolls: bool = True) -> list[Node]:
    """Plain nodes that write the node's outputs, with their shapes inferred, and without those that were folded.

    Raises UnsupportedError if the control flow or the shapes are known only at run time, or if they would be too many.
    """
    inliner = _Inliner(subgraphs, unrolls)
    inliner.add(node)
    return inliner.nodes


def inline_control_flow(graph: Graph, subgraphs: Sequence[Graph]) -> Graph:
    """The graph with all its shapes inferred and its control flow expanded. Raises PreparationError if it cannot be."""
    nodes: list[Node] = []
    for node in graph.nodes:
        if has_expansion(node):
            nodes += expansion(node, subgraphs)
        elif infer_shapes(Graph(nodes=[node])):
            is_opened = any(is_open(tensor.shape) for tensor in graph.inputs)
            source = "more than integer arithmetic on sizes" if is_opened else "values from outside its partition"
            raise PreparationError(f"the shape of {describe(node)} depends on {source}")
        elif not node.is_folded:  # A host's partition has these and ours does not, yet they must share their plans.
            nodes.append(node)
    return Graph.around(nodes, graph.inputs, graph.outputs)


def copy_node(source: Tensor, target: Tensor) -> Node:
    """A node that gives `target`, in the shape that it has, the stored values of `source`."""
    return Node(Reshape(), [source, integer_constant(target.shape)], [target])


class _Inliner:
    def __init__(self, subgraphs: Sequence[Graph], unrolls: bool) -> None:
        self.nodes: list[Node] = []
        self._subgraphs, self._unrolls = subgraphs, unrolls
        self._callees: dict[int, Graph] = {}
        self._results: dict[Hashable, list[Tensor]] = {}
        """By a callee's node and its operands, so that what is the same in every iteration is computed once."""
        self._work = self._folded = 0

    def add(self, node: Node) -> None:
        if not has_expansion(node):
            self._add_plain(node)
        elif isinstance(node.op, Slice):
            self._add_plain(Node(DynamicSlice(), node.inputs, node.outputs))
        else:
            with errors_attributed_to(node):
                require_arity(node.op, node.inputs)
                results = self._control(node)
                require(_types(results) == _types(node.outputs), "its subgraph gives other types than its outputs have")
            for result, output in zip(results, node.outputs, strict=True):
                self._copy(result, output)

    def _control(self, node: Node) -> list[Tensor]:
        op, operands = node.op, node.operands
        if isinstance(op, Composite):
            return self._call(op.decomposition_subgraph_index, operands)
        if not self._unrolls:
            raise UnsupportedError("the shapes of its operands are known only at run time")
        if isinstance(op, Branching):
            require(operands[0].type in op.types, f"its first input cannot be of type {operands[0].type.name}")
            return self._call(op.subgraphs[op.choose(_known(operands[0], "branch"))], operands[1:])
        assert isinstance(op, While)
        while self._continues(op, operands):
            operands = self._call(op.body_subgraph_index, operands)
        return operands

    def _continues(self, op: While, carried: list[Tensor]) -> bool:
        results = self._call(op.cond_subgraph_index, carried)
        require(_types(results) == [TensorType.BOOL], "its condition must be one boolean")
        return bool(_known(results[0], "number of turns"))

    def _call(self, index: int, operands: list[Tensor]) -> list[Tensor]:
        graph = self._callee(index)
        require(_types(operands) == _types(graph.inputs), f"its operands do not fit subgraph {index}")
        self._work += max(len(graph.nodes), 1)
        if self._work > MOST_NODES + sum(len(callee.nodes) for callee in self._callees.values()):
            raise UnsupportedError(f"unrolled, it would come to more than {MOST_NODES} nodes")
        local = {own: self._passed(given, own) for own, given in zip(graph.inputs, operands, strict=True)}
        for node in graph.nodes:
            if not node.is_folded:
                inputs = [tensor and _found(local, tensor) for tensor in node.inputs]
                local.update(zip(node.outputs, self._apply(node, inputs), strict=True))
        return [_found(local, tensor) for tensor in graph.outputs]

    def _callee(self, index: int) -> Graph:
        if index not in self._callees:
            self._callees[index] = graph = self._subgraphs[index].copy()
            for tensor in graph.inputs:
                tensor.data = None
            fold_constants(graph)
        return self._callees[index]

    def _passed(self, given: Tensor, own: Tensor) -> Tensor:
        """A subgraph reads stored values by the quantization of its own input."""
        if not given.type.is_native or given.is_variable:
            raise UnsupportedError("it passes on state, or values that are not plain numbers")
        return given if encoding(given) == encoding(own) else self._copy(given, dataclasses.replace(own))

    def _apply(self, node: Node, inputs: list[Tensor | None]) -> list[Tensor]:
        key = node, *inputs
        if key not in self._results:
            self._results[key] = outputs = [Tensor(**vars(tensor)) for tensor in node.outputs]
            if not node.op.is_pure and not has_expansion(node):
                raise UnsupportedError(f"it calls {node.op.name}, which is random or has state")
            self.add(Node(node.op, inputs, outputs, node.intermediates, node.version))
        return self._results[key]

    def _copy(self, source: Tensor, target: Tensor) -> Tensor:
        target.shape = source.shape
        self._add_plain(copy_node(source, target))
        return target

    def _add_plain(self, node: Node) -> None:
        if infer_shapes(Graph(nodes=[node])):
            raise UnsupportedError(f"it calls {node.op.name}, whose shape is known only at run time")
        if not node.is_folded:
            self.nodes.append(node)
            return
        self._folded += sum(tensor.size for tensor in node.outputs)
        if self._folded > _MOST_FOLDED:
            raise UnsupportedError(f"it would compute constants of more than {_MOST_FOLDED} values")


def _found(local: dict[Tensor, Tensor], tensor: Tensor) -> Tensor:
    if tensor not in local and not tensor.is_constant:
        raise UnsupportedError(f"its subgraph has state, or nothing that writes {tensor.name!r}")
    return local.get(tensor, tensor)


def _known(tensor: Tensor, role: str) -> int:
    if not tensor.is_constant:
        raise UnsupportedError(f"its {role} depends on values that are known only at run time")
    return int(values(tensor).item())


def _types(tensors: Sequence[Tensor]) -> list[TensorType]:
    return [tensor.type for tensor in tensors]
