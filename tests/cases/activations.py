import numpy as np

from delegate.ops import elementwise as ops
from tests.support.case import case, fed, stored

EXTREMES = fed(9, values=[-np.inf, -1e30, -100, -0.0, 0, 1e-30, 100, 1e30, np.inf])

CASES = [
    case("float", ops.Relu(), fed(2, 3, 5, 7)),
    case("float", ops.Relu6(), fed(67, low=-8, high=8)),
    case("float", ops.ReluN1To1(), fed(3, 11)),
    case("float", ops.Relu0To1(), fed(3, 11), resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES"),
    case("float", ops.LeakyRelu(0.2), fed(1, 5, 5, 9)),
    case("channels", ops.Prelu(), fed(2, 5, 3, 9), stored(1, 1, 9)),
    case("float", ops.HardSwish(), fed(1, 4, 3, 17)),
    case("float", ops.Logistic(), fed(5, 13, low=-12, high=12)),
    case("extremes", ops.Logistic(), EXTREMES),
    case("float", ops.Tanh(), fed(5, 13)),
    case("extremes", ops.Tanh(), EXTREMES),
    case("rank-6", ops.Abs(), fed(2, 1, 3, 2, 1, 5)),
    case("scalar", ops.Neg(), fed()),
    case("float", ops.Exp(), fed(3, 23)),
    case("float", ops.Log(), fed(3, 23, low=0.01)),
    case("extremes", ops.Log(), EXTREMES),
    case("negative-too", ops.Sqrt(), fed(3, 23)),
    case("float", ops.Rsqrt(), fed(3, 23, low=0.01)),
    case("float", ops.Square(), fed(2, 3, 1, 2, 5)),
]
