import numpy as np
from numpy import int8, int16, uint8

from delegate.ops.nn.softmax import LogSoftmax, Softmax
from tests.support.case import case, fed, result
from tests.support.operands import quantized

INT8_SHARES = result(int8, 2**-8, -128)
WIDE_SHARES = result(int16, 2**-16, -(2**15))


def flat(length):
    """LiteRT aborts or overflows on a row of so many equal values."""
    return quantized(int8, 0.1, 0, 1, length, low=7, high=7)


def constant(value, dtype):
    return lambda x: [np.full(x.shape, value, dtype)]


CASES = [
    case("classes", Softmax(), fed(1, 1001)),
    case("beta", Softmax(0.3), fed(2, 3, 5, 7)),
    case("large", Softmax(), fed(9, 2, low=500, high=510)),
    case("masked", Softmax(), fed(2, 3, values=[0, -np.inf, 1, -1e9, -1e9, 2])),
    case("int8", Softmax(), quantized(int8, 0.03, 14, 67, 12), out=INT8_SHARES),
    case("int8-coarse-beta", Softmax(1.7), quantized(int8, 0.2, -3, 67, 40), out=INT8_SHARES),
    case("uint8-classes", Softmax(), quantized(uint8, 0.16, 66, 2, 1001), out=result(uint8, 2**-8)),
    case("int8-to-int16", Softmax(), quantized(int8, 0.05, 0, 67, 5), out=WIDE_SHARES),
    case("int8-flat", Softmax(), flat(1000), out=INT8_SHARES, expected=constant(-128, int8)),
    case("int8-long", Softmax(), flat(2**14), out=WIDE_SHARES, expected=constant(4 - 2**15, int16)),
    case("int16", Softmax(), quantized(int16, 2e-4, 0, 67, 12), out=result(int16, 2**-15)),
    case("int16-coarse", Softmax(), quantized(int16, 1.5e-3, 0, 19, 131), out=result(int16, 2**-15)),
    # A mask of -1e9 makes the scale this large. The result is LiteRT's own for any scale from 0.01 to 10.
    case(
        "int16-masked",
        Softmax(),
        quantized(int16, 1e9 / 32767, 0, 4, values=[0, 0, -32768, -32767]),
        out=result(int16, 2**-15),
        expected=lambda x: [int16([16383, 16383, 1, 1])],
    ),
    case("float", LogSoftmax(), fed(3, 5, 37, low=-60, high=60)),
    case("int8", LogSoftmax(), quantized(int8, 0.04, 9, 67, 12), out=result(int8, 1 / 16, 127)),
    case("uint8-coarse", LogSoftmax(), quantized(uint8, 0.15, 100, 19, 131), out=result(uint8, 1 / 16, 255)),
    case("int8-long", LogSoftmax(), flat(2**14), out=result(int8, 1 / 16, 127), expected=constant(127 - 155, int8)),
]
