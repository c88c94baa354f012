"""What must hold of any graph, whatever its ops, and the limits past which a model is refused."""

from __future__ import annotations

import math
from collections.abc import Collection

from delegate.errors import PreparationError
from delegate.graph.graph import Graph
from delegate.graph.tensor import Shape, Tensor

MAX_RANK = 16
MAX_VALUES = 2**32
"""The most elements in one tensor."""
MAX_LIVE_BYTES = 2**34
"""The most bytes in the tensors of a subgraph that are live at one time, constants aside."""
MAX_NESTING = 32
"""The greatest depth of subgraphs that call one another."""


def validate(graph: Graph) -> None:
    """Raise PreparationError unless each tensor gets its value from one place, and before it is read."""
    available = {*graph.inputs, *(tensor for tensor in graph.tensors if tensor.is_variable)}
    computed = graph.producers()

    def require_value(tensor: Tensor, reader: str) -> None:
        if tensor in available:
            return
        if tensor in computed:
            raise PreparationError(
                f"{reader} {tensor.name!r} before it is written: the nodes are out of order or cycle"
            )
        if tensor.data is None and tensor.size:
            raise PreparationError(f"{reader} {tensor.name!r}, which has no data and which no node writes")

    for index, node in enumerate(graph.nodes):
        for tensor in node.operands:
            require_value(tensor, f"node {index} ({node.op.name}) reads")
        for tensor in node.outputs:
            if tensor in available:
                raise PreparationError(
                    f"node {index} ({node.op.name}) writes {tensor.name!r}, "
                    "which is an input, a variable or another result"
                )
            available.add(tensor)
    for tensor in graph.outputs:
        require_value(tensor, "an output is")


def require_within_limits(shape: Shape) -> None:
    """Raises ValueError. An empty shape is judged by its other sizes, since ops may loop or allocate by those."""
    if len(shape) > MAX_RANK:
        raise ValueError(f"rank {len(shape)} is over the limit of {MAX_RANK}")
    if any(size < 0 for size in shape):
        raise ValueError(f"shape {list(shape)} has a negative size")
    if math.prod(max(size, 1) for size in shape) > MAX_VALUES:
        raise ValueError(f"shape {list(shape)} is over the limit of {MAX_VALUES:,} values")


def require_room(graph: Graph, unknown: Collection[Tensor]) -> None:
    """Raise PreparationError if running the nodes in order would hold too much. `unknown` shapes do not count."""

    def size(tensor: Tensor) -> int:
        return 0 if tensor.is_constant or tensor in unknown else tensor.size * tensor.type.computed_dtype.itemsize

    live = {*graph.inputs, *graph.outputs, *(tensor for tensor in graph.tensors if tensor.is_variable)}
    lasting = frozenset(live)
    peak = held = sum(map(size, live))
    for node in reversed(graph.nodes):
        last_used = {*node.operands, *node.outputs} - live
        live |= last_used
        held += sum(map(size, last_used))
        peak = max(peak, held)
        held -= sum(map(size, set(node.outputs) - lasting))
    if peak > MAX_LIVE_BYTES:
        raise PreparationError(f"its tensors need {peak:,} bytes at one time, over the limit of {MAX_LIVE_BYTES:,}")
