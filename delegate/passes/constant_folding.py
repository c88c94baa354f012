"""Constant folding. A folded node stays in the graph, so that indices keep their meaning; its outputs get `data`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, Graph, Node, TensorType
from delegate.ops.core.applying import errors_attributed_to, evaluator, infer_outputs
from delegate.passes.size_folding import fold_sizes, involves_open_sizes

_ALWAYS_FOLDED = 2**20
"""A constant of more values than this is folded only if it is not much larger than what it is made from."""
_LEAST_KEPT_QUANTIZED = 2**16


def fold_constants(graph: Graph) -> None:
    """Give `data` to the tensors that depend on constants alone, such as widened float16 weights.

    The result holds for any input shapes.
    """
    for node in graph.nodes:
        if not node.is_folded and reads_only_constants(node) and infer_outputs(node, lambda index, shapes: None):
            fold_if_small(node)


def reads_only_constants(node: Node) -> bool:
    # Stored strings are still in the file's encoding, which ops do not read.
    return node.op.is_pure and all(x.is_constant and x.type is not TensorType.STRING for x in node.operands)


def fold_if_small(node: Node) -> None:
    if involves_open_sizes(node):
        fold_sizes(node)
        return
    made, read = (sum(tensor.size for tensor in set(side)) for side in (node.outputs, node.operands))
    if made <= max(_ALWAYS_FOLDED, 2 * read) and not is_weight_only(node):
        fold_node(node, [None if tensor is None else tensor.data for tensor in node.inputs])


def is_weight_only(node: Node) -> bool:
    """Whether it dequantizes a large matrix, which a device can multiply by as it is."""
    if node.op.name != "DEQUANTIZE" or len(node.operands) != 1:
        return False
    (stored,) = node.operands
    is_small_integer = stored.type in (TensorType.INT8, TensorType.INT4, TensorType.INT2)
    return is_small_integer and stored.is_constant and stored.rank == 2 and stored.size >= _LEAST_KEPT_QUANTIZED


def fold_node(node: Node, inputs: Sequence[Array | None]) -> None:
    # A node that we cannot evaluate is no error here: a host interpreter may run it.
    with contextlib.suppress(UnsupportedError), errors_attributed_to(node), np.errstate(all="ignore"):
        for tensor, value in zip(node.outputs, evaluator(node)(*inputs), strict=True):
            tensor.data = value
