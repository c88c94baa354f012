"""gemmlowp's elementary functions of fixed-point numbers, bit for bit, on arrays and on symbolic values alike.

A number is an int16 or int32 with a sign bit, `integer_bits` more, and a fraction in the rest. Results have no integer
bits, so the greatest value of the type stands for 1.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from delegate.ops.quantized.fixed_point import doubling_high_multiply as multiply
from delegate.ops.quantized.fixed_point import leading_zeros, rounding_shift_right, saturate, saturating_shift_left


def exp_of_negative(x: Any, integer_bits: int) -> Any:
    """exp(x) for x <= 0: a Taylor series on the last quarter, times a constant for each higher bit."""
    fraction_bits = 8 * x.itemsize - 1 - integer_bits
    quarter = _constant(x, 0.25, integer_bits)
    last_quarter = (x & (quarter - x.dtype.type(1))) - quarter
    result = _exp_of_last_quarter(saturating_shift_left(last_quarter, integer_bits))
    rest = last_quarter - x
    for exponent in range(-2, min(integer_bits, 5)):
        factor = _constant(x, math.exp(-(2.0**exponent)))
        result = np.where(rest & (1 << fraction_bits + exponent) != 0, multiply(result, factor), result)
    if integer_bits > 5:
        result = np.where(x < _constant(x, -32, integer_bits), x.dtype.type(0), result)
    return np.where(x == 0, _one(x), result)


def logistic(x: Any, integer_bits: int) -> Any:
    above = one_over_one_plus(exp_of_negative(np.where(x > 0, -x, x), integer_bits))
    return np.where(x == 0, _constant(x, 0.5), np.where(x > 0, above, _one(x) - above))


def tanh(x: Any, integer_bits: int) -> Any:
    doubled = _two_over_one_plus(exp_of_negative(np.where(x > 0, -x, x), integer_bits + 1))
    above = saturating_shift_left(doubled - _constant(x, 1, 2), 2)
    return np.where(x == 0, x, np.where(x > 0, above, -above))


def one_over_one_plus(x: Any) -> Any:
    """1 / (1 + x) for x from 0 to 1."""
    return saturating_shift_left(_two_over_one_plus(x), 1)


def reciprocal(x: Any, integer_bits: int) -> tuple[Any, Any]:
    """GetReciprocal of positive int32 values: a fraction and an exponent with 1 / x = fraction / 2 ** exponent."""
    headroom = leading_zeros(x)
    beyond_one = ((x.astype(np.int64) << headroom) - (1 << 31)).astype(np.int32)
    return one_over_one_plus(beyond_one), integer_bits - headroom


def inverse_square_root(x: Any) -> tuple[Any, Any]:
    """GetInvSqrtQuantizedMultiplierExp of whole int32 values: a fraction, and how far to shift it right.

    As in LiteRT, 0 is taken for 1.
    """
    pairs = ((leading_zeros(x) - 1) >> 1) - 1
    normal = np.where(pairs < 0, x >> 2, x << 2 * np.maximum(pairs, 0))
    half = rounding_shift_right(normal >> 1, 1)
    root = np.full_like(x, _constant(x, 1, 3))
    for _ in range(5):
        cube = saturating_shift_left(multiply(multiply(root, root), root), 6)
        root = saturating_shift_left(multiply(root, _constant(x, 1.5, 3)) - multiply(half, cube), 3)
    root = multiply(root, _constant(x, math.sqrt(0.5))) << np.maximum(pairs - 11, 0)
    return np.where(x > 1, root, _one(x)), np.where(x > 1, np.maximum(11 - pairs, 0), np.int32(0))


def _exp_of_last_quarter(x: Any) -> Any:
    """Four terms around -1/8."""
    x = x + _constant(x, 1 / 8)
    square = multiply(x, x)
    higher = rounding_shift_right(multiply(square, square), 2) + multiply(square, x)
    series = x + rounding_shift_right(multiply(higher, _constant(x, 1 / 3)) + square, 1)
    centre = _constant(x, math.exp(-1 / 8))
    return saturate(np.add(multiply(series, centre), centre, dtype=np.int64), x.dtype)


def _two_over_one_plus(x: Any) -> Any:
    """Three steps of Newton's division. The result has two integer bits."""
    half_sum = (x >> 1) + _constant(x, 0.5)
    result = _constant(x, 48 / 17, 2) + multiply(half_sum, _constant(x, -32 / 17, 2))
    for _ in range(3):
        error = _constant(x, 1, 2) - multiply(half_sum, result)
        result = result + saturating_shift_left(multiply(result, error), 2)
    return result


def _constant(like: Any, value: float, integer_bits: int = 0) -> Any:
    return like.dtype.type(round(math.ldexp(value, 8 * like.itemsize - 1 - integer_bits)))


def _one(like: Any) -> Any:
    return like.dtype.type(np.iinfo(like.dtype).max)
