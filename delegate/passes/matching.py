"""Pattern matching for the passes. Nodes that touch state never match, so no pass moves a read past a write."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from delegate.graph import Array, Node, Quantization, Tensor, TensorType
from delegate.graph.liveness import is_movable
from delegate.ops.core.base import KnownOp
from delegate.passes.size_folding import holds_sizes
from delegate.sizes import is_open

if TYPE_CHECKING:
    from delegate.graph import Editor

PADS = frozenset({"PAD", "PADV2", "MIRROR_PAD"})


def is_rewritable(node: Node) -> bool:
    return isinstance(node.op, KnownOp) and is_movable(node) and all(x.is_constant for x in node.static_operands)


def matches(editor: Editor, *names: str) -> Iterator[Node]:
    """The nodes with one of these ops, or with any if none is named, in order and while they are in the graph."""
    for node in editor.nodes:
        if (not names or node.op.name in names) and node in editor and is_rewritable(node):
            yield node


def source(editor: Editor, tensor: Tensor, *names: str) -> Node | None:
    """The tensor's producer, if it has one of these ops."""
    node = editor.producer(tensor)
    return node if node and node.op.name in names and is_rewritable(node) else None


def sole_source(editor: Editor, tensor: Tensor, *names: str) -> Node | None:
    """Like `source`, for a tensor that is used only once."""
    return source(editor, tensor, *names) if editor.use_count(tensor) == 1 else None


def values(tensor: Tensor) -> Array:
    """The data of a tensor that is known to be constant."""
    assert tensor.data is not None
    return tensor.data


def is_plain_constant(tensor: Tensor) -> bool:
    """Whether its data has its shape and its type."""
    return tensor.is_constant and tensor.type.is_native and tensor.sparsity is None and not holds_sizes(tensor)


def encoding(tensor: Tensor) -> Hashable:
    """Equal for two tensors if the same stored value means the same in both."""
    found = tensor.quantization
    if isinstance(found, Quantization):
        axis = found.axis if found.scales.size > 1 else None
        return tensor.type, tuple(found.scales.tolist()), tuple(found.zero_points.tolist()), axis
    return tensor.type, found


def keeps_encoding(node: Node) -> bool:
    return encoding(node.operands[0]) == encoding(node.outputs[0])


def is_dynamic_range(layer: Node) -> bool:
    """Such a layer quantizes its input by the range that it finds there, which a rewrite must not change."""
    x, weights = layer.operands[:2]
    return x.type is TensorType.FLOAT32 and weights.type not in (TensorType.FLOAT32, TensorType.FLOAT16)


def integer_constant(numbers: ArrayLike) -> Tensor:
    """Some may be open sizes."""
    data = np.array(numbers, object)
    return Tensor("indices", TensorType.INT32, data.shape, data if is_open(data.flat) else data.astype(np.int32))
