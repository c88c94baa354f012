import numpy as np
from numpy import int8, int32, int64, uint8

from delegate.graph import TensorType
from delegate.ops.reduction.scanning import ArgMax, ArgMin, Cumsum
from tests.support.case import case, fed, result
from tests.support.operands import quantized

POSITIONS = result(int32)
GAPS = fed(4, 3, values=[np.nan, 1, 2, 3, np.nan, -1, np.nan, np.nan, np.nan, np.nan, -np.inf, -np.inf])

CASES = [
    case("last-axis", Cumsum(), fed(3, 19), -1),
    case("exclusive-reverse", Cumsum(exclusive=True, reverse=True), fed(2, 7, 5), 1),
    case("int32-exclusive", Cumsum(exclusive=True), fed(6, 3, dtype=int32), 0),
    case("int64-reverse", Cumsum(reverse=True), fed(5, dtype=int64), 0),
    case("one-value", Cumsum(exclusive=True), fed(3, 1), 1),
    case("classes", ArgMax(), fed(1, 5, 7, 21), 3, out=POSITIONS),
    case("nan", ArgMax(), GAPS, [1], out=POSITIONS),
    case(
        "nan-first",  # LiteRT answers 0.
        ArgMax(),
        fed(4, values=[np.nan, 0, np.inf, 1]),
        0,
        out=POSITIONS,
        expected=lambda x: [np.asarray(np.nanargmax(x), int32)],
    ),
    case("int8-ties", ArgMax(), quantized(int8, 0.1, 0, 1, 131, 17, high=-110), 1, out=POSITIONS),
    case("bool", ArgMax(TensorType.INT64), fed(19, 3, dtype=bool), int64(-1), out=result(int64)),
    case("first-axis", ArgMin(), fed(19, 3, 5), 0, out=POSITIONS),
    case("nan", ArgMin(), GAPS, 0, out=POSITIONS),
    case("uint8-vector", ArgMin(), fed(67, dtype=uint8), 0, out=POSITIONS),
]
