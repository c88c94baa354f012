"""Carrying constants and shapes forward through a graph. Nodes stay in place, so indices keep their meaning."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from delegate.errors import PreparationError, UnsupportedError
from delegate.graph import Array, Graph, Node, Shape, Tensor, TensorType
from delegate.ops import Opaque
from delegate.ops.control.subgraphs import While
from delegate.ops.core.applying import blaming, evaluator, output_shapes
from delegate.ops.core.base import Contextual, DataDependentShape, SubgraphShapes, placeholder, require
from delegate.ops.movement.shapes import ShapeReader

_ALWAYS_FOLDED = 2**20
"""A constant of more values than this is folded only if it is not much larger than what it is made from."""


def fold_constants(graph: Graph) -> None:
    """Give `data` to the tensors that depend on constants alone, such as widened float16 weights.

    The result holds for any input shapes.
    """
    for node in graph.nodes:
        if not node.is_folded and _reads_only_constants(node) and _infer(node, _Calls()):
            _fold_if_small(node)


def infer_shapes(graph: Graph, subgraphs: Sequence[Graph] = ()) -> set[Tensor]:
    """Replace the stored shapes of computed tensors, which real files get wrong, and fold what follows from them.

    The result holds only for the present input shapes. Given the model's `subgraphs`, which must not call one another
    in a circle, shapes pass through control flow too. Returns the tensors whose shapes are not known before the graph
    runs; those keep the stored shape. Raises PreparationError if a node's operands do not agree.
    """
    return _propagate(graph, _Calls(subgraphs))


def guess_shapes(graph: Graph, unknown: set[Tensor]) -> None:
    """Label the `unknown` tensors with the shapes that they have if every loop keeps its shapes, as most do.

    Files store 1 for each size that varies, which misleads whoever must judge a node before it runs.
    """
    for node, twin in zip(graph.nodes, graph.copy().nodes, strict=True):
        if unknown.isdisjoint(node.outputs):
            continue
        if isinstance(node.op, While):
            for result, initial in zip(twin.outputs, twin.operands, strict=False):
                result.shape = initial.shape
        else:
            with contextlib.suppress(PreparationError):
                infer_shapes(Graph(nodes=[twin]))
        for tensor, guess in zip(node.outputs, twin.outputs, strict=True):
            tensor.shape = guess.shape


def _propagate(graph: Graph, through: SubgraphShapes) -> set[Tensor]:
    unknown: set[Tensor] = set()
    for node in graph.nodes:
        if node.is_folded:
            continue
        settled = unknown.isdisjoint(node.operands) and all(tensor.is_constant for tensor in node.static_operands)
        if not settled or not _infer(node, through):
            unknown.update(node.outputs)
        elif isinstance(node.op, ShapeReader):
            _fold(node, [placeholder(tensor.shape) for tensor in node.operands])
        elif _reads_only_constants(node):
            _fold_if_small(node)
    return unknown


class _Calls:
    """Shapes through subgraphs, remembered because nested calls would otherwise take exponential time."""

    def __init__(self, subgraphs: Sequence[Graph] = ()) -> None:
        self._subgraphs = subgraphs
        self._known: dict[tuple[int, tuple[Shape, ...]], list[Shape] | PreparationError | None] = {}

    def __call__(self, index: int, shapes: list[Shape]) -> list[Shape] | None:
        key = index, tuple(shapes)
        if self._subgraphs and key not in self._known:
            try:
                self._known[key] = self._through(index, shapes)
            except PreparationError as error:
                self._known[key] = error
        if isinstance(found := self._known.get(key), PreparationError):
            raise found
        return found

    def _through(self, index: int, shapes: list[Shape]) -> list[Shape] | None:
        graph = self._subgraphs[index].copy()
        require(len(shapes) == len(graph.inputs), f"subgraph {index} takes {len(graph.inputs)} inputs")
        for tensor, shape in zip(graph.inputs, shapes, strict=True):
            tensor.shape, tensor.data = shape, None
        settled = _propagate(graph, self).isdisjoint(graph.outputs)
        return [tensor.shape for tensor in graph.outputs] if settled else None


def _reads_only_constants(node: Node) -> bool:
    # Stored strings are still in the file's encoding, which ops do not read.
    return node.op.is_pure and all(x.is_constant and x.type is not TensorType.STRING for x in node.operands)


def _infer(node: Node, through: SubgraphShapes) -> bool:
    """Give the outputs their shapes, if the op can tell them."""
    if isinstance(node.op, Opaque):
        return False
    with blaming(node):
        shapes: list[Shape] | None
        try:
            shapes = output_shapes(node.op, node.inputs)
        except DataDependentShape:
            shapes = node.op.shapes_in(node, through) if isinstance(node.op, Contextual) else None
        if shapes is None:
            return False
        require(len(shapes) == len(node.outputs), f"it has {len(node.outputs)} outputs, not {len(shapes)}")
    for tensor, shape in zip(node.outputs, shapes, strict=True):
        tensor.shape = shape
    return True


def _fold_if_small(node: Node) -> None:
    made, read = (sum(tensor.size for tensor in set(side)) for side in (node.outputs, node.operands))
    if made <= max(_ALWAYS_FOLDED, 2 * read):
        _fold(node, [None if tensor is None else tensor.data for tensor in node.inputs])


def _fold(node: Node, inputs: Sequence[Array | None]) -> None:
    # A node that we cannot evaluate is no error here: a host interpreter may run it.
    with contextlib.suppress(UnsupportedError), blaming(node), np.errstate(all="ignore"):
        for tensor, value in zip(node.outputs, evaluator(node)(*inputs), strict=True):
            tensor.data = value
