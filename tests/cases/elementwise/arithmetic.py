import numpy as np
from numpy import complex64, float16, int8, int16, int32, int64, uint8, uint32

from delegate.ops import Activation
from delegate.ops.elementwise.arithmetic import Add, AddN, Maximum, Minimum, Mul, SquaredDifference, Sub
from tests.support.case import case, fed, result, stored
from tests.support.operands import SPECIAL, every, extremes, quantized


def pair(dtype, **fields):
    return fed(3, 1, 7, dtype=dtype, **fields), fed(5, 7, dtype=dtype, **fields)


def fractions(*scales):
    return [quantized(int16, scale, 0, 7, 67) for scale in scales]


CASES = [
    case("same-shape", Add(), fed(2, 5, 7, 3), fed(2, 5, 7, 3)),
    case("scalars", Add(), fed(), fed()),
    case("bias-relu6", Add(Activation.RELU6), fed(1, 6, 5, 19), stored(19)),
    case("rank-6-alternating", Add(), fed(2, 1, 3, 1, 2, 5), fed(1, 3, 1, 2, 2, 1)),
    case("empty", Add(), fed(0, 3), fed(1, 3)),
    case("extremes", Add(), extremes(1), extremes()),
    case("int32-relu", Add(Activation.RELU), *pair(int32)),
    case("int64", Add(), *pair(int64, low=-(2**50), high=2**50)),
    case("plain-int16", Add(), *pair(int16, low=-9999, high=9999)),
    case("float16", Add(), *pair(float16), delegated=False),
    case("int8-all-pairs", Add(), every(int8, 0.031, -7, 1), every(int8, 0.052, 12), out=result(int8, 0.067, 3)),
    case("int8-ties", Add(), every(int8, 0.25, 0, 1), every(int8, 0.25, 1), out=result(int8, 0.5, -1)),
    case("int8-scalars", Add(), quantized(int8, 0.02, 5), quantized(int8, 0.03, -9), out=result(int8, 0.04, 1)),
    case(
        "uint8-relu6",
        Add(Activation.RELU6),
        every(uint8, 0.04317, 131, 1),
        every(uint8, 0.01709, 90),
        out=result(uint8, 0.03023, 11),
    ),
    case("int16", Add(), *fractions(3e-4, 1.7e-4), out=result(int16, 4e-4)),
    case("int16-shifts", Add(), *fractions(2**-15, 2**-12), out=result(int16, 2**-12)),
    case("int16-no-shifts", Add(pot_scale_int16=False), *fractions(2**-15, 2**-12), out=result(int16, 2**-12)),
    case("constant-first", Sub(Activation.RELU_N1_TO_1), np.float32(0.5), fed(67)),
    case("outer", Sub(), fed(9, 1), fed(1, 17)),
    case("int32", Sub(), *pair(int32)),
    case("int8-all-pairs", Sub(), every(int8, 0.11, -128, 1), every(int8, 0.007, 4), out=result(int8, 0.09, -100)),
    case("uint8", Sub(), *pair(uint8, scale=0.02, zero_point=77), out=result(uint8, 0.033, 128)),
    case("int16", Sub(Activation.RELU), *fractions(1e-4, 2.3e-4), out=result(int16, 2e-4)),
    case("int16-shifts", Sub(), *fractions(2**-11, 2**-15), out=result(int16, 2**-11)),
    case("column", Mul(), fed(170, 1), fed(170, 8)),
    case("constant-per-pixel", Mul(), fed(1, 8, 8, 4), stored(8, 8, 1)),
    case("channel-gate-relu", Mul(Activation.RELU), fed(2, 5, 5, 24), fed(2, 1, 1, 24)),
    case("int32-relu6", Mul(Activation.RELU6), *pair(int32, low=-3, high=3)),
    case("uint32", Mul(), *pair(uint32, high=2**32 - 1)),
    case("complex", Mul(), fed(2, dtype=complex64, values=[1 + 2j, -3j]), complex64(2 - 1j)),
    case("int8-all-pairs", Mul(), every(int8, 0.04, 9, 1), every(int8, 2**-8, -128), out=result(int8, 0.03, -5)),
    case("uint8", Mul(Activation.RELU), *pair(uint8, scale=0.02, zero_point=120), out=result(uint8, 0.02, 30)),
    case("int16", Mul(), *fractions(3e-4, 1e-4), out=result(int16, 7e-4)),
    case("int16-to-int8", Mul(), *fractions(2**-15, 2**-14), out=result(int8, 0.01, 3)),
    case("extremes", Maximum(), extremes(1), extremes()),
    case("int8", Maximum(), *pair(int8, scale=0.1, zero_point=3)),
    case("int32", Maximum(), *pair(int32)),
    case("middle-axis", Minimum(), fed(3, 1, 7), fed(3, 5, 7)),
    case("extremes", Minimum(), extremes(1), extremes()),
    case("int64", Minimum(), *pair(int64)),
    case("row-means", SquaredDifference(), fed(1, 9, 33), fed(1, 9, 1)),
    case("int32", SquaredDifference(), *pair(int32)),
    case(
        "int8-all-pairs",
        SquaredDifference(),
        every(int8, 0.02, -3, 1),
        every(int8, 0.013, 40),
        out=result(int8, 0.05, -128),
    ),
    case("three", AddN(), fed(3, 19), stored(3, 19), fed(3, 19)),
    case("extremes", AddN(), extremes(), fed(len(SPECIAL), values=SPECIAL[1::-1] + SPECIAL[2:]), extremes()),
    case("int32", AddN(), fed(9, dtype=int32), fed(9, dtype=int32)),
]
