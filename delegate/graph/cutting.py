"""Taking a part of a graph as a graph of its own."""

from __future__ import annotations

from collections.abc import Sequence

from delegate.errors import EditError
from delegate.graph.graph import Graph
from delegate.graph.inspection import Inspector
from delegate.graph.tensor import Tensor
from delegate.graph.traversal import post_order


def cut(graph: Graph, inputs: Sequence[str | Tensor], outputs: Sequence[str | Tensor]) -> Graph:
    """A new graph that computes `outputs` from `inputs`. Raises EditError if they need anything else but constants."""
    inspector = Inspector(graph)
    starts, ends = ([inspector.tensor(x) if isinstance(x, str) else x for x in side] for side in (inputs, outputs))
    given, wanted = set(starts), set(ends)
    inner = [node for node in graph.nodes if not given.issuperset(node.outputs)]
    needed = set(post_order(inner, (node for node in inner if not wanted.isdisjoint(node.outputs))))
    nodes = [node for node in inner if node in needed]
    computed = {tensor for node in nodes for tensor in node.outputs}
    for tensor in (*starts, *ends, *(operand for node in nodes for operand in node.operands)):
        if tensor in given and tensor in computed:
            raise EditError(f"{tensor.name!r} cannot be an input while another result of its node is needed")
        if not (tensor in given or tensor in computed or tensor.is_constant or tensor.is_variable):
            raise EditError(f"the outputs need {tensor.name!r}, which is not among the inputs")
    part = Graph.around(nodes, starts, ends)
    for tensor in part.inputs:
        tensor.data = None
    return part
