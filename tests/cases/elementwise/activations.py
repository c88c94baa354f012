from numpy import float16, int8, int16, uint8

from delegate.ops.elementwise.activations import Elu, Gelu, Logistic, Tanh
from tests.support.case import case, fed, result
from tests.support.operands import DEFAULT_KERNELS, every, extremes

FRACTION = result(int16, 2**-15)

CASES = [
    case("float", Logistic(), fed(5, 13, low=-12, high=12)),
    case("extremes", Logistic(), extremes()),
    case("int8", Logistic(), every(int8, 0.061, 19), out=result(int8, 2**-8, -128)),
    case("uint8", Logistic(), every(uint8, 0.13, 200), out=result(uint8, 2**-8)),
    case("int16", Logistic(), every(int16, 3.7e-4), out=FRACTION),
    case("int16-power-of-two", Logistic(), every(int16, 2**-12), out=FRACTION),
    case("float", Tanh(), fed(5, 13)),
    case("extremes", Tanh(), extremes()),
    case("float16", Tanh(), fed(67, dtype=float16), delegated=False),
    case("int8", Tanh(), every(int8, 0.027, -6), out=result(int8, 2**-7)),
    case("int16", Tanh(), every(int16, 2.1e-4), out=FRACTION),
    case("int16-power-of-two", Tanh(), every(int16, 2**-11), out=FRACTION),
    case("float", Elu(), fed(5, 13), resolver=DEFAULT_KERNELS),
    case("int8", Elu(), every(int8, 0.03, 5), out=result(int8, 0.018, -72), resolver=DEFAULT_KERNELS),
    case("float", Gelu(), fed(7, 131, low=-6, high=6)),
    case("negative-tail", Gelu(), fed(131, low=-6, high=-4)),
    case("extremes", Gelu(), extremes()),
    case("approximate", Gelu(approximate=True), fed(7, 131, low=-6, high=6)),
    case("int8", Gelu(), every(int8, 0.033, 2), out=result(int8, 0.017, -118)),
    case("uint8-approximate", Gelu(approximate=True), every(uint8, 0.03, 150), out=result(uint8, 0.013, 14)),
    case("int16", Gelu(), every(int16, 1.3e-4), out=result(int16, 1.2e-4)),
]
