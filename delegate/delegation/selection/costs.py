"""Whether the device can take a node, or the nodes that stand in for one, and how much work that is."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import TypeAlias

from delegate.compiler.plan import Cost
from delegate.delegation.variables import accessed
from delegate.errors import UnsupportedError
from delegate.graph import Graph, Node, Tensor
from delegate.ops.control.subgraphs import CallOnce
from delegate.ops.movement.joining import Concatenation
from delegate.ops.movement.rearranging import Rearranging
from delegate.passes.inlining import copy_node

CostOf: TypeAlias = Callable[[Node], Cost]
"""`lowered_cost`, or a function that remembers its answers."""

MOST_VARIANTS = 128
"""How many more distinct layers an unrolled loop may have than its subgraphs have nodes, as when shapes grow."""


def node_cost(node: Node, cost_of: CostOf) -> Cost:
    """Raises UnsupportedError, with the reason, if the device cannot run the node. Its shapes must be inferred."""
    if isinstance(node.op, CallOnce):
        raise UnsupportedError("it runs only once, and its subgraph is delegated by itself")
    if value := accessed(node):
        node = copy_node(*(dataclasses.replace(value, data=None) for _ in range(2)))
    return cost_of(node)


def expansion_costs(
    expansion: list[Node], subgraphs: Sequence[Graph], cost_of: CostOf, excluded: Collection[str]
) -> dict[Node, Cost]:
    """Like `node_cost`, for the nodes of an expansion. What is repeated at each turn of a loop is lowered once."""
    known: dict[Hashable, Cost] = {}
    costs, layers = {}, 0
    for node in expansion:
        if node.op.name in excluded:
            raise UnsupportedError(f"it calls {node.op.name}, which is listed in exclude_ops")
        key = node.op, *(tensor and _form(tensor) for tensor in (*node.inputs, *node.outputs))
        if key not in known:
            known[key] = _called_cost(node, cost_of)
            layers += not isinstance(node.op, Rearranging | Concatenation)
        costs[node] = known[key]
    if layers > MOST_VARIANTS + sum(len(graph.nodes) for graph in subgraphs[1:]):
        raise UnsupportedError(f"its turns differ in shapes, and would need over {MOST_VARIANTS} kernels")
    return costs


def _called_cost(node: Node, cost_of: CostOf) -> Cost:
    try:
        return cost_of(node)
    except UnsupportedError as error:
        raise UnsupportedError(f"it calls {node.op.name}, and {error}") from error


def _form(tensor: Tensor) -> Hashable:
    return tensor.shape, tensor.type, tensor.is_constant, tensor.quantization
