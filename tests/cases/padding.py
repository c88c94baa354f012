import numpy as np

from delegate.ops.padding import Pad, PadV2
from tests.support.case import case, fed

CASES = [
    case("image", Pad(), fed(2, 5, 7, 3), [[0, 0], [0, 1], [2, 1], [0, 0]]),
    case("channels", Pad(), fed(1, 4, 3, 13), [[0, 0], [0, 0], [0, 0], [0, 11]]),
    case("rank-5-every-axis", Pad(), fed(2, 1, 3, 2, 5), np.int64([[1, 0], [1, 1], [0, 2], [1, 0], [3, 1]])),
    case("around-nothing", Pad(), fed(2, 0), [[1, 0], [2, 1]]),
    case("constant-value", PadV2(), fed(19), [[3, 4]], -np.inf),
    case("fed-value", PadV2(), fed(3, 5, dtype=np.int32), [[1, 2], [0, 3]], fed(1, dtype=np.int32)),
]
