"""Ops that order and search values."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import (
    FLOAT,
    NATIVE,
    NUMBERS,
    DataDependentShape,
    KnownOp,
    require,
    require_rank,
    require_types,
)
from delegate.ops.core.moving import INTEGERS, Moving, read_integer
from delegate.ops.core.primitives import largest


class TopKV2(Moving):
    name = "TOPK_V2"
    types = FLOAT | INTEGERS
    static_inputs = (1,)

    def shape(self, x: Tensor, k: Array) -> list[Shape]:
        count = max(read_integer(k, "count"), 0)
        require(x.rank > 0 and count <= x.shape[-1], f"shape {list(x.shape)} has no rows of {count} values")
        return [(*x.shape[:-1], count)] * 2

    def prepare(self, node: Node) -> Evaluator:
        self.require_operands(node, node.outputs[:1])
        require_types(node.outputs[1:], INTEGERS)
        most = np.iinfo(node.outputs[-1].type.dtype).max

        def evaluate(x: Array, k: Array) -> list[Array]:
            require(x.shape[-1] <= most, f"rows of {x.shape[-1]} values are too long for the type of the indices")
            count = max(k.item(), 0)
            columns = largest(x.reshape((math.prod(x.shape[:-1]), x.shape[-1])), count).reshape((*x.shape[:-1], count))
            return [np.take_along_axis(x, columns, -1), columns]

        return evaluate


@dataclass(frozen=True)
class Unique(Moving):
    """The distinct values in the order in which they first appear, and the place among them of each input."""

    name = "UNIQUE"
    options_table = "UniqueOptions"
    types = FLOAT | INTEGERS
    idx_out_type: TensorType = TensorType.INT32

    def shape(self, x: Tensor) -> Shape:
        require_rank(x, 1, "input")
        raise DataDependentShape(2)

    def prepare(self, node: Node) -> Evaluator:
        self.require_operands(node, node.outputs[:1])
        require_types(node.outputs[1:], INTEGERS)
        return self.evaluate

    def evaluate(self, x: Array) -> list[Array]:
        _, firsts, inverse = np.unique(x, return_index=True, return_inverse=True)
        ordered = np.sort(firsts)
        return [x[ordered], np.searchsorted(ordered, firsts)[inverse]]


class Where(KnownOp):
    """The coordinates of the values that are not zero."""

    name = "WHERE"

    def shape(self, condition: Tensor) -> Shape:
        require(condition.rank > 0, "the condition must not be a scalar")
        raise DataDependentShape

    def prepare(self, node: Node) -> Evaluator:
        require_types(node.operands, NATIVE)
        require_types(node.outputs, frozenset({TensorType.INT64}))
        return np.argwhere


@dataclass(frozen=True)
class Bucketize(KnownOp):
    name = "BUCKETIZE"
    options_table = "BucketizeOptions"
    boundaries: tuple[float, ...] = ()

    def shape(self, x: Tensor) -> Shape:
        require(list(self.boundaries) == sorted(self.boundaries), "the boundaries must be sorted")
        return x.shape

    def prepare(self, node: Node) -> Evaluator:
        require_types(node.operands, NUMBERS | {TensorType.FLOAT64})
        require_types(node.outputs, frozenset({TensorType.INT32}))
        boundaries = np.array(self.boundaries, np.float32)
        # C compares an integer with a float in float32, where NumPy would widen both.
        return lambda x: np.searchsorted(boundaries, x.astype(np.float32) if x.dtype.kind == "i" else x, "right")
