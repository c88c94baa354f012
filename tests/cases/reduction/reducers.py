import numpy as np
from numpy import int8, int16, int32, int64, uint8

from delegate.ops.reduction.reducers import Mean, ReduceAll, ReduceAny, ReduceMax, ReduceMin, ReduceProd, Sum
from tests.support.case import case, fed, result
from tests.support.operands import quantized

GAPS = fed(4, 2, values=[np.nan, 1, 2, np.nan, np.nan, np.nan, -np.inf, np.inf])
RARE = np.arange(60) % 23 == 0

CASES = [
    case("last-axis", Sum(), fed(1, 23, 512), [-1]),
    case("everything", Sum(), fed(3, 5, 67), [0, 1, 2]),
    case("first-axis-kept", Sum(keep_dims=True), fed(37, 19), 0),
    case("rank-6-alternating", Sum(), fed(2, 3, 2, 3, 2, 5), [0, 2, 4, -2]),
    case("no-axes", Sum(), fed(3, 5), np.zeros(0, np.int32)),
    case("of-nothing", Sum(), fed(3, 0), [1]),
    case("int32", Sum(), fed(5, 19, dtype=int32), [1]),
    case("uint8", Sum(), quantized(uint8, 0.02, 125, 19, 11), [1], out=result(uint8, 0.07, 120)),
    case("int8", Sum(), quantized(int8, 0.1, 2, 19, 11), [1], out=result(int8, 0.33, -7)),
    case("int16", Sum(), quantized(int16, 1e-3, 0, 3, 19), [0], out=result(int16, 1.9e-3)),
    case("pixels", Mean(keep_dims=True), fed(2, 7, 7, 35), [1, 2]),
    case("scalar", Mean(), fed(), np.zeros(0, np.int32)),
    case("of-nothing", Mean(), fed(3, 0), [1]),
    case("int8-of-nothing", Mean(), quantized(int8, 0.1, 5, 3, 0), [1], expected=lambda x: [np.full(3, 5, int8)]),
    case("int32", Mean(), fed(19, 7, dtype=int32, low=-(2**31), high=2**31 - 1), [1]),
    case(
        "int8", Mean(keep_dims=True), quantized(int8, 0.024, -128, 2, 7, 7, 35), [1, 2], out=result(int8, 0.016, -128)
    ),
    case("uint8", Mean(), quantized(uint8, 0.1, 130, 67, 4), [-1]),
    case("int16", Mean(), quantized(int16, 3e-4, 0, 5, 3, 19), [0, 1], out=result(int16, 1e-4)),
    case("middle-axis", ReduceProd(), fed(3, 6, 5), [1]),
    case("int32", ReduceProd(), fed(4, dtype=int32, low=1, high=50), [0]),
    case("int8", ReduceProd(), quantized(int8, 0.02, 5, 2, 19, 2), [0, 2], out=result(int8, 0.05, -3)),
    case("int16", ReduceProd(keep_dims=True), quantized(int16, 6e-5, 0, 19, 3), [1], out=result(int16, 1e-4)),
    case("negative", ReduceMax(), fed(3, 5, 21, high=-1), [0, 2]),
    case("nan", ReduceMax(), GAPS, [1]),
    case("nan-first", ReduceMax(), GAPS, [0, 1]),
    case("only-infinities", ReduceMax(keep_dims=True), fed(2, values=[-np.inf] * 2), [0]),
    case("int8", ReduceMax(), quantized(int8, 0.1, 3, 5, 3, 19), [1]),
    case("int32-of-nothing", ReduceMax(), fed(3, 0, dtype=int32), [1]),
    case("positive", ReduceMin(keep_dims=True), fed(4, 131, low=1), [1]),
    case("nan", ReduceMin(), GAPS, [1]),
    case("int64", ReduceMin(), fed(4, 19, dtype=int64), [0, 1]),
    case("bool", ReduceMax(), fed(6, 10, dtype=bool, values=RARE), [1]),
    case("bool", Sum(), fed(6, 10, dtype=bool, values=RARE), [1]),
    case("rare", ReduceAny(), fed(6, 10, dtype=bool, values=RARE), [1]),
    case("rare", ReduceAll(keep_dims=True), fed(6, 10, dtype=bool, values=~RARE), [0]),
]
