"""Sums, products and extremes of tensors, element by element."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from delegate.graph import Evaluator, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, NUMBERS, require, require_same_shape
from delegate.ops.core.elementwise import BYTES, Binary, Numeric, add_zero_point, encoding, subtract_zero_point
from delegate.ops.core.options import Activation
from delegate.ops.quantized.fixed_point import (
    QUANTIZED,
    activation_range,
    doubling_high_multiply,
    quantize_multiplier,
    rescale,
    rounding_shift_right,
)
from delegate.ops.quantized.sums import on_common_scale, power_of_two_sum, quantized_sum


@dataclass(frozen=True)
class Arithmetic(Binary):
    """One of the four operations, which can have an activation fused into it."""

    quantized_types = QUANTIZED
    combine: ClassVar[Any]
    fused_activation_function: Activation = Activation.NONE

    def plain(self, x: Tensor, y: Tensor, output: Tensor) -> Evaluator:
        activation, dtype = self.fused_activation_function, x.type.dtype
        require(dtype.kind != "c" or activation is Activation.NONE, "complex values cannot have an activation")
        activate = activation.float_clamp(dtype) if dtype.kind == "f" else activation.clamp
        return lambda a, b: activate(self.combine(a, b))

    def bounds(self, output: Tensor) -> tuple[int, int]:
        return activation_range(self.fused_activation_function, output)


@dataclass(frozen=True)
class Additive(Arithmetic):
    types = NUMBERS | {TensorType.FLOAT16, TensorType.INT16}
    pot_scale_int16: bool = True

    def quantized(self, x: Tensor, y: Tensor, output: Tensor) -> Evaluator:
        arguments = (self.combine, x, y, output, self.bounds(output))
        by_shifts = power_of_two_sum(*arguments) if self.pot_scale_int16 and x.type is TensorType.INT16 else None
        return by_shifts or quantized_sum(*arguments)


class Add(Additive):
    name = "ADD"
    options_table = "AddOptions"
    combine = np.add


class Sub(Additive):
    name = "SUB"
    options_table = "SubOptions"
    combine = np.subtract


class Mul(Arithmetic):
    name = "MUL"
    options_table = "MulOptions"
    types = NUMBERS | {TensorType.FLOAT16, TensorType.INT16, TensorType.UINT32, TensorType.COMPLEX64}
    combine = np.multiply

    def check_types(self, *tensors: Tensor) -> None:
        narrows = tensors[0].type is TensorType.INT16 and self.is_quantized(tensors[0]) and tensors[-1].type in BYTES
        super().check_types(*(tensors[:-1] if narrows else tensors))

    def quantized(self, x: Tensor, y: Tensor, output: Tensor) -> Evaluator:
        (x_scale, x_zero_point), (y_scale, y_zero_point) = encoding(x), encoding(y)
        (scale, zero_point), bounds = encoding(output), self.bounds(output)
        multiplier = quantize_multiplier(x_scale * y_scale / scale)

        def multiply(a: Any, b: Any) -> Any:
            product = subtract_zero_point(a, x_zero_point) * subtract_zero_point(b, y_zero_point)
            return add_zero_point(rescale(product, multiplier), zero_point, output, bounds)

        def multiply_fractions(a: Any, b: Any) -> Any:
            """From int16 to 8 bits, as in LSTM cells. LiteRT takes all three for fractions, whatever their scales."""
            product = doubling_high_multiply(a, b).astype(np.int32)
            return add_zero_point(rounding_shift_right(product, np.int32(8)), zero_point, output, bounds)

        return multiply if output.type is x.type else multiply_fractions


class SquaredDifference(Binary):
    name = "SQUARED_DIFFERENCE"
    types = FLOAT | {TensorType.INT32}
    quantized_types = frozenset({TensorType.INT8})

    def evaluate(self, x: Any, y: Any) -> Any:
        return np.square(x - y)

    def quantized(self, x: Tensor, y: Tensor, output: Tensor) -> Evaluator:
        first, second, unit = on_common_scale(x, y, 7)
        scale, zero_point = encoding(output)
        multiplier = quantize_multiplier(unit * unit / scale)

        def evaluate(a: Any, b: Any) -> Any:
            square = self.evaluate(first(a), second(b))
            return add_zero_point(rescale(square, multiplier, rectified=True), zero_point, output)

        return evaluate


class Extreme(Binary):
    """As in LiteRT, stored values are compared whatever their scales, and a NaN in either input picks the second."""

    types = NUMBERS | QUANTIZED | {TensorType.FLOAT16}


class Maximum(Extreme):
    name = "MAXIMUM"

    def evaluate(self, x: Any, y: Any) -> Any:
        return np.maximum(np.fmax(x, y), y) if x.dtype.kind == "f" else np.maximum(x, y)


class Minimum(Extreme):
    name = "MINIMUM"

    def evaluate(self, x: Any, y: Any) -> Any:
        return np.minimum(np.fmin(x, y), y) if x.dtype.kind == "f" else np.minimum(x, y)


class AddN(Numeric):
    name = "ADD_N"
    types = FLOAT | {TensorType.INT32}

    def shape(self, first: Tensor, second: Tensor, *others: Tensor) -> Shape:
        for other in (second, *others):
            require_same_shape(first, other)
        return first.shape

    def plain(self, *tensors: Tensor) -> Evaluator:
        add = Add().plain(*tensors[-3:])
        return lambda *inputs: functools.reduce(add, inputs)
