"""Ops that divide each value by the size of its neighbours along the last axis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Evaluator, Shape, Tensor, TensorType
from delegate.ops.core.base import require, require_rank
from delegate.ops.core.elementwise import (
    BYTES,
    RowWise,
    add_zero_point,
    encoding,
    require_quantization,
    subtract_zero_point,
)
from delegate.ops.core.options import Activation, Padding
from delegate.ops.core.primitives import pool
from delegate.ops.core.windows import Slide
from delegate.ops.quantized.fixed_point import doubling_high_multiply, rounding_shift_right
from delegate.ops.quantized.fixed_point_functions import inverse_square_root

_LEAST_NORM = np.float32(1e-6)
_FRACTION_BITS = 7


@dataclass(frozen=True)
class L2Normalization(RowWise):
    name = "L2_NORMALIZATION"
    options_table = "L2NormOptions"
    quantized_types = BYTES
    fused_activation_function: Activation = Activation.NONE

    def shape(self, x: Tensor) -> Shape:
        require(self.fused_activation_function is Activation.NONE, "it cannot have a fused activation")
        return super().shape(x)

    def evaluate(self, x: Any) -> Any:
        return x / np.maximum(np.sqrt(np.square(x).sum(axis=-1, keepdims=True)), _LEAST_NORM)

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        old_zero_point, zero_point = encoding(x)[1], 128 if x.type is TensorType.UINT8 else 0
        require_quantization(output, 2**-_FRACTION_BITS, zero_point)

        def evaluate(a: Any) -> Any:
            steps = subtract_zero_point(a, old_zero_point)
            inverse, shift = inverse_square_root(np.square(steps).sum(axis=-1, keepdims=True, dtype=np.int32))
            # LiteRT's kernel for int8 cancels the shift to the left against that to the right, and rounds differently.
            cancelled = np.minimum(shift, _FRACTION_BITS) if x.type is TensorType.INT8 else 0
            product = doubling_high_multiply(steps << _FRACTION_BITS - cancelled, inverse)
            return add_zero_point(rounding_shift_right(product, shift - cancelled), zero_point, output)

        return evaluate


@dataclass(frozen=True)
class LocalResponseNormalization(RowWise):
    """The window has `radius` channels on either side, as in TensorFlow and in LiteRT's default kernel.

    LiteRT's reference kernel leaves out the last of them.
    """

    name = "LOCAL_RESPONSE_NORMALIZATION"
    options_table = "LocalResponseNormalizationOptions"
    radius: int = 0
    bias: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0

    def shape(self, x: Tensor) -> Shape:
        require_rank(x, 4, "input")
        require(self.radius >= 0, f"the radius must not be negative, but is {self.radius}")
        return x.shape

    def evaluate(self, x: Any) -> Any:
        if x.size == 0:
            return x
        channels = x.shape[-1]
        slide = Slide.over(channels, 2 * min(self.radius, channels - 1) + 1, 1, 1, Padding.SAME)
        # With the pixels taken for channels, the sum over a window of channels is a pooling.
        squares = np.square(x).reshape(1, -1, channels).swapaxes(1, 2)
        sums = pool(squares, [slide], np.add, 0, np.float32).swapaxes(1, 2).reshape(x.shape)
        return x * np.power(np.float32(self.bias) + np.float32(self.alpha) * sums, np.float32(-self.beta))
