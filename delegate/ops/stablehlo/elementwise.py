"""The elementwise ops of StableHLO that LiteRT runs. They neither broadcast nor rescale."""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.graph import Shape, Tensor, TensorType
from delegate.ops.core.base import NATIVE, require_same_shape
from delegate.ops.core.elementwise import Numeric

_REAL = frozenset(type for type in NATIVE if type.dtype.kind != "c")


class Pairwise(Numeric):
    types = _REAL

    def shape(self, x: Tensor, y: Tensor) -> Shape:
        require_same_shape(x, y)
        return x.shape


class StablehloAdd(Pairwise):
    name = "STABLEHLO_ADD"

    def evaluate(self, x: Any, y: Any) -> Any:
        return x | y if x.dtype == bool else x + y


class StablehloMultiply(Pairwise):
    name = "STABLEHLO_MULTIPLY"

    def evaluate(self, x: Any, y: Any) -> Any:
        return x & y if x.dtype == bool else x * y


class StablehloMaximum(Pairwise):
    name = "STABLEHLO_MAXIMUM"

    def evaluate(self, x: Any, y: Any) -> Any:
        return np.where(x < y, y, x)


class StablehloMinimum(Pairwise):
    name = "STABLEHLO_MINIMUM"

    def evaluate(self, x: Any, y: Any) -> Any:
        return np.where(y < x, y, x)


class StablehloAnd(Pairwise):
    name = "STABLEHLO_AND"
    types = frozenset(type for type in _REAL if type.dtype.kind != "f")
    evaluate = staticmethod(np.bitwise_and)


class StablehloShiftLeft(Pairwise):
    name = "STABLEHLO_SHIFT_LEFT"
    types = frozenset({TensorType.INT8, TensorType.INT16, TensorType.INT32})
    evaluate = staticmethod(np.left_shift)
