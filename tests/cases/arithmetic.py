import numpy as np

from delegate.ops import Activation
from delegate.ops.elementwise import Add, Div, Maximum, Minimum, Mul, SquaredDifference, Sub
from tests.support.case import case, fed, stored

CASES = [
    case("same-shape", Add(), fed(2, 5, 7, 3), fed(2, 5, 7, 3)),
    case("scalars", Add(), fed(), fed()),
    case("bias-relu6", Add(Activation.RELU6), fed(1, 6, 5, 19), stored(19)),
    case("rank-6-alternating", Add(), fed(2, 1, 3, 1, 2, 5), fed(1, 3, 1, 2, 2, 1)),
    case("empty", Add(), fed(0, 3), fed(1, 3)),
    case("constant-first", Sub(Activation.RELU_N1_TO_1), np.float32(0.5), fed(67)),
    case("outer", Sub(), fed(9, 1), fed(1, 17)),
    case("column", Mul(), fed(170, 1), fed(170, 8)),
    case("constant-per-pixel", Mul(), fed(1, 8, 8, 4), stored(8, 8, 1)),
    case("channel-gate-relu", Mul(Activation.RELU), fed(2, 5, 5, 24), fed(2, 1, 1, 24)),
    case("fed-scalar", Div(), fed(3, 11, 5), fed(low=0.5)),
    case("rank-5", Div(Activation.RELU6), fed(2, 3, 1, 4, 5), fed(3, 2, 1, 5, low=0.5)),
    case("infinite", Maximum(), fed(4, values=[np.inf, -np.inf, 1, -np.inf]), fed(4, values=[1, 2, np.inf, -np.inf])),
    case("middle-axis", Minimum(), fed(3, 1, 7), fed(3, 5, 7)),
    case("row-means", SquaredDifference(), fed(1, 9, 33), fed(1, 9, 1)),
]
