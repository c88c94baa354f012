import numpy as np
from numpy import complex64, complex128, float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32

from delegate.ops.elementwise.casting import Bitcast, Cast, ComplexAbs, Imag, Real
from tests.support.case import case, fed, result
from tests.support.operands import SPECIAL

EDGES = [*SPECIAL, -128.9, 255.9, 256, -(2.0**31), 2.0**31 - 128, 2.0**31, 2.0**32, 2.0**63]
ON_DEVICE = [(uint8, float32), (bool, float32), (int32, float32), (float32, float32), (int32, bool), (int32, int8)]
ON_DEVICE += [(int8, uint16), (int64, int32), (int16, int64), (bool, int32), (float32, complex64), (complex64, int32)]
ON_NUMPY = [(float32, float16), (float16, int8), (int32, float64)]
POINTS = [1 + 2j, -3j, -0.5, 3e30 - 4e30j]


def cast(source, target, x=None, **fields):
    label = f"{np.dtype(source)}-to-{np.dtype(target)}" + "-edges" * bool(x)
    return case(label, Cast(), x or fed(3, 19, dtype=source), out=result(target), **fields)


CASES = [
    *(cast(*pair) for pair in ON_DEVICE),
    *(cast(*pair, delegated=False) for pair in ON_NUMPY),
    *(cast(float32, target, fed(len(EDGES), values=EDGES)) for target in (bool, int8, uint8, int32, uint32, int64)),
    case("same-width", Bitcast(), fed(3, 5), out=result(int32), delegated=False),
    case("narrower", Bitcast(), fed(3, 5, dtype=uint32), out=result(uint8), delegated=False),
    case("wider", Bitcast(), fed(3, 2, dtype=int16), out=result(uint32), delegated=False),
    case("complex64", Real(), fed(4, dtype=complex64, values=POINTS), out=result(float32)),
    case("complex128", Imag(), fed(4, dtype=complex128, values=POINTS), out=result(float64), delegated=False),
    case("complex64", ComplexAbs(), fed(4, dtype=complex64, values=POINTS), out=result(float32)),
]
