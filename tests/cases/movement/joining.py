import numpy as np

from delegate.ops.movement.joining import Concatenation, Pack
from tests.support.case import case, fed, result, stored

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
    case("int8", Concatenation(1), *[fed(2, n, 3, dtype=np.int8, scale=0.1, zero_point=-5) for n in (4, 1)]),
    case(
        "uint8-rescaled",
        Concatenation(1),
        *[fed(2, 700, dtype=np.uint8, scale=s, zero_point=z) for s, z in [(0.1, 128), (0.05, 7), (0.237, 201)]],
        out=result(np.uint8, 0.1, 128),
    ),
    case("int16-keeps-values", Concatenation(0), *[fed(9, dtype=np.int16, scale=scale) for scale in (0.1, 0.3)]),
    case("bool", Concatenation(-1), fed(3, 2, dtype=np.bool_), fed(3, 5, dtype=np.bool_)),
    case("int8", Pack(2, 1), *[fed(17, dtype=np.int8, scale=0.5, zero_point=9)] * 2),
]
