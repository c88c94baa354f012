"""Passes that remove work which need not be done."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from delegate.graph import Editor, Node, Tensor, TensorType
from delegate.ops import Activation
from delegate.passes.matching import PADS, encoding, is_plain_constant, matches, values
from delegate.passes.shape_inference import infer_shapes

_IDLE_AT_SAME_SHAPE = frozenset(
    {"BROADCAST_TO", "CAST", "CONCATENATION", "RESHAPE", "SLICE", "SPLIT", "SPLIT_V", "SQUEEZE", "TILE"} | PADS
)
_NEUTRAL = {"ADD": 0, "SUB": 0, "MUL": 1, "DIV": 1}
"""Each op's identity element, for integers. Floats have none: an infinity becomes the nearest finite value."""

_COMPARED_VALUES = 1024
"""Constants up to this size are the same if their values are. Converters repeat small ones, and share large ones."""


def trim(editor: Editor) -> None:
    """Dead code elimination: remove what no output needs."""
    editor.remove_dangling()


def propagate_constants(editor: Editor) -> None:
    """Infer shapes, compute what follows from them and from constants, and remove the nodes that computed it."""
    infer_shapes(editor.graph)
    for node in editor.nodes:
        if node.is_folded:
            editor.remove(node)


def drop_identities(editor: Editor) -> None:
    """Remove the nodes whose result is their input, except where the graph returns it."""
    for node in matches(editor):
        drop_if_identity(editor, node)


def drop_if_identity(editor: Editor, node: Node) -> None:
    position = _unchanged_input(node)
    if position is not None and not _is_returned(editor, node):
        editor.extract(node, position)


def merge_common_subexpressions(editor: Editor) -> None:
    """Of nodes that apply the same op to the same inputs, keep the first."""
    firsts: dict[Hashable, Node] = {}
    for node in matches(editor):
        results = tuple(map(encoding, (*node.outputs, *node.intermediates)))
        # Options of 0.0 and -0.0 are equal, but print differently.
        first = firsts.setdefault((node.op, repr(node.op), tuple(map(_identity, node.inputs)), results), node)
        if first is not node and not _is_returned(editor, node):
            for old, new in zip(node.outputs, first.outputs, strict=True):
                editor.replace_uses(old, new)
            editor.remove(node, heir=first)


def _is_returned(editor: Editor, node: Node) -> bool:
    return any(editor.connection(tensor).is_output for tensor in node.outputs)


def _identity(tensor: Tensor | None) -> Hashable:
    if tensor is not None and is_plain_constant(tensor) and tensor.size <= _COMPARED_VALUES:
        return encoding(tensor), tensor.shape, values(tensor).tobytes()
    return tensor


def _unchanged_input(node: Node) -> int | None:
    if len(node.outputs) != 1 or getattr(node.op, "fused_activation_function", Activation.NONE) is not Activation.NONE:
        return None
    (result,) = node.outputs
    data = [(position, x) for position, x in enumerate(node.inputs) if x and position not in node.op.static_inputs]
    for position, x in data if node.op.name in ("ADD", "MUL", "CONCATENATION") else data[:1]:
        if x.shape == result.shape and encoding(x) == encoding(result) and _copies(node, position):
            return position
    return None


def _copies(node: Node, position: int) -> bool:
    """Whether the result equals the input at `position`, given that it has the same shape and encoding."""
    name, result = node.op.name, node.outputs[0]
    if name == "TRANSPOSE":
        return np.array_equal(values(node.operands[1]) % max(result.rank, 1), range(result.rank))
    if name == "STRIDED_SLICE":
        return bool((values(node.operands[3]) > 0).all())
    if name in _NEUTRAL:
        other = node.operands[1 - position]
        is_exact = result.type in (TensorType.INT32, TensorType.INT64) and not result.quantization
        return is_exact and is_plain_constant(other) and bool((values(other) == _NEUTRAL[name]).all())
    return name in _IDLE_AT_SAME_SHAPE
