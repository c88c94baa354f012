"""Shape inference, and the folding of what follows from shapes alone, such as SHAPE and the arithmetic on it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from delegate.errors import PreparationError
from delegate.graph import Graph, Shape, Tensor
from delegate.ops.control.subgraphs import While
from delegate.ops.core.applying import infer_outputs
from delegate.ops.core.base import SubgraphShapes, placeholder, require
from delegate.ops.movement.shapes import ShapeReader
from delegate.passes.constant_folding import fold_if_small, fold_node, reads_only_constants
from delegate.passes.size_folding import fold_sizes
from delegate.sizes import is_open


def infer_shapes(graph: Graph, subgraphs: Sequence[Graph] = ()) -> set[Tensor]:
    """Replace the stored shapes of computed tensors, which real files get wrong, and fold what follows from them.

    The result holds only for the present input shapes. Given the model's `subgraphs`, which must not call one another
    in a circle, shapes pass through control flow too. Returns the tensors whose shapes are not known before the graph
    runs; those keep the stored shape. Raises PreparationError if a node's operands do not agree.
    """
    return _propagate(graph, _SubgraphShapes(subgraphs))


def guess_shapes(graph: Graph, unknown: set[Tensor]) -> None:
    """Label the `unknown` tensors with the shapes that they have if every loop keeps its shapes, as most do.

    Files store 1 for each size that varies, which would mislead the cost model.
    """
    for node, copied in zip(graph.nodes, graph.copy().nodes, strict=True):
        if unknown.isdisjoint(node.outputs):
            continue
        if isinstance(node.op, While):
            for result, initial in zip(copied.outputs, copied.operands, strict=False):
                result.shape = initial.shape
        else:
            with contextlib.suppress(PreparationError):
                infer_shapes(Graph(nodes=[copied]))
        for tensor, guess in zip(node.outputs, copied.outputs, strict=True):
            tensor.shape = guess.shape


def _propagate(graph: Graph, through: SubgraphShapes) -> set[Tensor]:
    unknown: set[Tensor] = set()
    for node in graph.nodes:
        if node.is_folded:
            continue
        is_known = unknown.isdisjoint(node.operands) and all(tensor.is_constant for tensor in node.static_operands)
        if not is_known or not infer_outputs(node, through):
            unknown.update(node.outputs)
        elif isinstance(node.op, ShapeReader) and is_open(node.operands[0].shape):
            fold_sizes(node)
        elif isinstance(node.op, ShapeReader):
            fold_node(node, [placeholder(tensor.shape) for tensor in node.operands])
        elif reads_only_constants(node):
            fold_if_small(node)
    return unknown


class _SubgraphShapes:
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
        is_known = _propagate(graph, self).isdisjoint(graph.outputs)
        return [tensor.shape for tensor in graph.outputs] if is_known else None
