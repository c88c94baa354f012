"""Flex ops that combine the values along some axes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from delegate.graph import Array, Tensor
from delegate.ops.core.elementwise import BOOL, Numeric, require_one_type
from delegate.ops.core.moving import INTEGERS
from delegate.ops.core.sized import as_scalar
from delegate.ops.elementwise.division import truncated_quotient
from delegate.ops.flex.base import COMPLEX, FLOATS, REALS, FlexOp, define
from delegate.ops.nn.softmax import LogSoftmax, Softmax
from delegate.ops.reduction.reducers import Reducer
from delegate.ops.reduction.scanning import ArgMax, ArgMin, Cumsum


@dataclass(frozen=True)
class _Reducer(FlexOp, Reducer):
    types = REALS | COMPLEX


class _Extreme(_Reducer):
    """Unlike in LiteRT, a NaN wins."""

    types = REALS

    def evaluate(self, x: Any, listed: Array) -> Any:
        if self.count(x, listed):
            return super().evaluate(x, listed)
        least, greatest = (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        return np.full(self.shape(x, listed), least if self.combine is np.maximum else greatest, x.dtype)


class FlexMean(_Reducer):
    name = "FlexMean"
    combine = np.add

    def evaluate(self, x: Any, listed: Array) -> Any:
        count = self.count(x, listed)
        if x.dtype.kind in "iu":
            return truncated_quotient(self.reduce(x.astype(np.int64), listed), as_scalar(max(count, 1), np.int64))
        return super().evaluate(x, listed) / count


class _ArgExtreme(FlexOp, Numeric):
    attribute_names: ClassVar = {"output_type": None}

    def check_types(self, *tensors: Tensor) -> None:
        require_one_type(tensors[:1], REALS | BOOL)
        require_one_type(tensors[1:], INTEGERS)


@dataclass(frozen=True)
class FlexArgMax(_ArgExtreme, ArgMax):
    name = "FlexArgMax"


@dataclass(frozen=True)
class FlexArgMin(_ArgExtreme, ArgMin):
    name = "FlexArgMin"


define("Sum", _Reducer, combine=np.add)
define("Prod", _Reducer, combine=np.multiply)
define("All", _Reducer, combine=np.logical_and, types=BOOL)
define("Any", _Reducer, combine=np.logical_or, types=BOOL)
define("Max", _Extreme, combine=np.maximum)
define("Min", _Extreme, combine=np.minimum)
define("Cumsum", Cumsum, types=REALS | COMPLEX)
define("Softmax", Softmax, types=FLOATS, attribute_names={"beta": None})
define("LogSoftmax", LogSoftmax, types=FLOATS)
