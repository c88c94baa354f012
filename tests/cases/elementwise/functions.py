import numpy as np
from numpy import float16, float64, int8, int16, int32, int64

from delegate.ops.elementwise.functions import (
    Abs,
    Atan2,
    Ceil,
    Cos,
    Exp,
    Floor,
    Log,
    Neg,
    Round,
    Rsqrt,
    Sign,
    Sin,
    Sqrt,
    Square,
)
from tests.support.case import case, fed, result
from tests.support.operands import DEFAULT_KERNELS, every, extremes

QUARTERS = fed(25, values=np.arange(-12, 13) / 4)

CASES = [
    case("rank-6", Abs(), fed(2, 1, 3, 2, 1, 5)),
    case("int32", Abs(), fed(19, dtype=int32)),
    case("plain-int16", Abs(), every(int16)),
    case("int8", Abs(), every(int8, 0.05, 14), out=result(int8, 0.028, -128)),
    case("int16-same-scale", Abs(), every(int16, 1e-3)),
    case("scalar", Neg(), fed()),
    case("int64", Neg(), fed(19, dtype=int64)),
    case("int8", Neg(), every(int8)),
    case("extremes", Sign(), extremes()),
    case("int32", Sign(), fed(19, dtype=int32, low=-2, high=2)),
    case("quarters", Floor(), QUARTERS),
    case("quarters", Ceil(), QUARTERS, resolver=DEFAULT_KERNELS),
    case("quarters", Round(), QUARTERS, resolver=DEFAULT_KERNELS),
    case("float", Square(), fed(2, 3, 1, 2, 5)),
    case("float", Sin(), fed(3, 23, low=-500, high=500)),
    case("float", Cos(), fed(3, 23, low=-500, high=500)),
    case("float16", Cos(), fed(23, dtype=float16), delegated=False),
    case("float", Atan2(), fed(3, 23), fed(3, 23)),
    case("broadcast", Atan2(), fed(3, 1), fed(1, 23), expected=lambda y, x: [np.arctan2(y, x)]),
    case("float64", Atan2(), fed(9, dtype=float64), fed(9, dtype=float64), delegated=False),
    case("float", Exp(), fed(3, 23)),
    case("int8", Exp(), every(int8, 0.03, 60), out=result(int8, 0.02, -128)),
    case("int16", Exp(), every(int16, 1e-4), out=result(int16, 5e-4)),
    case(
        "int16-overflow",  # LiteRT's table holds zeros where float32 overflows.
        Exp(),
        fed(3, dtype=int16, scale=0.05, values=[-30000, 2000, 30000]),
        out=result(int16, 0.05),
        expected=lambda x: [np.where(x > 0, 2**15 - 1, 0).astype(int16)],
    ),
    case("float", Log(), fed(3, 23, low=0.01)),
    case("extremes", Log(), extremes()),
    case("int8", Log(), every(int8, 0.04, -100), out=result(int8, 0.025, 10)),
    case("int16", Log(), every(int16, 3e-4), out=result(int16, 2e-4)),
    case("negative-too", Sqrt(), fed(3, 23)),
    case("int8", Sqrt(), every(int8, 0.07, -128), out=result(int8, 0.017, -128)),
    case("int16", Sqrt(), every(int16, 3e-4, low=0), out=result(int16, 1e-4)),
    case("float", Rsqrt(), fed(3, 23, low=0.01)),
    case("int8", Rsqrt(), every(int8, 0.02, -128), out=result(int8, 0.013, -128)),
    case("int16", Rsqrt(), every(int16, 3e-4, low=0), out=result(int16, 2e-4)),
]
