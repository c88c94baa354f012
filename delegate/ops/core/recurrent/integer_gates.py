"""The 16-bit arithmetic of the gates of integer LSTMs. A gate's sum has 3 integer bits, and its value has none."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from delegate.graph import Array, Tensor
from delegate.ops.core.base import require
from delegate.ops.core.primitives import take
from delegate.ops.core.recurrent.weights import Function
from delegate.ops.core.storage import plain_values
from delegate.ops.quantized import fixed_point_functions
from delegate.ops.quantized.fixed_point import (
    doubling_high_multiply,
    quantize_multiplier,
    rescale,
    rounding_shift_right,
    saturate,
    scale_and_zero_point,
)

SUM_BITS = 3
SUM_SCALE = np.float32(2.0 ** (SUM_BITS - 15))


def logistic(x: Any) -> Any:
    return _look_up(fixed_point_functions.logistic, x, SUM_BITS)


def tanh(x: Any, integer_bits: int = SUM_BITS) -> Any:
    return _look_up(fixed_point_functions.tanh, x, integer_bits)


def saturating_add(x: Any, y: Any) -> Any:
    return saturate(np.add(x, y, dtype=np.int32), np.int16)


def integer_bits(cell: Tensor) -> int:
    """How many integer bits a cell state has in fixed point. Its scale is a power of two."""
    scale = scale_and_zero_point(cell)[0]
    exponent = math.log2(scale)
    is_power = abs(exponent - round(exponent)) < 1e-3 and -15 <= round(exponent) <= -9
    require(is_power, f"the scale of its cell state must be a power of two from 2 ** -15 to 2 ** -9, but is {scale}")
    return 15 + round(exponent)


def normalizer(norm: Tensor, bias: Tensor) -> Function:
    """Layer normalization of a gate's sums. It keeps 10 more bits of each value on the way."""
    scale = scale_and_zero_point(norm)[0]
    coefficients, offsets = plain_values(norm).astype(np.int32), plain_values(bias)
    multiplier = quantize_multiplier(float(scale) / float(SUM_SCALE))
    least_variance = np.clip(np.float32(10000) * scale, 1, 2**30).astype(np.int32)

    def normalize(x: Any) -> Any:
        wide, count = x.astype(np.int64), x.shape[1]
        mean = _divide(wide.sum(axis=1, keepdims=True) * 1024, count)
        squares = (wide * wide).sum(axis=1, keepdims=True) * (2**20 // count)
        variance = ((squares - mean * mean) >> 20).astype(np.int32)
        fraction, shift = fixed_point_functions.inverse_square_root(np.where(variance < 1, least_variance, variance))
        standard = rounding_shift_right(doubling_high_multiply((wide * 1024 - mean).astype(np.int32), fraction), shift)
        return saturate(rescale(rounding_shift_right(standard * coefficients + offsets, 10), multiplier), np.int16)

    return normalize


def _divide(x: Any, divisor: int) -> Any:
    """Integer division that rounds towards zero."""
    return np.sign(x) * (np.abs(x) // divisor)


def _look_up(function: Callable[[Any, int], Any], x: Any, bits: int) -> Any:
    """By a table, since computing the function takes some hundred passes for each gate at each time step."""
    return take(_table(function, bits), x.astype(np.int32) + 2**15)


@functools.cache
def _table(function: Callable[[Any, int], Any], bits: int) -> Array:
    return np.asarray(function(np.arange(-(2**15), 2**15).astype(np.int16), bits))
