"""Activations that are made of straight pieces, or of their product."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from delegate.graph import Array, Evaluator, Shape, Tensor, TensorType
from delegate.ops.core.base import require
from delegate.ops.core.elementwise import (
    BYTES,
    SIGNED_QUANTIZED,
    Binary,
    Unary,
    add_zero_point,
    broadcast_shape,
    encoding,
    require_one_type,
    subtract_zero_point,
)
from delegate.ops.core.options import Activation
from delegate.ops.quantized.fixed_point import (
    QUANTIZED,
    doubling_high_multiply,
    quantize_multiplier,
    rescale,
    round_half_away,
    rounding_shift_right,
    saturating_shift_left,
)
from delegate.ops.quantized.tables import tabulated, tabulated_for_numpy


class Clamp(Unary):
    quantized_types = QUANTIZED
    low: ClassVar[float]
    high: ClassVar[float]

    def evaluate(self, x: Any) -> Any:
        return np.clip(x, self.low, self.high)

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        (old_scale, old_zero_point), (scale, zero_point) = encoding(x), encoding(output)
        limits, ends = np.iinfo(output.type.dtype), round_half_away(np.array([self.low, self.high], np.float32) / scale)
        low, high = np.clip(ends + zero_point, limits.min, limits.max).astype(output.type.dtype)
        if (old_scale, old_zero_point) == (scale, zero_point):
            return lambda a: np.clip(a, low, high)
        multiplier = quantize_multiplier(old_scale / scale)

        def formula(a: Any) -> Any:
            steps = rescale(subtract_zero_point(a, old_zero_point), multiplier, rectified=self.low == 0)
            return add_zero_point(steps, zero_point, output, (int(low), int(high)))

        return tabulated_for_numpy(formula, x.type)


class Relu(Clamp):
    name = "RELU"
    low, high = Activation.RELU.bounds


class Relu6(Clamp):
    name = "RELU6"
    low, high = Activation.RELU6.bounds


class ReluN1To1(Clamp):
    name = "RELU_N1_TO_1"
    low, high = Activation.RELU_N1_TO_1.bounds


class Relu0To1(Clamp):
    name = "RELU_0_TO_1"
    low, high = 0, 1


@dataclass(frozen=True)
class LeakyRelu(Unary):
    name = "LEAKY_RELU"
    options_table = "LeakyReluOptions"
    quantized_types = QUANTIZED
    alpha: float = 0.0

    def evaluate(self, x: Any) -> Any:
        leaked = x * np.float32(self.alpha)
        return np.maximum(x, leaked) if 0 < self.alpha <= 1 else np.where(x > 0, x, leaked)

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        (old_scale, old_zero_point), (scale, zero_point) = encoding(x), encoding(output)
        above = quantize_multiplier(old_scale / scale)
        below = quantize_multiplier(old_scale * abs(float(np.float32(self.alpha))) / scale)

        def formula(a: Any) -> Any:
            steps = subtract_zero_point(a, old_zero_point)
            kept, leaked = rescale(steps, above, rectified=True), rescale(steps, below)
            return add_zero_point(np.where(steps >= 0, kept, -leaked if self.alpha < 0 else leaked), zero_point, output)

        return tabulated_for_numpy(formula, x.type)


class Prelu(Binary):
    name = "PRELU"
    quantized_types = QUANTIZED

    def shape(self, x: Tensor, alpha: Tensor) -> Shape:
        fits = broadcast_shape(x.shape, alpha.shape) == x.shape
        require(fits, f"slopes of shape {list(alpha.shape)} do not fit an input of shape {list(x.shape)}")
        return x.shape

    def check_types(self, *tensors: Tensor) -> None:
        x, alpha, output = tensors
        super().check_types(x, output)
        require_one_type([alpha], SIGNED_QUANTIZED if x.type is TensorType.INT16 else frozenset({x.type}))

    def plain(self, x: Tensor, alpha: Tensor, output: Tensor) -> Evaluator:
        if alpha.data is not None and alpha.is_constant and np.isfinite(alpha.data).all():
            # NumPy selects with a branch for each value, which takes several times as long.
            return lambda a, slopes: np.clip(a, 0, math.inf) + np.clip(a, -math.inf, 0) * slopes
        return lambda a, slopes: np.where(a >= 0, a, a * slopes)

    def quantized(self, x: Tensor, alpha: Tensor, output: Tensor) -> Evaluator:
        (old_scale, old_zero_point), (scale, zero_point) = encoding(x), encoding(output)
        slope_scale, slope_zero_point = encoding(alpha)
        above, below = quantize_multiplier(old_scale / scale), quantize_multiplier(old_scale * slope_scale / scale)

        def evaluate(a: Any, slopes: Any) -> Any:
            steps = subtract_zero_point(a, old_zero_point)
            leaked = rescale(steps * subtract_zero_point(slopes, slope_zero_point), below)
            return add_zero_point(
                np.where(steps >= 0, rescale(steps, above, rectified=True), leaked), zero_point, output
            )

        return evaluate


class HardSwish(Unary):
    name = "HARD_SWISH"
    quantized_types = BYTES

    def evaluate(self, x: Any) -> Any:
        return x * (1 / 6) * np.clip(x + 3, 0, 6)

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        (old_scale, old_zero_point), (scale, zero_point) = encoding(x), encoding(output)
        fine_scale = np.float32(old_scale / 128)
        significand, shift = _short_multiplier(fine_scale / np.float32(scale))
        require(shift <= 0, "the scale of the input must be less than 128 times that of the output")

        def formula(a: Array) -> Any:
            fine = (subtract_zero_point(a, old_zero_point) << 7).astype(np.int16)
            product = _gate(fine, fine_scale) * doubling_high_multiply(fine, significand)
            truncated = np.sign(product) * (np.abs(product) >> 15)
            return add_zero_point(rounding_shift_right(truncated, min(-shift, 30)), zero_point, output)

        return tabulated(formula, x.type)


def _gate(x: Array, scale: np.float32) -> Any:
    """`relu6(x + 3) / 6` of int16 values, as int32 fractions of 15 bits."""
    significand, shift = _short_multiplier(scale / np.float32(3 / 2**15))
    if shift > 0:
        halves = doubling_high_multiply(saturating_shift_left(x, min(shift - 1, 15)), significand)
        thirds = saturating_shift_left(halves, 1).astype(np.int32)
    else:
        thirds = rounding_shift_right(doubling_high_multiply(x, significand).astype(np.int32), min(-shift, 30))
    return (thirds + 2**15) >> 1


def _short_multiplier(real: np.float32) -> tuple[np.int16, int]:
    multiplier = quantize_multiplier(real)
    return np.int16(min((int(multiplier.significand) + 2**15) >> 16, 2**15 - 1)), int(multiplier.shift)
