from numpy import int8, uint8

from delegate.ops.nn.normalization import L2Normalization, LocalResponseNormalization
from tests.support.case import case, fed, result
from tests.support.operands import DEFAULT_KERNELS, quantized

CASES = [
    case("embedding", L2Normalization(), fed(2, 3, 131)),
    case("near-zero", L2Normalization(), fed(2, 2, values=[0, 0, 3e-8, 4e-8])),
    case("int8", L2Normalization(), quantized(int8, 0.1, 7, 67, 19), out=result(int8, 2**-7)),
    case("int8-small", L2Normalization(), quantized(int8, 0.1, 0, 67, 2, low=-3, high=3), out=result(int8, 2**-7)),
    case("uint8", L2Normalization(), quantized(uint8, 0.1, 120, 67, 19), out=result(uint8, 2**-7, 128)),
    # The reference kernel's window is one channel short.
    case("alexnet", LocalResponseNormalization(2, 1, 0.1, 0.75), fed(2, 3, 5, 19), resolver=DEFAULT_KERNELS),
    case("wider-than-channels", LocalResponseNormalization(20, 2, 1, 0.5), fed(1, 2, 3, 5)),
]
