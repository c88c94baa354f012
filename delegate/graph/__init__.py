"""Tensors, nodes and the edges between them. Knows no file format and no device."""

from typing import TYPE_CHECKING

from delegate.graph.extras import NO_EXTRAS, Extras
from delegate.graph.graph import Graph
from delegate.graph.listing import listing
from delegate.graph.model import Model, Signature
from delegate.graph.node import Evaluator, Node, Op
from delegate.graph.tensor import (
    Array,
    BlockQuantization,
    Quantization,
    Shape,
    SparseDimension,
    Sparsity,
    Tensor,
    TensorType,
)
from delegate.graph.traversal import levels, post_order, topological_order
from delegate.importing import on_first_use

if TYPE_CHECKING:
    from delegate.graph.cutting import cut
    from delegate.graph.editing import Editor, tensor_like
    from delegate.graph.ports import Connection, InputPort, OutputPort

__all__ = [
    "NO_EXTRAS",
    "Array",
    "BlockQuantization",
    "Connection",
    "Editor",
    "Evaluator",
    "Extras",
    "Graph",
    "InputPort",
    "Model",
    "Node",
    "Op",
    "OutputPort",
    "Quantization",
    "Shape",
    "Signature",
    "SparseDimension",
    "Sparsity",
    "Tensor",
    "TensorType",
    "cut",
    "levels",
    "listing",
    "post_order",
    "tensor_like",
    "topological_order",
]

# Running a model edits nothing.
__getattr__ = on_first_use(
    __name__,
    {"cut": ".cutting"}
    | dict.fromkeys(["Editor", "tensor_like"], ".editing")
    | dict.fromkeys(["Connection", "InputPort", "OutputPort"], ".ports"),
)
