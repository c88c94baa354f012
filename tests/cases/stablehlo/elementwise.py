from numpy import int8, int16, int32, int64

from delegate.ops.stablehlo import elementwise as ops
from tests.support.case import case, fed
from tests.support.operands import DEFAULT_KERNELS, SPECIAL, extremes

REVERSED = fed(len(SPECIAL), values=SPECIAL[::-1])


def pair(dtype):
    return fed(3, 19, dtype=dtype), fed(3, 19, dtype=dtype)


CASES = [
    case("float", ops.StablehloAdd(), *pair("float32")),
    case("int8-wraps", ops.StablehloAdd(), *pair(int8)),
    case("bool", ops.StablehloAdd(), *pair(bool)),
    case("int64", ops.StablehloMultiply(), *pair(int64)),
    case("extremes", ops.StablehloMaximum(), extremes(), REVERSED),
    case("extremes", ops.StablehloMinimum(), extremes(), REVERSED),
    case("int16", ops.StablehloAnd(), *pair(int16), resolver=DEFAULT_KERNELS),
    case(
        "int32",
        ops.StablehloShiftLeft(),
        fed(67, dtype=int32),
        fed(67, dtype=int32, low=0, high=31),
        resolver=DEFAULT_KERNELS,
    ),
]
