"""LiteRT's logarithm of fixed-point numbers, bit for bit, on arrays and on symbolic values alike."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from delegate.ops.quantized.fixed_point import doubling_high_multiply as multiply
from delegate.ops.quantized.fixed_point import leading_zeros, rounding_shift_right, saturating_shift_left
from delegate.ops.quantized.fixed_point_functions import one_over_one_plus

_FOURTH_ROOT = 2**0.25


def logarithm(x: Any, integer_bits: Any, result_bits: int) -> Any:
    """log(x) of int32 numbers from 1 up, which have `integer_bits`. The result has `result_bits` integer bits."""
    sum_bits = result_bits + 1
    unit, quarter = 1 << 31 - sum_bits, 1 << 29 - sum_bits
    # x = rest * 2 ** exponent / centre, where the exponent is an odd number of quarters.
    headroom = leading_zeros(x) - 1
    lower_headroom = leading_zeros(multiply(x, _fraction(math.sqrt(0.5)))) - 1
    raised = saturating_shift_left(multiply(x << headroom, _fraction(math.sqrt(0.5))), 1)
    rest = np.minimum(raised, saturating_shift_left(x, lower_headroom))
    exponent = np.maximum(
        (integer_bits - headroom - 1) * unit + quarter, (integer_bits - lower_headroom) * unit - quarter
    )
    numerator, inverse = _rational_approximation(rest)
    total = multiply(exponent, _fraction(math.log(2))) + multiply(rounding_shift_right(numerator, sum_bits), inverse)
    return saturating_shift_left(total, 1)


def _rational_approximation(x: Any) -> tuple[Any, Any]:
    """Two fractions whose product is `log(x / centre)`, where the centre is the fourth root of one half."""
    centre = _fraction(1 / _FOURTH_ROOT)
    middle = ((x.astype(np.int64) + centre + 1) >> 1).astype(np.int32)
    span = 2 * (x - centre)
    square = multiply(span, span)
    numerator = multiply(span, x) + multiply(multiply(span, square), _fraction(11 / 240 * _FOURTH_ROOT))
    series = _fraction(2 / _FOURTH_ROOT - _FOURTH_ROOT) + span + multiply(square, _fraction(_FOURTH_ROOT / 20))
    return numerator, one_over_one_plus(multiply(middle, series) + multiply(span, _fraction(_FOURTH_ROOT / 4)))


def _fraction(value: float) -> np.int32:
    return np.int32(round(value * 2**31))
