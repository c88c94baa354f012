"""Ops on shapes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import KnownOp, require_rank
from delegate.ops.core.elementwise import broadcast_shape
from delegate.ops.core.moving import read_shape


class ShapeReader(KnownOp):
    """Reads none of its input's values, so its result is a constant wherever the input's shape is known."""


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


class Rank(ShapeReader):
    name = "RANK"

    def shape(self, x: Tensor) -> Shape:
        return ()

    def prepare(self, node: Node) -> Evaluator:
        return lambda x: np.array(len(x.shape), np.int32)


class BroadcastArgs(KnownOp):
    """The shape to which two shapes broadcast."""

    name = "BROADCAST_ARGS"
    types = frozenset({TensorType.INT32, TensorType.INT64})

    def shape(self, first: Tensor, second: Tensor) -> Shape:
        require_rank(first, 1, "first shape")
        require_rank(second, 1, "second shape")
        return max(first.shape, second.shape)

    def broadcast(self, first: Any, second: Any) -> Shape:
        return broadcast_shape(read_shape(first), read_shape(second))

    def evaluate(self, first: Array, second: Array) -> Array:
        return np.array(self.broadcast(first, second), first.dtype)
