"""A graph as text, for reading and for comparing before and after a change."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterable

from delegate.graph.graph import Graph
from delegate.graph.node import Op
from delegate.graph.tensor import Tensor

_SHOWN_VALUES = 8


def listing(graph: Graph) -> str:
    """One line for each node. A tensor is `%index`, a small constant is its values, and defaults are left out."""
    indices = graph.tensor_indices()

    def read(tensor: Tensor | None) -> str:
        if tensor is None or tensor.data is None or tensor.is_variable:
            return "-" if tensor is None else f"%{indices[tensor]}"
        return str(tensor.data.tolist()) if tensor.data.size <= _SHOWN_VALUES else _type(tensor)

    def declare(tensors: Iterable[Tensor]) -> str:
        return ", ".join(f"%{indices[tensor]}: {_type(tensor)}" for tensor in tensors)

    lines = [f"inputs {declare(graph.inputs)}"]
    for node in graph.nodes:
        arguments = ", ".join([*map(read, node.inputs), *_options(node.op)])
        name = node.op.name if node.op.name.isprintable() else repr(node.op.name)
        lines.append(f"{declare(node.outputs)} = {name}({arguments})")
    return "\n".join([*lines, f"outputs {', '.join(map(read, graph.outputs))}"])


def _type(tensor: Tensor) -> str:
    return f"{tensor.type.name.lower()}[{','.join(map(str, tensor.shape))}]"


def _options(op: Op) -> Iterable[str]:
    for field in dataclasses.fields(op):
        if field.name != "name" and (value := getattr(op, field.name)) != field.default:
            yield f"{field.name}={value.name if isinstance(value, enum.Enum) else repr(value)}"
