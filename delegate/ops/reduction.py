"""Ops that combine all the values along some axes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.base import KnownOp, integers, normalize_axis, require


@dataclass(frozen=True)
class Reducer(KnownOp):
    options_table = "ReducerOptions"
    static_inputs = (1,)
    combine: ClassVar[np.ufunc]
    initial: ClassVar[float]
    keep_dims: bool = False

    @staticmethod
    def axes(rank: int, listed: Array) -> tuple[int, ...]:
        """The reduced axes, each once and in order. A scalar has none, whatever is listed."""
        return tuple(sorted({normalize_axis(axis, rank) for axis in integers(listed)})) if rank else ()

    def shape(self, x: Tensor, listed: Array) -> Shape:
        axes = self.axes(x.rank, listed)
        sizes = enumerate(x.shape)
        return tuple(1 if axis in axes else size for axis, size in sizes if self.keep_dims or axis not in axes)

    def evaluate(self, x: Array, listed: Array) -> Any:
        axes = self.axes(x.ndim, listed)
        return self.combine.reduce(x, axes, keepdims=self.keep_dims, initial=self.initial)


class Sum(Reducer):
    name = "SUM"
    combine, initial = np.add, 0.0


class Mean(Reducer):
    name = "MEAN"
    combine, initial = np.add, 0.0

    def count(self, shape: Shape, listed: Array) -> int:
        return math.prod(shape[axis] for axis in self.axes(len(shape), listed))

    def evaluate(self, x: Array, listed: Array) -> Any:
        return super().evaluate(x, listed) / np.float32(self.count(x.shape, listed))


class ReduceProd(Reducer):
    name = "REDUCE_PROD"
    combine, initial = np.multiply, 1.0


class ReduceMax(Reducer):
    name = "REDUCE_MAX"
    combine, initial = np.maximum, float(np.finfo(np.float32).min)


class ReduceMin(Reducer):
    name = "REDUCE_MIN"
    combine, initial = np.minimum, float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Softmax(KnownOp):
    name = "SOFTMAX"
    options_table = "SoftmaxOptions"
    beta: float = 1.0

    def shape(self, x: Tensor) -> Shape:
        require(x.rank > 0, "the input must not be a scalar")
        return x.shape

    def evaluate(self, x: Array) -> Any:
        powers = np.exp((x - x.max(axis=-1, keepdims=True, initial=-np.inf)) * self.beta)
        return powers / powers.sum(axis=-1, keepdims=True)
