"""The smooth activations."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from delegate.graph import Array, Evaluator, Tensor, TensorType
from delegate.ops.core.base import FLOAT_AND_HALF, require
from delegate.ops.core.elementwise import Unary, encoding
from delegate.ops.core.primitives import exponential, logistic, polynomial, take
from delegate.ops.quantized.fixed_point import QUANTIZED
from delegate.ops.quantized.tables import correctly_rounded, sampled

# The tail of the normal distribution beyond x is exp(-x * x / 2) times a polynomial in 1 / (1 + _TAIL_RATE * x).
# This minimax fit has a relative error below 7e-7 as far as float32 reaches. The highest power comes first.
_TAIL_RATE = 0.265
_TAIL_SERIES = (-0.06779032079, 0.1952849167, -0.06637978422, 0.1425054808, 0.08294197352, 0.1078376517, 0.1055997714)


def normal_tail(x: Any) -> Any:
    """The share of the standard normal distribution that lies beyond `abs(x)`."""
    near = 1 / polynomial(np.abs(x), (_TAIL_RATE, 1))
    return polynomial(near, _TAIL_SERIES) * near * exponential(x * x, -0.5)


def _logistic_knots() -> Array:
    """The logistic function at steps of 1/24 in 16 bits, each moved by half of its segment's error in the middle."""
    starts, middles, ends = 2**16 / (1 + np.exp(-(np.arange(255) + np.array([[0], [0.5], [1]])) / 24))
    return np.append(np.rint(starts - ((starts + ends) / 2 - middles) / 2), 2**16 - 1).astype(np.int32)


_KNOTS = _logistic_knots()
_RISES = np.diff(_KNOTS, append=_KNOTS[-1])


class Sigmoid(Unary):
    """For int16 both kinds interpolate in one table of the logistic function, since tanh(x) = 2 logistic(2 x) - 1."""

    types = FLOAT_AND_HALF
    quantized_types = QUANTIZED
    exact_scales: ClassVar[tuple[int, ...]]
    """The exponents of the input scales for which LiteRT takes a near miss as that very power of two."""

    def sample(self, x: Array) -> Any:
        """The function as LiteRT's tables of 8-bit values have it."""
        raise NotImplementedError

    def of_fixed_point(self, x: Any) -> Any:
        """From int32 multiples of 1 / (3 * 4096) to fractions of 15 bits."""
        raise NotImplementedError

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        if x.type is not TensorType.INT16:
            return sampled(self.sample, x, output)
        (scale, zero_point), (new_scale, new_zero_point) = encoding(x), encoding(output)
        require(zero_point == new_zero_point == 0, "int16 tensors must have a zero point of 0")
        require(abs(math.log2(new_scale) + 15) < 1e-3, f"the output's scale must be 1/32768, but is {new_scale}")
        near = (2.0**exponent for exponent in self.exact_scales if abs(math.log2(scale) - exponent) < 1e-3)
        ratio = next(near, scale) * 3 * 4096
        require(ratio < 2**16, f"the input's scale of {scale} is too large")
        shift = next((shift for shift in range(31) if ratio * 2**shift > 32767 / 2), 31)
        factor, half, bits = np.array([int(ratio * 2**shift), 1 << shift >> 1, shift], np.int32)
        return lambda a: self.of_fixed_point((a.astype(np.int32) * factor + half) >> bits).astype(np.int16)


def _interpolate(x: Any, bits: int) -> Any:
    """The logistic function of `abs(x) / 2 ** bits` steps, as a fraction of `16 + bits` bits."""
    size = np.abs(x)
    segment = np.minimum(size >> bits, 255).astype(np.uint8)
    return (take(_KNOTS, segment) << bits) + (size & 2**bits - 1) * take(_RISES, segment)


class Logistic(Sigmoid):
    name = "LOGISTIC"
    exact_scales = (-12,)

    def evaluate(self, x: Any) -> Any:
        return logistic(x)

    def sample(self, x: Array) -> Any:
        return 1 / (1 + correctly_rounded(np.exp, -x))

    def of_fixed_point(self, x: Any) -> Any:
        above = np.where(np.abs(x) >= 255 << 9, np.int32(0x7FFF << 10), _interpolate(x, 9))
        return (np.where(x >= 0, above, 2**25 - 1 - above) + 2**9) >> 10


class Tanh(Sigmoid):
    name = "TANH"
    exact_scales = (-12, -11)

    def evaluate(self, x: Any) -> Any:
        return np.tanh(x)

    def sample(self, x: Array) -> Any:
        return correctly_rounded(np.tanh, x)

    def of_fixed_point(self, x: Any) -> Any:
        above = _interpolate(x, 8) - 2**23
        return (np.where(x >= 0, above, ~above) + 2**7) >> 8


class Elu(Unary):
    name = "ELU"
    quantized_types = frozenset({TensorType.INT8})

    def evaluate(self, x: Any) -> Any:
        return np.maximum(x, 0) + np.expm1(np.minimum(x, 0))

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        return sampled(lambda real: correctly_rounded(self.evaluate, real), x, output)


@dataclass(frozen=True)
class Gelu(Unary):
    name = "GELU"
    options_table = "GeluOptions"
    types = FLOAT_AND_HALF
    quantized_types = QUANTIZED
    approximate: bool = False

    def evaluate(self, x: Any) -> Any:
        if self.approximate:
            # The same as (1 + tanh) / 2 of half the argument, but quicker, and precise in the negative tail.
            rate = -2 * math.sqrt(2 / math.pi)
            return x / (1 + exponential(x * polynomial(x * x, (0.044715, 1)), rate))
        tail = normal_tail(x)
        return x * np.where(x > 0, 1 - tail, tail)

    def sample(self, x: Array) -> Any:
        if self.approximate:
            argument = np.float32(math.sqrt(2 / math.pi)) * (x + 0.044715 * x * x * x)
            return 0.5 * x * (1 + correctly_rounded(np.tanh, argument))
        return 0.5 * x * correctly_rounded(np.vectorize(math.erfc), x * -math.sqrt(0.5))

    def quantized(self, x: Tensor, output: Tensor) -> Evaluator:
        return sampled(self.sample, x, output)
