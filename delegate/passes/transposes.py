"""Passes that remove the transposes with which converters wrap each convolution of a channels-first model."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from delegate.graph import Editor, Node, Quantization, Tensor, tensor_like
from delegate.ops.core.elementwise import Elementwise
from delegate.ops.movement.joining import Concatenation
from delegate.ops.movement.rearranging import Transpose
from delegate.passes.matching import (
    PADS,
    integer_constant,
    is_plain_constant,
    is_rewritable,
    keeps_encoding,
    matches,
    source,
    values,
)
from delegate.passes.redundancy import drop_if_identity

Axes: TypeAlias = tuple[int, ...]

_ANY_LAYOUT = PADS | {"CAST", "CONCATENATION", "DEQUANTIZE", "QUANTIZE"}


def merge_transposes(editor: Editor) -> None:
    """Make one transpose of two in a row. Where they cancel, none is left."""
    for node in matches(editor, "TRANSPOSE"):
        _merge(editor, node)


def sink_transposes(editor: Editor) -> None:
    """Move transposes from before a group of nodes that work in any layout to after it, if that leaves fewer."""
    for group in _groups(editor):
        axes = _best_axes(editor, group)
        if axes is not None:
            _sink(editor, group, axes)


def _merge(editor: Editor, node: Node) -> None:
    if first := _transpose_before(editor, node.operands[0]):
        editor.replace(node, node.op, [first.operands[0], integer_constant(np.take(_axes(first), _axes(node)))])
        if not editor.use_count(first.outputs[0]):
            editor.remove(first, heir=node)
        drop_if_identity(editor, node)


def _groups(editor: Editor) -> list[list[Node]]:
    """The connected sets of nodes that work in any layout, each in order."""
    nodes = [node for node in matches(editor) if _works_in_any_layout(node)]
    neighbours: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in nodes:
        for other in filter(None, map(editor.producer, _laid_out(node))):
            if other in neighbours:
                neighbours[node].append(other)
                neighbours[other].append(node)
    groups: dict[Node, list[Node]] = {}
    leaders: dict[Node, Node] = {}
    for node in nodes:
        pending = [node]
        while pending:
            if (member := pending.pop()) not in leaders:
                leaders[member] = node
                pending += neighbours[member]
        groups.setdefault(leaders[node], []).append(node)
    return list(groups.values())


def _works_in_any_layout(node: Node) -> bool:
    if not isinstance(node.op, Elementwise) and node.op.name not in _ANY_LAYOUT:
        return False
    result, operands = node.outputs[0], list(_laid_out(node))
    broadcast = all(is_plain_constant(x) if x.is_constant else x.rank == result.rank for x in operands)
    return result.rank > 1 and broadcast and all(map(_has_one_scale, (result, *operands)))


def _has_one_scale(tensor: Tensor) -> bool:
    found = tensor.quantization
    return found is None or (isinstance(found, Quantization) and found.scales.size == 1)


def _laid_out(node: Node) -> Iterator[Tensor]:
    """The operands whose axes must move with those of the result."""
    operands = node.operands[:1] if node.op.name in PADS else node.operands
    return (x for x in operands if x.size != 1 or x.rank == node.outputs[0].rank)


def _best_axes(editor: Editor, group: list[Node]) -> Axes | None:
    """The commonest transpose into the group, if sinking it removes more transposes than it adds."""
    members, results = set(group), {node.outputs[0] for node in group}
    reads = Counter(x for node in group for x in _laid_out(node) if x not in results and not x.is_constant)
    entries = {x: _axes(node) for x in reads if (node := _transpose_before(editor, x))}
    if not entries:
        return None
    ((axes, _),) = Counter(entries.values()).most_common(1)
    saved = sum(entries[x] == axes and reads[x] == editor.use_count(x) for x in entries) - (len(reads) - len(entries))
    for result in results:
        connection = editor.connection(result)
        outside = [port.node for port in connection.destinations if port.node not in members]
        exits = [node for node in outside if node.op.name == "TRANSPOSE" and is_rewritable(node)]
        saved += sum(_axes(node) == _inverse(axes) for node in exits)
        saved -= connection.is_output or len(exits) < len(outside)
    return axes if saved > 0 else None


def _sink(editor: Editor, group: list[Node], axes: Axes) -> None:
    """Copy each node into the layout from before the transpose, and make the original a transpose of the copy."""
    back = _inverse(axes)
    twins: dict[Tensor, Tensor] = {}
    for node in group:
        moved = dict.fromkeys(_laid_out(node))
        twins.update({x: _transposed(editor, x, back) for x in moved if x not in twins})
        op, inputs = node.op, [twins[x] if x in moved else x for x in node.inputs]
        if isinstance(op, Concatenation):
            op = dataclasses.replace(op, axis=axes[op.axis])
        elif op.name in PADS:
            inputs[1] = integer_constant(values(node.operands[1])[list(back)])
        twins[node.outputs[0]] = twin = _like(node.outputs[0], back)
        editor.add(op, inputs, [twin])
        editor.replace(node, Transpose(), [twin, integer_constant(axes)])
    for node in group:
        if not editor.use_count(node.outputs[0]):
            editor.remove(node, heir=editor.producer(node.operands[0]))
        # At once, so that the next group is judged by the transposes that are really left before it.
        for port in editor.destinations(node.outputs[0]):
            if port.node.op.name == "TRANSPOSE" and is_rewritable(port.node):
                _merge(editor, port.node)


def _transposed(editor: Editor, tensor: Tensor, axes: Axes) -> Tensor:
    if not tensor.is_constant:
        return editor.add(Transpose(), [tensor, integer_constant(axes)], [_like(tensor, axes)]).outputs[0]
    data = np.array(values(tensor), ndmin=len(axes)).transpose(axes).copy()
    return tensor_like(tensor, name=f"{tensor.name}/transposed", shape=data.shape, data=data)


def _like(tensor: Tensor, axes: Axes) -> Tensor:
    return tensor_like(tensor, name=f"{tensor.name}/transposed", shape=tuple(tensor.shape[axis] for axis in axes))


def _transpose_before(editor: Editor, tensor: Tensor) -> Node | None:
    node = source(editor, tensor, "TRANSPOSE")
    return node if node and keeps_encoding(node) and _has_one_scale(tensor) else None


def _axes(transpose: Node) -> Axes:
    listed = values(transpose.operands[1]).ravel().tolist()
    return tuple(axis % len(listed) for axis in listed)


def _inverse(axes: Axes) -> Axes:
    return tuple(np.argsort(axes).tolist())
