import numpy as np

from delegate.ops.movement.dilation import Dilate
from delegate.ops.reduction.windowed import ReduceWindow, WindowFunction
from tests.support.case import case, fed

WINDOW = np.int64([[2, 1, 3], [1, 2, 3], [2, 1, 2]])


def reduction(function, dtype, initial):
    operands = fed(5, 4, 12, dtype=dtype), dtype(initial), *WINDOW
    return case(function.name, ReduceWindow(function), *operands, delegated=False)


CASES = [
    case("two-axes", Dilate(), fed(3, 2, 5), [2, 1, 3], fed()),
    case("int8", Dilate(), fed(4, 1, dtype=np.int8), [4, 2], np.int8(-3)),
    reduction(WindowFunction.ADD, np.float32, 0.5),
    reduction(WindowFunction.MUL, np.int8, 3),
    reduction(WindowFunction.MINIMUM, np.int32, -500),
    reduction(WindowFunction.MAXIMUM, np.float64, 3),
    reduction(WindowFunction.ALL, np.bool_, True),
    reduction(WindowFunction.ANY, np.bool_, False),
]
