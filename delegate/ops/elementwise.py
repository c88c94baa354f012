"""Elementwise ops. Each is one formula in NumPy ufuncs: it computes on arrays and yields OpenCL on symbolic values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Shape, Tensor
from delegate.ops.base import NUMBERS, KnownOp
from delegate.ops.options import Activation


class Elementwise(KnownOp):
    """The function that `prepare` returns may use only operators, ufuncs and `np.where`."""


class Unary(Elementwise):
    def shape(self, x: Tensor) -> Shape:
        return x.shape


class Binary(Elementwise):
    def shape(self, x: Tensor, y: Tensor) -> Shape:
        return np.broadcast_shapes(x.shape, y.shape)


@dataclass(frozen=True)
class Arithmetic(Binary):
    fused_activation_function: Activation = Activation.NONE

    def combine(self, x: Any, y: Any) -> Any:
        raise NotImplementedError

    def evaluate(self, x: Any, y: Any) -> Any:
        return self.fused_activation_function.clamp(self.combine(x, y))


@dataclass(frozen=True)
class Add(Arithmetic):
    name = "ADD"
    options_table = "AddOptions"
    types = NUMBERS
    pot_scale_int16: bool = True

    def combine(self, x: Any, y: Any) -> Any:
        return x + y


@dataclass(frozen=True)
class Sub(Arithmetic):
    name = "SUB"
    options_table = "SubOptions"
    types = NUMBERS
    pot_scale_int16: bool = True

    def combine(self, x: Any, y: Any) -> Any:
        return x - y


class Mul(Arithmetic):
    name = "MUL"
    options_table = "MulOptions"
    types = NUMBERS

    def combine(self, x: Any, y: Any) -> Any:
        return x * y


class Div(Arithmetic):
    name = "DIV"
    options_table = "DivOptions"

    def combine(self, x: Any, y: Any) -> Any:
        return x / y


class Maximum(Binary):
    name = "MAXIMUM"
    types = NUMBERS

    def evaluate(self, x: Any, y: Any) -> Any:
        return np.maximum(x, y)


class Minimum(Binary):
    name = "MINIMUM"
    types = NUMBERS

    def evaluate(self, x: Any, y: Any) -> Any:
        return np.minimum(x, y)


class SquaredDifference(Binary):
    name = "SQUARED_DIFFERENCE"

    def evaluate(self, x: Any, y: Any) -> Any:
        return np.square(x - y)


class Prelu(Binary):
    name = "PRELU"

    def evaluate(self, x: Any, alpha: Any) -> Any:
        return np.where(x >= 0, x, x * alpha)


@dataclass(frozen=True)
class LeakyRelu(Unary):
    name = "LEAKY_RELU"
    options_table = "LeakyReluOptions"
    alpha: float = 0.0

    def evaluate(self, x: Any) -> Any:
        return np.where(x > 0, x, x * self.alpha)


class Relu(Unary):
    name = "RELU"

    def evaluate(self, x: Any) -> Any:
        return Activation.RELU.clamp(x)


class Relu6(Unary):
    name = "RELU6"

    def evaluate(self, x: Any) -> Any:
        return Activation.RELU6.clamp(x)


class ReluN1To1(Unary):
    name = "RELU_N1_TO_1"

    def evaluate(self, x: Any) -> Any:
        return Activation.RELU_N1_TO_1.clamp(x)


class Relu0To1(Unary):
    name = "RELU_0_TO_1"

    def evaluate(self, x: Any) -> Any:
        return np.minimum(np.maximum(x, 0), 1)


class HardSwish(Unary):
    name = "HARD_SWISH"

    def evaluate(self, x: Any) -> Any:
        return x * (1 / 6) * Activation.RELU6.clamp(x + 3)


class Logistic(Unary):
    name = "LOGISTIC"

    def evaluate(self, x: Any) -> Any:
        return 1 / (1 + np.exp(-x))


class Tanh(Unary):
    name = "TANH"

    def evaluate(self, x: Any) -> Any:
        return np.tanh(x)


class Abs(Unary):
    name = "ABS"

    def evaluate(self, x: Any) -> Any:
        return np.absolute(x)


class Neg(Unary):
    name = "NEG"
    types = NUMBERS

    def evaluate(self, x: Any) -> Any:
        return -x


class Exp(Unary):
    name = "EXP"

    def evaluate(self, x: Any) -> Any:
        return np.exp(x)


class Log(Unary):
    name = "LOG"

    def evaluate(self, x: Any) -> Any:
        return np.log(x)


class Sqrt(Unary):
    name = "SQRT"

    def evaluate(self, x: Any) -> Any:
        return np.sqrt(x)


class Rsqrt(Unary):
    name = "RSQRT"

    def evaluate(self, x: Any) -> Any:
        return 1 / np.sqrt(x)


class Square(Unary):
    name = "SQUARE"

    def evaluate(self, x: Any) -> Any:
        return np.square(x)
