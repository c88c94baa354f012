import numpy as np

from delegate.ops.joining import Concatenation, Pack
from tests.support.case import case, fed, stored

CASES = [
    case("odd-channels", Concatenation(-1), fed(2, 3, 5, 7), fed(2, 3, 5, 1), fed(2, 3, 5, 18)),
    case("batch", Concatenation(0), fed(1, 4, 16), fed(3, 4, 16)),
    case("constant-part", Concatenation(1), stored(2, 1, 9), fed(2, 6, 9)),
    case("empty-part", Concatenation(1), fed(3, 2), fed(3, 0), fed(3, 5)),
    case("rank-6", Concatenation(3), fed(2, 1, 3, 2, 2, 3), fed(2, 1, 3, 1, 2, 3)),
    case("one-part", Concatenation(0), fed(5, dtype=np.int32)),
    case("scalars", Pack(3, 0), fed(dtype=np.int32), 7, fed(dtype=np.int32)),
    case("last-axis", Pack(2, -1), fed(3, 11), fed(3, 11)),
    case("middle-axis", Pack(3, 1), fed(2, 3, 17), stored(2, 3, 17), fed(2, 3, 17)),
]
