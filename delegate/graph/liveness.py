"""Which parts of a graph a result needs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from delegate.graph.node import Node
from delegate.graph.tensor import BlockQuantization, Tensor
from delegate.graph.traversal import post_order


def is_movable(node: Node) -> bool:
    """Whether its results follow from its inputs alone, so that it may run later, once for two, or not at all."""
    touched = (*node.operands, *node.outputs)
    has_state = any(tensor.is_state for tensor in touched)
    return node.op.is_pure and bool(node.outputs) and not has_state


def needed_nodes(nodes: Sequence[Node], results: Iterable[Tensor]) -> list[Node]:
    """Those that lead to `results`, or to a change of state."""
    wanted = set(results)
    roots = (node for node in nodes if not wanted.isdisjoint(node.outputs) or not is_movable(node))
    return list(post_order(nodes, roots))


def touched_tensors(nodes: Iterable[Node], others: Iterable[Tensor]) -> set[Tensor]:
    """The tensors of `nodes`, with `others` and the tensors that hold the scales of any of them."""
    found = {*others, *(tensor for node in nodes for tensor in (*node.operands, *node.outputs, *node.intermediates))}
    blocks = [tensor.quantization for tensor in found if isinstance(tensor.quantization, BlockQuantization)]
    return found.union(part for block in blocks for part in (block.scales, block.zero_points) if part)
