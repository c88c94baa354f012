"""Ops that change how values are stored."""

from __future__ import annotations

import functools

import numpy as np

from delegate.graph import Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.base import FLOAT, KnownOp, require_types
from delegate.ops.elementwise import Unary
from delegate.ops.storage import densify


class Dequantize(Unary):
    name = "DEQUANTIZE"

    def prepare(self, node: Node) -> Evaluator:
        require_types(node.operands, frozenset({TensorType.FLOAT16}))
        require_types(node.outputs, FLOAT)
        return lambda x: x.astype(np.float32)


class Densify(KnownOp):
    name = "DENSIFY"

    def shape(self, x: Tensor) -> Shape:
        return x.shape

    def prepare(self, node: Node) -> Evaluator:
        (x,) = node.operands
        if x.sparsity is None or not x.is_constant:
            raise ValueError("the input must be a sparse constant")
        return functools.partial(densify, sparsity=x.sparsity, shape=x.shape)
