"""Ops that combine all the values along some axes."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, Evaluator, Shape, Tensor
from delegate.ops.core.base import NUMBERS, integers, normalize_axis, require
from delegate.ops.core.elementwise import BOOL, SIGNED_QUANTIZED, Numeric, add_zero_point, encoding, subtract_zero_point
from delegate.ops.core.primitives import Symbolic
from delegate.ops.core.sized import as_scalar, cached_unless_open
from delegate.ops.elementwise.division import truncated_quotient
from delegate.ops.quantized.fixed_point import QUANTIZED, Multiplier, leading_zeros, quantize_multiplier, rescale

_MOST_UNROLLED_FACTORS = 64


@dataclass(frozen=True)
class Reducer(Numeric):
    options_table = "ReducerOptions"
    static_inputs = (1,)
    combine: ClassVar[np.ufunc]
    keep_dims: bool = False

    @staticmethod
    def axes(rank: int, listed: Array) -> tuple[int, ...]:
        """The reduced axes, each once and in order. A scalar has none, whatever is listed."""
        return tuple(sorted({normalize_axis(axis, rank) for axis in integers(listed)})) if rank else ()

    def count(self, x: Any, listed: Array) -> int:
        """How many values go into each result."""
        return math.prod(x.shape[axis] for axis in self.axes(x.ndim, listed))

    def shape(self, x: Tensor | Array, listed: Array) -> Shape:
        axes, sizes = self.axes(len(x.shape), listed), enumerate(x.shape)
        return tuple(1 if axis in axes else size for axis, size in sizes if self.keep_dims or axis not in axes)

    def reduce(self, x: Any, listed: Array, **keywords: Any) -> Any:
        return self.combine.reduce(x, self.axes(x.ndim, listed), keepdims=self.keep_dims, **keywords)

    def evaluate(self, x: Any, listed: Array) -> Any:
        return self.reduce(x, listed, dtype=x.dtype)


class Sum(Reducer):
    name = "SUM"
    types = NUMBERS | BOOL
    quantized_types = QUANTIZED
    combine = np.add

    def multiplier(self, ratio: Multiplier, count: int) -> Multiplier:
        """What turns the sum of `count` quantized values into the result, given the ratio of the scales."""
        return ratio

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        (old_scale, old_zero_point), (scale, zero_point) = encoding(x), encoding(output)
        ratio = quantize_multiplier(old_scale / scale)
        multiplier = cached_unless_open(functools.partial(self.multiplier, ratio))

        def evaluate(a: Any, listed: Array) -> Any:
            count = self.count(a, listed)
            steps = self.reduce(a, listed, dtype=np.int32) - as_scalar(old_zero_point * count, np.int64).astype(
                np.int32
            )
            return add_zero_point(rescale(steps, multiplier(max(count, 1))), zero_point, output)

        return evaluate


class Mean(Sum):
    name = "MEAN"
    types = NUMBERS

    def multiplier(self, ratio: Multiplier, count: int) -> Multiplier:
        extra_bits = np.minimum(31 - leading_zeros(as_scalar(count, np.int32)), 31 + ratio.shift)
        significand = (ratio.significand.astype(np.int64) << extra_bits) // as_scalar(count, np.int64)
        return Multiplier(significand.astype(np.int32), (ratio.shift - extra_bits).astype(np.int32))

    def evaluate(self, x: Any, listed: Array) -> Any:
        count = self.count(x, listed)
        if x.dtype.kind == "f":
            return self.reduce(x, listed) / as_scalar(count, np.float32)
        return truncated_quotient(self.reduce(x, listed, dtype=np.int64), as_scalar(max(count, 1), np.int64))


class ReduceProd(Reducer):
    name = "REDUCE_PROD"
    types = NUMBERS | QUANTIZED | BOOL
    quantized_types = SIGNED_QUANTIZED
    combine = np.multiply

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        """The product is rescaled after each factor, so it has to be taken in order."""
        (old_scale, old_zero_point), (scale, zero_point) = encoding(x), encoding(output)

        def evaluate(a: Any, listed: Array) -> Any:
            axes, count, shape = self.axes(a.ndim, listed), self.count(a, listed), self.shape(a, listed)
            if count == 0:
                return add_zero_point(np.full(shape, np.rint(1 / scale)), zero_point, output)
            if count > _MOST_UNROLLED_FACTORS and isinstance(a, Symbolic):
                raise UnsupportedError(f"a quantized product of more than {_MOST_UNROLLED_FACTORS} factors is serial")
            multiplier = quantize_multiplier(old_scale / scale ** (1 / count))
            product, *factors = np.moveaxis(subtract_zero_point(a, old_zero_point), axes, range(len(axes))).reshape(
                count, *shape
            )
            for factor in factors:
                product = rescale(np.multiply(product, factor, dtype=np.int64), multiplier)
            return add_zero_point(rescale(product.astype(np.int64), multiplier), zero_point, output)

        return evaluate


class ReduceExtreme(Reducer):
    """As in LiteRT it passes over NaN, unless that is the first value of a tensor that is reduced as a whole."""

    types = NUMBERS | QUANTIZED | BOOL
    quantized_types = QUANTIZED

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        require(encoding(x) == encoding(output), "its input and output are quantized differently")
        return self.evaluate

    def evaluate(self, x: Any, listed: Array) -> Any:
        axes, is_maximum = self.axes(x.ndim, listed), self.combine is np.fmax
        if x.dtype == bool:
            return (np.any if is_maximum else np.all)(x, axes, keepdims=self.keep_dims)
        if x.dtype.kind != "f":
            limits, find = np.iinfo(x.dtype), np.max if is_maximum else np.min
            return find(x, axes, keepdims=self.keep_dims, initial=limits.min if is_maximum else limits.max)
        if len(axes) < x.ndim or x.size == 0:
            greatest = float(np.finfo(x.dtype).max)
            return self.reduce(x, listed, initial=-greatest if is_maximum else greatest)
        first = x[(0,) * x.ndim]
        return np.where(np.isnan(first), first, self.reduce(x, listed))


class ReduceMax(ReduceExtreme):
    name = "REDUCE_MAX"
    combine = np.fmax


class ReduceMin(ReduceExtreme):
    name = "REDUCE_MIN"
    combine = np.fmin


class ReduceAny(Reducer):
    name = "REDUCE_ANY"
    types = BOOL
    combine = np.logical_or


class ReduceAll(Reducer):
    name = "REDUCE_ALL"
    types = BOOL
    combine = np.logical_and
