from numpy import int8, int16, uint8

from delegate.ops.elementwise.rectifiers import HardSwish, LeakyRelu, Prelu, Relu, Relu0To1, Relu6, ReluN1To1
from tests.support.case import case, fed, result, stored
from tests.support.operands import SPECIAL, every, extremes

CASES = [
    case("float", Relu(), fed(2, 3, 5, 7)),
    case("extremes", Relu(), extremes()),
    case("int8-same-scale", Relu(), every(int8, 0.05, -11)),
    case("int8", Relu(), every(int8, 0.05, -11), out=result(int8, 0.021, -128)),
    case("int16", Relu(), every(int16, 3e-4), out=result(int16, 7e-4)),
    case("float", Relu6(), fed(67, low=-8, high=8)),
    case("extremes", Relu6(), extremes()),
    case("uint8", Relu6(), every(uint8, 0.07, 100), out=result(uint8, 0.16, 9)),
    case("float", ReluN1To1(), fed(3, 11)),
    case("int8", ReluN1To1(), every(int8, 0.01, 4), out=result(int8, 0.04, -3)),
    case("float", Relu0To1(), fed(3, 11)),
    case("uint8", Relu0To1(), every(uint8, 0.01, 60), out=result(uint8, 0.005, 2)),
    case("float", LeakyRelu(0.2), fed(1, 5, 5, 9)),
    case("steep", LeakyRelu(1.5), extremes()),
    case("int8", LeakyRelu(0.2), every(int8, 0.08, 17), out=result(int8, 0.047, -70)),
    case("uint8-negative", LeakyRelu(-0.25), every(uint8, 0.1, 128), out=result(uint8, 0.1, 5)),
    case("int16", LeakyRelu(0.1), every(int16, 2e-4), out=result(int16, 1.5e-4)),
    case("channels", Prelu(), fed(2, 5, 3, 9), stored(1, 1, 9)),
    case("extremes", Prelu(), extremes(), -0.5),
    case("fed-slopes", Prelu(), fed(5, len(SPECIAL)), extremes()),
    case(
        "int8",
        Prelu(),
        fed(2, 5, 7, 9, dtype=int8, scale=0.06, zero_point=8),
        stored(1, 1, 9, dtype=int8, scale=0.004, zero_point=-20),
        out=result(int8, 0.045, -40),
    ),
    case(
        "int16",
        Prelu(),
        fed(31, 9, dtype=int16, scale=3e-4),
        stored(9, dtype=int8, scale=0.004),
        out=result(int16, 2.6e-4),
    ),
    case("float", HardSwish(), fed(1, 4, 3, 17)),
    # LiteRT overflows.
    case("huge", HardSwish(), fed(1, values=[3e38]), expected=lambda x: [x]),
    case("int8", HardSwish(), every(int8, 0.09, 13), out=result(int8, 0.043, -119)),
    case("uint8-narrow", HardSwish(), every(uint8, 0.004, 140), out=result(uint8, 0.002, 110)),
]
