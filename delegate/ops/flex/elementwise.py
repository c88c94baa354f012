"""Elementwise Flex ops. They take more types than the builtin ones, and unlike those leave an infinity as it is."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Shape, Tensor, TensorType
from delegate.ops.core.base import MOVABLE, require, require_same_shape
from delegate.ops.core.elementwise import (
    BOOL,
    Binary,
    Elementwise,
    Numeric,
    Unary,
    broadcast_shape,
    forbid,
    require_one_type,
)
from delegate.ops.core.moving import INTEGERS
from delegate.ops.core.primitives import polynomial
from delegate.ops.elementwise.activations import Elu, Logistic, normal_tail
from delegate.ops.elementwise.casting import Cast, ComplexAbs, ComplexPart, Imag, Real
from delegate.ops.elementwise.division import truncated_quotient
from delegate.ops.elementwise.logic import Select, SelectV2
from delegate.ops.flex.base import COMPLEX, FLOATS, REALS, FlexOp, define

_ERF_SERIES = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in reversed(range(11))]
"""Taylor's series of erf(x) / x in powers of x * x, the highest first. Below 1 it is as precise as float32."""
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _erf(x: Any) -> Any:
    if x.dtype == np.float64:
        return np.vectorize(math.erf, otypes=[np.float64])(x)
    square = x * x
    series = polynomial(square, _ERF_SERIES)
    return np.where(square < 1, x * series, np.copysign(1 - 2 * normal_tail(x * math.sqrt(2)), x))


def _erfc(x: Any) -> Any:
    if x.dtype == np.float64:
        return np.vectorize(math.erfc, otypes=[np.float64])(x)
    return np.abs((x < 0) - normal_tail(x * math.sqrt(2))) * 2


def _other_leg(x: Any) -> Any:
    """Of a right triangle with the leg `x` and a hypotenuse of 1. A device has arctan2, and no other inverse."""
    return np.sqrt((1 - x) * (1 + x))


def _divisor(y: Any) -> Any:
    if y.dtype.kind in "iu":
        forbid(y == 0, "an integer is divided by zero")
    return y


def _quotient(x: Any, y: Any) -> Any:
    return truncated_quotient(x, _divisor(y)) if x.dtype.kind in "iu" else x / y


def _floor_quotient(x: Any, y: Any) -> Any:
    return x // _divisor(y) if x.dtype.kind in "iu" else np.floor(x / y)


def _squared_difference(x: Any, y: Any) -> Any:
    return np.square(x - y)


def _unless(condition: Any, x: Any) -> Any:
    return np.where(condition, x.dtype.type(0), x)


_UNARY = {
    REALS | COMPLEX: {"Neg": np.negative, "Square": np.square},
    REALS: {
        "Abs": np.absolute,
        "Sign": np.sign,
        "Relu": lambda x: np.maximum(x, x.dtype.type(0)),
        "Relu6": lambda x: np.clip(x, x.dtype.type(0), x.dtype.type(6)),
    },
    FLOATS | COMPLEX: {
        "Sqrt": np.sqrt,
        "Rsqrt": lambda x: 1 / np.sqrt(x),
        "Reciprocal": np.reciprocal,
        "Exp": np.exp,
        "Expm1": np.expm1,
        "Log": np.log,
        "Log1p": np.log1p,
        "Sin": np.sin,
        "Cos": np.cos,
        "Sinh": np.sinh,
        "Cosh": np.cosh,
        "Tanh": np.tanh,
        "Asinh": np.arcsinh,
        "Acosh": np.arccosh,
        "Atanh": np.arctanh,
        "Sigmoid": Logistic().evaluate,
    },
    FLOATS: {
        "Floor": np.floor,
        "Ceil": np.ceil,
        "Round": np.rint,
        "Rint": np.rint,
        "Tan": lambda x: np.sin(x) / np.cos(x),
        "Asin": lambda x: np.arctan2(x, _other_leg(x)),
        "Acos": lambda x: np.arctan2(_other_leg(x), x),
        "Atan": lambda x: np.arctan2(x, x.dtype.type(1)),
        "Erf": _erf,
        "Erfc": _erfc,
        "Elu": Elu().evaluate,
        "Selu": lambda x: _SELU_SCALE * (np.maximum(x, 0) + _SELU_ALPHA * np.expm1(np.minimum(x, 0))),
        "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
        "Softsign": lambda x: x / (1 + np.abs(x)),
    },
    COMPLEX: {"Conj": np.conjugate},
    INTEGERS: {"Invert": np.invert},
    BOOL: {"LogicalNot": np.logical_not},
}
_BINARY = {
    REALS | COMPLEX: {
        "Add": np.add,
        "AddV2": np.add,
        "Sub": np.subtract,
        "Mul": np.multiply,
        "Div": _quotient,
        "RealDiv": _quotient,
        "Pow": np.power,
    },
    REALS: {
        "Maximum": np.maximum,
        "Minimum": np.minimum,
        "SquaredDifference": _squared_difference,
        "FloorDiv": _floor_quotient,
        "FloorMod": lambda x, y: np.remainder(x, _divisor(y)),
        "Mod": lambda x, y: np.fmod(x, _divisor(y)),
    },
    FLOATS | COMPLEX: {
        "DivNoNan": lambda x, y: _unless(y == 0, x / y),
        "MulNoNan": lambda x, y: _unless(y == 0, x * y),
    },
    FLOATS: {
        "Atan2": np.arctan2,
        "ReluGrad": lambda gradient, x: gradient * (x > 0),
        "SigmoidGrad": lambda y, gradient: gradient * y * (1 - y),
        "TanhGrad": lambda y, gradient: gradient * (1 - y * y),
    },
    INTEGERS: {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor},
    BOOL: {"LogicalAnd": np.logical_and, "LogicalOr": np.logical_or},
}
_TESTS = {FLOATS: {"IsNan": np.isnan, "IsInf": np.isinf, "IsFinite": np.isfinite}}
_COMPARISONS = {
    MOVABLE: {"Equal": np.equal, "NotEqual": np.not_equal},
    REALS: {"Less": np.less, "LessEqual": np.less_equal, "Greater": np.greater, "GreaterEqual": np.greater_equal},
}


