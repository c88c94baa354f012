"""The plain values that the writer gives to the fields of each table. `extras` compares a file with them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from delegate.graph import Graph, Model, Node, Tensor

SCHEMA_VERSION = 3


def model_fields(model: Model) -> dict[str, Any]:
    return {"version": SCHEMA_VERSION, "description": model.description}


def graph_fields(graph: Graph, indices: Mapping[Tensor, int]) -> dict[str, Any]:
    return {"inputs": _listed(graph.inputs, indices), "outputs": _listed(graph.outputs, indices), "name": graph.name}


def tensor_fields(tensor: Tensor) -> dict[str, Any]:
    return {
        "name": tensor.name,
        "type": tensor.type,
        "shape": tuple(tensor.shape),
        "shape_signature": None if tensor.shape_signature is None else tuple(tensor.shape_signature),
        "has_rank": tensor.has_rank,
        "is_variable": tensor.is_variable,
    }


def node_fields(node: Node, indices: Mapping[Tensor, int]) -> dict[str, Any]:
    return {
        "inputs": _listed(node.inputs, indices),
        "outputs": _listed(node.outputs, indices),
        "intermediates": _listed(node.intermediates, indices) or None,
    }


def _listed(tensors: Iterable[Tensor | None], indices: Mapping[Tensor, int]) -> tuple[int, ...]:
    return tuple(-1 if tensor is None else indices[tensor] for tensor in tensors)
