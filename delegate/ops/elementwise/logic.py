"""Comparisons, selections, and operations on truth values and bits."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from delegate.graph import Evaluator, Shape, Tensor, TensorType
from delegate.ops.core.base import MOVABLE, NUMBERS, require, require_same_shape
from delegate.ops.core.elementwise import (
    BOOL,
    Binary,
    Numeric,
    Unary,
    broadcast_shape,
    encoding,
    require_one_type,
    subtract_zero_point,
)
from delegate.ops.quantized.fixed_point import QUANTIZED, quantize_multiplier, rescale

_WORDS = QUANTIZED | {TensorType.UINT16, TensorType.INT32, TensorType.UINT32}


class Comparison(Binary):
    types = NUMBERS | QUANTIZED | {TensorType.FLOAT16}
    quantized_types = QUANTIZED
    is_ordering: ClassVar[bool] = True

    def check_types(self, *tensors: Tensor) -> None:
        super().check_types(*tensors[:-1])
        require_one_type(tensors[-1:], BOOL)

    def quantized(self, x: Tensor, y: Tensor, output: Tensor) -> Evaluator:
        """LiteRT compares real values rounded to 1/256, so that distinct values of a finer scale may be equal."""
        first, second = encoding(x), encoding(y)
        if first == second and (first[0] >= 1 / 128 or (self.is_ordering and x.type is TensorType.INT16)):
            return self.evaluate
        # Beyond this scale, values in units of 1/256 would overflow.
        excess = max(max(first[0], second[0]) / 64, 1)
        multipliers = [quantize_multiplier(scale / excess) for scale, _ in (first, second)]

        def compare(*inputs: Any) -> Any:
            sides = zip(inputs, (first[1], second[1]), multipliers, strict=True)
            return self.evaluate(
                *(rescale(subtract_zero_point(a, zero) << np.int32(8), factor) for a, zero, factor in sides)
            )

        return compare


class Equality(Comparison):
    types = Comparison.types | {TensorType.BOOL, TensorType.STRING}
    is_ordering = False


class Equal(Equality):
    name = "EQUAL"
    evaluate = staticmethod(np.equal)


class NotEqual(Equality):
    name = "NOT_EQUAL"
    evaluate = staticmethod(np.not_equal)


class Less(Comparison):
    name = "LESS"
    evaluate = staticmethod(np.less)


class LessEqual(Comparison):
    name = "LESS_EQUAL"
    evaluate = staticmethod(np.less_equal)


class Greater(Comparison):
    name = "GREATER"
    evaluate = staticmethod(np.greater)


class GreaterEqual(Comparison):
    name = "GREATER_EQUAL"
    evaluate = staticmethod(np.greater_equal)


class LogicalAnd(Binary):
    name = "LOGICAL_AND"
    types = BOOL
    evaluate = staticmethod(np.logical_and)


class LogicalOr(Binary):
    name = "LOGICAL_OR"
    types = BOOL
    evaluate = staticmethod(np.logical_or)


class LogicalNot(Unary):
    name = "LOGICAL_NOT"
    types = BOOL
    evaluate = staticmethod(np.logical_not)


class BitwiseXor(Binary):
    name = "BITWISE_XOR"
    types = _WORDS
    evaluate = staticmethod(np.bitwise_xor)


class RightShift(Binary):
    name = "RIGHT_SHIFT"
    types = _WORDS

    def evaluate(self, x: Any, count: Any) -> Any:
        return x >> np.clip(count, x.dtype.type(0), x.dtype.type(8 * x.itemsize - 1))


class Selection(Numeric):
    """As in LiteRT, it picks stored values whatever their scales."""

    types = MOVABLE

    def check_types(self, *tensors: Tensor) -> None:
        require_one_type(tensors[:1], BOOL)
        super().check_types(*tensors[1:])


class Select(Selection):
    """A condition of rank 1 picks whole rows."""

    name = "SELECT"

    def shape(self, condition: Tensor, x: Tensor, y: Tensor) -> Shape:
        if condition.size == x.size == y.size == 1:
            return x.shape
        require_same_shape(x, y)
        fits = condition.shape in ((), x.shape[:1], x.shape)
        require(fits, f"a condition of shape {list(condition.shape)} does not fit values of shape {list(x.shape)}")
        return x.shape

    def evaluate(self, condition: Any, x: Any, y: Any) -> Any:
        return np.where(condition[(..., *[None] * (x.ndim - condition.ndim))], x, y).reshape(x.shape)


class SelectV2(Selection):
    name = "SELECT_V2"
    evaluate = staticmethod(np.where)

    def shape(self, condition: Tensor, x: Tensor, y: Tensor) -> Shape:
        return broadcast_shape(condition.shape, x.shape, y.shape)
