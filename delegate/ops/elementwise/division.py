"""Quotients, remainders and powers: the arithmetic that some operands make fail."""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.graph import Evaluator, Tensor, TensorType
from delegate.ops.core.base import FLOAT, NUMBERS
from delegate.ops.core.elementwise import (
    SIGNED_QUANTIZED,
    Binary,
    add_zero_point,
    encoding,
    forbid,
    subtract_zero_point,
)
from delegate.ops.elementwise.arithmetic import Arithmetic
from delegate.ops.quantized.fixed_point import (
    doubling_high_multiply,
    leading_zeros,
    quantize_multiplier,
    rounding_shift_right,
)
from delegate.ops.quantized.fixed_point_functions import reciprocal
from delegate.sizes import broadcast_shapes

_GREATEST_UNROLLED_POWER = 8


class Div(Arithmetic):
    name = "DIV"
    options_table = "DivOptions"
    types = FLOAT | {TensorType.INT32}

    def combine(self, x: Any, y: Any) -> Any:
        return x / y if x.dtype.kind == "f" else truncated_quotient(x, _divisor(y))

    def quantized(self, x: Tensor, y: Tensor, output: Tensor) -> Evaluator:
        (x_scale, x_zero_point), (y_scale, y_zero_point) = encoding(x), encoding(y)
        (scale, zero_point), bounds = encoding(output), self.bounds(output)
        multiplier = quantize_multiplier(x_scale / (y_scale * scale))

        def divide(a: Any, b: Any) -> Any:
            # NumPy 1 would widen scalars along the way.
            dividend, divisor = (
                subtract_zero_point(np.atleast_1d(a), x_zero_point),
                subtract_zero_point(np.atleast_1d(b), y_zero_point),
            )
            fraction, exponent = _fixed_point_quotient(dividend, _divisor(divisor))
            # In 64 bits the shift may pass 31, as it does for small quotients, where LiteRT's is undefined.
            wide = doubling_high_multiply(fraction, multiplier.significand).astype(np.int64)
            steps = rounding_shift_right(wide, np.clip(exponent - multiplier.shift, 0, 62).astype(np.int64))
            return add_zero_point(steps, zero_point, output, bounds).reshape(broadcast_shapes(a.shape, b.shape))

        return divide


class FloorDiv(Binary):
    name = "FLOOR_DIV"
    types = NUMBERS | SIGNED_QUANTIZED

    def evaluate(self, x: Any, y: Any) -> Any:
        quotient = x // _divisor(y)
        # `//` is right where float32 rounds `x / y` up to a whole number, but has rules of its own for infinities.
        return np.where(np.isinf(x) | np.isinf(y), x / y, quotient) if x.dtype.kind == "f" else quotient


class FloorMod(Binary):
    name = "FLOOR_MOD"
    types = NUMBERS | SIGNED_QUANTIZED

    def evaluate(self, x: Any, y: Any) -> Any:
        return x % (y if x.dtype.kind == "f" else _divisor(y))


class Pow(Binary):
    name = "POW"
    types = FLOAT | {TensorType.INT32}

    def plain(self, x: Tensor, y: Tensor, output: Tensor) -> Evaluator:
        exponent = y.data.item() if y.data is not None and y.is_constant and y.size == 1 else 0
        if exponent in range(1, _GREATEST_UNROLLED_POWER + 1):
            return lambda a, b: _whole_power(a, int(exponent)).reshape(broadcast_shapes(a.shape, b.shape))
        return np.power if x.type is TensorType.FLOAT32 else _integer_power


def truncated_quotient(x: Any, y: Any) -> Any:
    """C's division of integers, which rounds towards zero."""
    return (x - np.fmod(x, y)) // y


def _divisor(y: Any) -> Any:
    forbid(y == 0, "division by zero")
    return y


def _fixed_point_quotient(dividend: Any, divisor: Any) -> tuple[Any, Any]:
    """A fraction of 31 bits and an exponent, with `dividend / divisor = fraction / 2 ** exponent`."""
    dividend = np.where(divisor < 0, -dividend, dividend)
    inverse, exponent = reciprocal(np.abs(divisor), 31)
    headroom = leading_zeros(dividend ^ (dividend >> np.int32(31))) - np.int32(1)
    return doubling_high_multiply(dividend << headroom, inverse), exponent + headroom


def _whole_power(x: Any, exponent: int) -> Any:
    if exponent == 1:
        return x
    square = np.square(_whole_power(x, exponent // 2))
    return square * x if exponent % 2 else square


def _integer_power(x: Any, exponent: Any) -> Any:
    forbid(exponent < 0, "an integer cannot be raised to a negative power")
    # Past 31 only the powers of -1, 0 and 1 fit, and those repeat.
    exponent = np.where(exponent > 31, 30 + (exponent & 1), exponent)
    result: Any = np.int32(1)
    for bit in range(5):
        result, x = result * np.where(exponent & (1 << bit) != 0, x, np.int32(1)), x * x
    return result
