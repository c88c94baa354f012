"""Ops that walk along one axis: running sums, and the positions of extremes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from delegate.graph import Array, Shape, Tensor, TensorType
from delegate.ops.core.base import NUMBERS, normalize_axis, require
from delegate.ops.core.elementwise import BOOL, Numeric, require_one_type
from delegate.ops.core.primitives import Symbolic, pad
from delegate.ops.core.sized import as_scalar, positions
from delegate.ops.quantized.fixed_point import QUANTIZED


def _one_axis(listed: Array, rank: int) -> int:
    require(listed.size == 1, f"it takes one axis, not {listed.size}")
    return normalize_axis(int(listed.item()), rank)


@dataclass(frozen=True)
class Cumsum(Numeric):
    name = "CUMSUM"
    options_table = "CumsumOptions"
    static_inputs = (1,)
    types = NUMBERS
    exclusive: bool = False
    reverse: bool = False

    def shape(self, x: Tensor, listed: Array) -> Shape:
        _one_axis(listed, x.rank)
        return x.shape

    def evaluate(self, x: Any, listed: Array) -> Any:
        axis = _one_axis(listed, x.ndim)
        x = np.flip(x, axis) if self.reverse else x
        if self.exclusive and x.size:
            x = pad(x[(*[slice(None)] * axis, slice(-1))], [(int(other == axis), 0) for other in range(x.ndim)], 0)
        sums = np.cumsum(x, axis, dtype=x.dtype)
        return np.flip(sums, axis) if self.reverse else sums


@dataclass(frozen=True)
class ArgExtreme(Numeric):
    """The position of the first extreme. NaN is passed over, and a row of nothing else gives 0."""

    static_inputs = (1,)
    types = NUMBERS | QUANTIZED | BOOL
    find: ClassVar[Any]
    combine: ClassVar[np.ufunc]
    output_type: TensorType = TensorType.INT32

    def shape(self, x: Tensor, listed: Array) -> Shape:
        axis = _one_axis(listed, x.rank)
        require(x.shape[axis] > 0, f"axis {axis} is empty")
        return x.shape[:axis] + x.shape[axis + 1 :]

    def check_types(self, *tensors: Tensor) -> None:
        x, output = tensors
        super().check_types(x)
        require_one_type([output], frozenset({TensorType.INT32, TensorType.INT64}))
        require(output.type is self.output_type, f"its output is {output.type.name}, not {self.output_type.name}")

    def evaluate(self, x: Any, listed: Array) -> Any:
        axis = _one_axis(listed, x.ndim)
        x = x.astype(np.uint8) if x.dtype == bool else x
        if x.dtype.kind != "f" or not (isinstance(x, Symbolic) or np.isnan(x).any()):
            return self.find(x, axis)
        length = as_scalar(x.shape[axis], np.int32)
        places = positions(x.shape[axis], np.int32).reshape(-1, *[1] * (x.ndim - axis - 1))
        first = np.where(x == self.combine.reduce(x, axis, keepdims=True), places, length).min(axis)
        return np.where(first < length, first, np.int32(0))


class ArgMax(ArgExtreme):
    name = "ARG_MAX"
    options_table = "ArgMaxOptions"
    find, combine = staticmethod(np.argmax), np.fmax


class ArgMin(ArgExtreme):
    name = "ARG_MIN"
    options_table = "ArgMinOptions"
    find, combine = staticmethod(np.argmin), np.fmin
