import numpy as np
from numpy import int8, int16, int32, int64, uint8

from delegate.ops import Activation
from delegate.ops.elementwise.division import Div, FloorDiv, FloorMod, Pow
from tests.support.case import case, fed, result, stored
from tests.support.operands import extremes, quantized


def divisors(dtype, zero_point=0, **fields):
    return fed(
        8, dtype=dtype, zero_point=zero_point, values=zero_point + np.array([-97, -8, -3, -1, 1, 2, 7, 50]), **fields
    )


CASES = [
    case("fed-scalar", Div(), fed(3, 11, 5), fed(low=0.5)),
    case("rank-5", Div(Activation.RELU6), fed(2, 3, 1, 4, 5), fed(3, 2, 1, 5, low=0.5)),
    case("by-zero", Div(), fed(3, values=[-1, 0, 1]), np.float32(0)),
    case("int32", Div(), fed(33, 1, dtype=int32), divisors(int32)),
    case("int8", Div(), quantized(int8, 0.1, -9, 67, 1, low=0), divisors(int8, 5, scale=0.1), out=result(int8, 0.1, 2)),
    case(
        "uint8-relu",
        Div(Activation.RELU),
        quantized(uint8, 0.3, 140, 67, 1, high=130),
        divisors(uint8, 120, scale=0.07),
        out=result(uint8, 0.2, 20),
    ),
    case("int16", Div(), quantized(int16, 1e-3, 0, 67, 1), divisors(int16, scale=0.02), out=result(int16, 4e-3)),
    case(
        "int8-small-quotients",  # LiteRT shifts these by more than 31 bits.
        Div(),
        quantized(int8, 0.01, 0, 5, values=[1, -1, 3, 100, -127]),
        quantized(int8, 1, 0, 5, values=[127, 100, -90, 1, 2]),
        out=result(int8, 0.1),
        expected=lambda x, y: [np.rint(0.1 * x / y).astype(int8)],
    ),
    case("float", FloorDiv(), fed(33, 1, low=-300, high=300), divisors(np.float32)),
    case("just-below-whole", FloorDiv(), fed(4, values=[1, 6, np.inf, -3]), fed(4, values=[0.1, 0.2, 2, np.inf])),
    case("int32", FloorDiv(), fed(33, 1, dtype=int32), divisors(int32)),
    case("int32-by-constant", FloorDiv(), fed(67, dtype=int32), 48),
    case("int8", FloorDiv(), fed(33, 1, dtype=int8, low=-127), divisors(int8)),
    case("float", FloorMod(), fed(33, 1, low=-300, high=300), divisors(np.float32)),
    case("extremes", FloorMod(), extremes(1), extremes()),
    case("int16", FloorMod(), fed(33, 1, dtype=int16), divisors(int16)),
    case("int64", FloorMod(), fed(33, 1, dtype=int64, low=-(2**60), high=2**60), divisors(int64)),
    case("float", Pow(), fed(5, 13, low=0.1), fed(13)),
    case("cube", Pow(), fed(67), stored(1, 1, values=[3])),
    case("root-of-negatives", Pow(), fed(67), 0.5),
    case("int32", Pow(), fed(19, 1, dtype=int32, low=-7, high=7), fed(11, dtype=int32, values=range(11))),
    case("int32-high", Pow(), fed(3, 1, dtype=int32, values=[-1, 0, 1]), fed(3, dtype=int32, values=[31, 64, 999])),
]
