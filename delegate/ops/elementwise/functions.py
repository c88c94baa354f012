"""Mathematical functions, element by element."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Tensor, TensorType
from delegate.ops.core.base import FLOAT, FLOAT_AND_HALF, NUMBERS
from delegate.ops.core.elementwise import (
    SIGNED_QUANTIZED,
    Binary,
    Unary,
    add_zero_point,
    encoding,
    forbid,
    subtract_zero_point,
)
from delegate.ops.quantized.fixed_point import Multiplier, quantize_multiplier, rescale, saturate
from delegate.ops.quantized.fixed_point_functions import inverse_square_root
from delegate.ops.quantized.tables import correctly_rounded, sampled, tabulated, tabulated_for_numpy


class Abs(Unary):
    name = "ABS"
    types = FLOAT | {TensorType.INT16, TensorType.INT32}
    quantized_types = SIGNED_QUANTIZED
    evaluate = staticmethod(np.absolute)

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        (old_scale, old_zero_point), (scale, zero_point) = encoding(x), encoding(output)
        multiplier = quantize_multiplier(old_scale / scale)

        def formula(a: Any) -> Any:
            size = np.abs(subtract_zero_point(a, old_zero_point))
            steps = size if old_scale == scale else rescale(size, multiplier, rectified=True)
            return add_zero_point(steps, zero_point, output)

        return tabulated_for_numpy(formula, x.type)


class Neg(Unary):
    name = "NEG"
    types = NUMBERS | SIGNED_QUANTIZED | FLOAT_AND_HALF
    evaluate = staticmethod(np.negative)


class Sign(Unary):
    name = "SIGN"
    types = FLOAT | {TensorType.FLOAT64, TensorType.INT32}
    evaluate = staticmethod(np.sign)


class Floor(Unary):
    name = "FLOOR"
    types = FLOAT_AND_HALF
    evaluate = staticmethod(np.floor)


class Ceil(Unary):
    name = "CEIL"
    evaluate = staticmethod(np.ceil)


class Round(Unary):
    """Halves go to the even neighbour."""

    name = "ROUND"
    types = FLOAT_AND_HALF
    evaluate = staticmethod(np.rint)


class Square(Unary):
    name = "SQUARE"
    evaluate = staticmethod(np.square)


class Sin(Unary):
    name = "SIN"
    types = FLOAT_AND_HALF
    evaluate = staticmethod(np.sin)


class Cos(Unary):
    name = "COS"
    types = FLOAT_AND_HALF
    evaluate = staticmethod(np.cos)


class Atan2(Binary):
    name = "ATAN2"
    types = FLOAT_AND_HALF | {TensorType.FLOAT64}
    evaluate = staticmethod(np.arctan2)


class Exp(Unary):
    name = "EXP"
    quantized_types = SIGNED_QUANTIZED
    evaluate = staticmethod(np.exp)

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        return sampled(lambda real: correctly_rounded(np.exp, real), x, output)


class Log(Unary):
    name = "LOG"
    quantized_types = SIGNED_QUANTIZED
    evaluate = staticmethod(np.log)

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        scale, zero_point = encoding(output)
        least = np.float32((np.iinfo(output.type.dtype).min - zero_point) * scale)
        return sampled(lambda real: np.where(real > 0, correctly_rounded(np.log, real), least), x, output)


class Sqrt(Unary):
    name = "SQRT"
    quantized_types = SIGNED_QUANTIZED
    evaluate = staticmethod(np.sqrt)

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        (old_scale, old_zero_point), (scale, zero_point) = encoding(x), encoding(output)

        def formula(a: Array) -> Any:
            root = np.sqrt(np.abs(subtract_zero_point(a, old_zero_point)).astype(np.float32) * old_scale)
            return saturate(np.trunc(root / scale) + zero_point, output.type.dtype)

        # Even int16 takes a table, because a device may round its roots and quotients differently.
        return _refusing_negatives(tabulated(formula, x.type), old_zero_point)


class Rsqrt(Unary):
    name = "RSQRT"
    quantized_types = SIGNED_QUANTIZED

    def evaluate(self, x: Any) -> Any:
        return 1 / np.sqrt(x)

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        (old_scale, old_zero_point), (scale, zero_point) = encoding(x), encoding(output)
        if x.type is TensorType.INT16:
            greatest = np.float32((2**15 - 1) * scale)
            look_up = sampled(lambda real: np.where(real > 0, self.evaluate(real), greatest), x, output)
            return _refusing_negatives(look_up, old_zero_point)
        fraction_bits = 20
        whole = quantize_multiplier(1 / (math.sqrt(old_scale) * scale))
        multiplier = Multiplier(whole.significand, np.maximum(whole.shift - np.int32(fraction_bits), np.int32(-31)))

        def formula(a: Array) -> Any:
            steps = subtract_zero_point(a, old_zero_point)
            root, shift = inverse_square_root(np.abs(steps))
            fraction = rescale(np.ones_like(steps), Multiplier(root, fraction_bits - shift))
            return np.where(steps > 0, add_zero_point(rescale(fraction, multiplier), zero_point, output), np.int8(127))

        return _refusing_negatives(tabulated(formula, x.type), old_zero_point)


def _refusing_negatives(root: Evaluator, zero_point: int) -> Evaluator:
    def evaluate(x: Any) -> Any:
        if zero_point > np.iinfo(x.dtype).min:
            forbid(x < zero_point, "a quantized value is negative, and so has no root")
        return root(x)

    return evaluate
