import numpy as np

from delegate.ops.movement.updating import DynamicUpdateSlice, MatrixDiag, MatrixSetDiag
from tests.support.case import case, fed


def starts(count, low, high, dtype=np.int32):
    return fed(count, dtype=dtype, low=low, high=high)


CASES = [
    case("one-token", DynamicUpdateSlice(), fed(1, 9, 2, 19), fed(1, 1, 2, 19), starts(4, 0, 8)),
    case("every-axis", DynamicUpdateSlice(), fed(6, 7, 8), fed(2, 3, 4), starts(3, 0, 4, np.int64)),
    case("clamped", DynamicUpdateSlice(), fed(6, 7), fed(2, 3), fed(2, dtype=np.int64, values=[-(2**40), 2**32])),
    case("constant-start-int8", DynamicUpdateSlice(), fed(5, 9, dtype=np.int8), fed(2, 4, dtype=np.int8), [1, 3]),
    case("whole", DynamicUpdateSlice(), fed(3, 2), fed(3, 2), starts(2, 0, 5)),
    case("batch", MatrixDiag(), fed(2, 5)),
    case("int8", MatrixDiag(), fed(3, dtype=np.int8, scale=0.1, zero_point=5)),
    case("wide", MatrixSetDiag(), fed(2, 3, 5), fed(2, 3)),
    case("tall", MatrixSetDiag(), fed(5, 2, dtype=np.int32), fed(2, dtype=np.int32)),
]
