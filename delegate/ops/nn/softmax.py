"""Softmax and its logarithm."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Tensor, TensorType
from delegate.ops.core.base import FLOAT_AND_HALF, require
from delegate.ops.core.elementwise import BYTES, RowWise, add_zero_point, encoding, require_quantization
from delegate.ops.core.primitives import exponential, take
from delegate.ops.quantized.fixed_point import (
    QUANTIZED,
    Multiplier,
    doubling_high_multiply,
    leading_zeros,
    quantize_multiplier,
    rescale,
    rounding_shift_right,
    saturate,
)
from delegate.ops.quantized.fixed_point_functions import exp_of_negative, reciprocal
from delegate.ops.quantized.fixed_point_logarithm import logarithm
from delegate.ops.quantized.tables import interpolated
from delegate.sizes import is_open

_GAP_BITS = 5
"""The integer bits of a value's real distance from the greatest of its row."""
_SUM_BITS = 12
"""The integer bits of the sum of a row's exponentials."""


@dataclass(frozen=True)
class Softmax(RowWise):
    name = "SOFTMAX"
    options_table = "SoftmaxOptions"
    types = FLOAT_AND_HALF
    quantized_types = QUANTIZED
    beta: float = 1.0

    def check_types(self, *tensors: Tensor) -> None:
        widens = tensors[0].type in BYTES and tensors[1].type is TensorType.INT16
        super().check_types(*(tensors[:1] if widens else tensors))

    def evaluate(self, x: Any) -> Any:
        gaps = _below_peak(x)
        powers = exponential(gaps, self.beta)
        return powers / powers.sum(axis=-1, keepdims=True)

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        require(0 <= self.beta < math.inf, f"beta must be finite and not negative, but is {self.beta}")
        scale, beta = encoding(x)[0], float(np.float32(self.beta))
        if x.type is TensorType.INT16:
            require_quantization(output, 2**-15, 0)
            return _int16_softmax(quantize_multiplier(scale * beta / (10 / 65535)))
        if output.type is TensorType.INT8:
            require_quantization(output, 2**-8, -128)
        exponentials, limits = _Exponentials(scale * beta), np.iinfo(output.type.dtype)

        def evaluate(a: Any) -> Any:
            powers = take(exponentials.powers, _distances(a))
            total, dropped = _total(powers)
            inverse, exponent = reciprocal(total, _SUM_BITS)
            halves = doubling_high_multiply(powers, inverse) >> np.minimum(exponent + (dropped + 30 - limits.bits), 31)
            return add_zero_point((halves + 1) >> 1, limits.min, output)

        return evaluate


class LogSoftmax(RowWise):
    name = "LOG_SOFTMAX"
    quantized_types = BYTES

    def evaluate(self, x: Any) -> Any:
        gaps = _below_peak(x)
        return gaps - np.log(np.exp(gaps).sum(axis=-1, keepdims=True))

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        greatest = np.iinfo(output.type.dtype).max
        require_quantization(output, 1 / 16, greatest)
        exponentials = _Exponentials(encoding(x)[0])
        # Results stop at -16, so clamping the gaps there changes none and keeps the difference from overflowing.
        gaps = np.maximum(exponentials.gaps, -16 << 31 - _GAP_BITS)

        def evaluate(a: Any) -> Any:
            distances = _distances(a)
            total, dropped = _total(take(exponentials.powers, distances))
            offset = logarithm(total, _SUM_BITS + dropped, _GAP_BITS)
            return add_zero_point(
                rounding_shift_right(take(gaps, distances) - offset, 27 - _GAP_BITS), greatest, output
            )

        return evaluate


class _Exponentials:
    """For each distance of an 8-bit value below the greatest of its row, the real gap and its exponential."""

    def __init__(self, scale: float) -> None:
        unit = 2 ** (31 - _GAP_BITS)
        multiplier = quantize_multiplier(min(scale * unit, 2**31 - 1))
        distances = np.arange(256, dtype=np.int32)
        within = distances <= math.ldexp((2**_GAP_BITS - 1) * unit, -int(multiplier.shift))
        self.gaps: Array = np.where(within, rescale(-distances * within, multiplier), np.int32(-(2**31) + 1))
        self.powers: Array = exp_of_negative(self.gaps, _GAP_BITS) * within


def _below_peak(x: Any) -> Any:
    return x - x.max(axis=-1, keepdims=True, initial=np.finfo(x.dtype).min)


def _peak(x: Any) -> Any:
    return x.max(axis=-1, keepdims=True, initial=np.iinfo(x.dtype).min)


def _distances(x: Any) -> Any:
    return _peak(x).astype(np.uint8) - x.astype(np.uint8)


def _total(powers: Any) -> tuple[Any, Any]:
    """The sum of each row as int32, and how many low bits it had to drop to fit. LiteRT's own would overflow."""
    terms = ((powers >> _SUM_BITS - 1) + 1) >> 1
    if not is_open(powers.shape[-1:]) and powers.shape[-1] < 2**_SUM_BITS:
        return terms.sum(axis=-1, keepdims=True, dtype=np.int32), 0
    total = terms.sum(axis=-1, keepdims=True, dtype=np.int64)
    dropped = 32 - leading_zeros((total >> 31).astype(np.int32))
    return (total >> dropped).astype(np.int32), dropped


def _int16_softmax(multiplier: Multiplier) -> Evaluator:
    step = np.float64(1 / 65535)
    exp = interpolated(np.exp, 10 * step, 2**15 - 1, 2 * step, 0)
    one_over_one_plus = interpolated(lambda x: 1 / (1 + x), step, -(2**15), 2 * step, 0)
    # A wider gap is off the table anyway, and rescaling it could overflow.
    widest = np.int32(max(2**17 >> max(int(multiplier.shift), 0), 1))

    def evaluate(x: Any) -> Any:
        gaps = rescale(np.maximum(np.subtract(x, _peak(x), dtype=np.int32), -widest), multiplier)
        powers = exp(saturate(gaps + (2**15 - 1), np.int16)).astype(np.int32)
        total = powers.sum(axis=-1, keepdims=True, dtype=np.int32)
        headroom = leading_zeros(total)
        normal = ((total.astype(np.int64) << headroom - 1) + 2**13) >> 14
        inverse = one_over_one_plus(saturate(normal - 3 * 2**15, np.int16)).astype(np.int32)
        return saturate((((powers * inverse) >> 30 - headroom) + 1) >> 1, np.int16, (0, 2**15 - 1))

    return evaluate
