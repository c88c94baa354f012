"""Ops that put tensors side by side."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, Evaluator, Node, Shape, Tensor
from delegate.ops.base import NATIVE, KnownOp, normalize_axis, require
from delegate.ops.options import Activation


@dataclass(frozen=True)
class Concatenation(KnownOp):
    name = "CONCATENATION"
    options_table = "ConcatenationOptions"
    types = NATIVE
    axis: int = 0
    fused_activation_function: Activation = Activation.NONE

    def shape(self, first: Tensor, *others: Tensor) -> Shape:
        if first.rank == 0:
            require(all(part.rank == 0 for part in others), "scalars can be joined only with scalars")
            return (1 + len(others),)
        axis = normalize_axis(self.axis, first.rank)
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for part in others:
            fits = (part.rank, part.shape[:axis], part.shape[axis + 1 :]) == (first.rank, before, after)
            require(fits, f"shapes {list(first.shape)} and {list(part.shape)} cannot be joined along axis {axis}")
        return (*before, sum(part.shape[axis] for part in (first, *others)), *after)

    def prepare(self, node: Node) -> Evaluator:
        if self.fused_activation_function is not Activation.NONE:
            raise UnsupportedError("a fused activation is not implemented, nor is it in LiteRT")
        return super().prepare(node)

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis) if parts[0].ndim else np.stack(parts)


@dataclass(frozen=True)
class Pack(KnownOp):
    name = "PACK"
    options_table = "PackOptions"
    types = NATIVE
    values_count: int = 0
    axis: int = 0

    def shape(self, first: Tensor, *others: Tensor) -> Shape:
        require(all(part.shape == first.shape for part in others), "the inputs must all have one shape")
        axis = normalize_axis(self.axis, first.rank + 1)
        return (*first.shape[:axis], 1 + len(others), *first.shape[axis:])

    def evaluate(self, *parts: Array) -> Array:
        return np.stack(parts, self.axis)
