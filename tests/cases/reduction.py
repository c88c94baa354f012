import numpy as np

from delegate.ops.reduction import Mean, ReduceMax, ReduceMin, ReduceProd, Softmax, Sum
from tests.support.case import case, fed

CASES = [
    case("last-axis", Sum(), fed(1, 23, 512), [-1]),
    case("everything", Sum(), fed(3, 5, 67), [0, 1, 2]),
    case("first-axis-kept", Sum(keep_dims=True), fed(37, 19), 0),
    case("rank-6-alternating", Sum(), fed(2, 3, 2, 3, 2, 5), [0, 2, 4, -2]),
    case("no-axes", Sum(), fed(3, 5), np.zeros(0, np.int32)),
    case("of-nothing", Sum(), fed(3, 0), [1]),
    case("pixels", Mean(keep_dims=True), fed(2, 7, 7, 35), [1, 2]),
    case("scalar", Mean(), fed(), np.zeros(0, np.int32)),
    case("middle-axis", ReduceProd(), fed(3, 6, 5), [1]),
    case("negative", ReduceMax(), fed(3, 5, 21, high=-1), [0, 2]),
    case("positive", ReduceMin(keep_dims=True), fed(4, 131, low=1), [1]),
    case("classes", Softmax(), fed(1, 1001)),
    case("beta", Softmax(0.3), fed(2, 3, 5, 7)),
    case("large", Softmax(), fed(9, 2, low=500, high=510)),
    case("masked", Softmax(), fed(2, 3, values=[0, -np.inf, 1, -1e9, -1e9, 2])),
]
