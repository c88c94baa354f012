"""Tensors, nodes and the edges between them. Knows no file format and no device."""

from delegate.graph.graph import Graph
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

__all__ = [
    "Array",
    "BlockQuantization",
    "Evaluator",
    "Graph",
    "Model",
    "Node",
    "Op",
    "Quantization",
    "Shape",
    "Signature",
    "SparseDimension",
    "Sparsity",
    "Tensor",
    "TensorType",
]
