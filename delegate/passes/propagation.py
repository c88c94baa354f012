"""Carrying constants and shapes forward through a graph. Nodes stay in place, so indices keep their meaning."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, Graph, Node, Tensor
from delegate.ops import Opaque
from delegate.ops.applying import blaming, evaluator, output_shapes
from delegate.ops.base import DataDependentShape, placeholder, require
from delegate.ops.shapes import ShapeReader


def fold_constants(graph: Graph) -> None:
    """Give `data` to the tensors that depend on constants alone, such as widened float16 weights.

    The result holds for any input shapes.
    """
    for node in graph.nodes:
        if not node.is_folded and _reads_only_constants(node) and _infer(node):
            _fold(node, _stored_inputs(node))


def infer_shapes(graph: Graph) -> set[Tensor]:
    """Replace the stored shapes of computed tensors, which real files get wrong, and fold what follows from them.

    The result holds only for the present input shapes. Returns the tensors whose shapes are not known before the
    graph runs; those keep the stored shape. Raises PreparationError if a node's operands do not agree.
    """
    unknown: set[Tensor] = set()
    for node in graph.nodes:
        if node.is_folded:
            continue
        settled = unknown.isdisjoint(node.operands) and all(tensor.is_constant for tensor in node.static_operands)
        if not settled or not _infer(node):
            unknown.update(node.outputs)
        elif isinstance(node.op, ShapeReader):
            _fold(node, [placeholder(tensor.shape) for tensor in node.operands])
        elif _reads_only_constants(node):
            _fold(node, _stored_inputs(node))
    return unknown


def _reads_only_constants(node: Node) -> bool:
    return node.op.is_pure and all(tensor.is_constant for tensor in node.operands)


def _stored_inputs(node: Node) -> list[Array | None]:
    return [None if tensor is None else tensor.data for tensor in node.inputs]


def _infer(node: Node) -> bool:
    """Give the outputs their shapes, if the op can tell them."""
    if isinstance(node.op, Opaque):
        return False
    with blaming(node):
        try:
            shapes = output_shapes(node.op, node.inputs)
        except DataDependentShape:
            return False
        require(len(shapes) == len(node.outputs), f"it has {len(node.outputs)} outputs, not {len(shapes)}")
    for tensor, shape in zip(node.outputs, shapes, strict=True):
        tensor.shape = shape
    return True


def _fold(node: Node, inputs: Sequence[Array | None]) -> None:
    # A node that we cannot evaluate is no error here: a host interpreter may run it.
    with contextlib.suppress(UnsupportedError), blaming(node), np.errstate(all="ignore"):
        for tensor, value in zip(node.outputs, evaluator(node)(*inputs), strict=True):
            tensor.data = value