class _Predicate(Elementwise):
    def check_types(self, *tensors: Tensor) -> None:
        super().check_types(*tensors[:-1])
        require_one_type(tensors[-1:], BOOL)


class _Test(_Predicate, Unary):
    pass


class _Comparison(_Predicate, Binary):
    pass


def _define_all(base: type[Elementwise], table: Any) -> None:
    for types, formulas in table.items():
        for op, formula in formulas.items():
            define(op, base, types=types, evaluate=formula)


_define_all(Unary, _UNARY)
_define_all(Binary, _BINARY)
_define_all(_Test, _TESTS)
_define_all(_Comparison, _COMPARISONS)
define("Select", Select, types=MOVABLE)
define("SelectV2", SelectV2, types=MOVABLE)
define("Cast", Cast, assumed={"Truncate": False})
define("Real", Real)
define("Imag", Imag)
define("ComplexAbs", ComplexAbs)
define("Angle", ComplexPart, evaluate=np.angle)


class FlexAddN(FlexOp, Numeric):
    name = "FlexAddN"
    types = REALS | COMPLEX

    def shape(self, first: Tensor, *others: Tensor) -> Shape:
        for other in others:
            require_same_shape(first, other)
        return first.shape

    def evaluate(self, *terms: Any) -> Any:
        return functools.reduce(np.add, terms)


@dataclass(frozen=True)
class FlexLeakyRelu(FlexOp, Unary):
    name = "FlexLeakyRelu"
    types = FLOATS
    alpha: float = 0.2

    def evaluate(self, x: Any) -> Any:
        return np.where(x > 0, x, x * self.alpha)


class FlexComplex(FlexOp, Binary):
    name = "FlexComplex"
    types = frozenset({TensorType.FLOAT32, TensorType.FLOAT64})

    def check_types(self, *tensors: Tensor) -> None:
        super().check_types(*tensors[:-1])
        require_one_type(tensors[-1:], COMPLEX)

    def evaluate(self, real: Any, imaginary: Any) -> Any:
        # Multiplying an infinite imaginary part by 1j would make the real one NaN.
        pairs = np.stack(np.broadcast_arrays(real, imaginary), axis=-1)
        return np.ascontiguousarray(pairs).view(np.promote_types(real.dtype, np.complex64))[..., 0]


class FlexClipByValue(FlexOp, Elementwise):
    name = "FlexClipByValue"
    types = REALS

    def shape(self, x: Tensor, low: Tensor, high: Tensor) -> Shape:
        return broadcast_shape(x.shape, low.shape, high.shape)

    def evaluate(self, x: Any, low: Any, high: Any) -> Any:
        return np.maximum(np.minimum(x, high), low)


@dataclass(frozen=True)
class FlexBiasAdd(FlexOp, Numeric):
    name = "FlexBiasAdd"
    types = REALS | COMPLEX
    data_format: str = "NHWC"

    def _channel_axis(self, rank: int) -> int:
        require(self.data_format in ("NHWC", "NCHW"), f"{self.data_format!r} is not a data format")
        return 1 if self.data_format == "NCHW" else rank - 1

    def shape(self, x: Tensor, bias: Tensor) -> Shape:
        fits = x.rank >= 2 and bias.shape == (x.shape[self._channel_axis(x.rank)],)
        require(fits, f"a bias of shape {list(bias.shape)} does not fit an input of shape {list(x.shape)}")
        return x.shape

    def evaluate(self, x: Any, bias: Any) -> Any:
        return x + bias.reshape((bias.size, *[1] * (x.ndim - 1 - self._channel_axis(x.ndim))))
