"""Ops that read a tensor's shape and none of its values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from delegate.graph import Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.base import KnownOp


class ShapeReader(KnownOp):
    """Its result is a constant wherever the shape of its input is known."""


@dataclass(frozen=True)
class ShapeOf(ShapeReader):
    name = "SHAPE"
    options_table = "ShapeOptions"
    out_type: TensorType = TensorType.INT32

    def shape(self, x: Tensor) -> Shape:
        return (x.rank,)

    def prepare(self, node: Node) -> Evaluator:
        dtype = node.outputs[0].type.dtype
        return lambda x: np.array(x.shape, dtype)
