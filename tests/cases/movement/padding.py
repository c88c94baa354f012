import numpy as np

from delegate.ops.movement.padding import MirrorMode, MirrorPad, Pad, PadV2
from tests.support.case import case, fed, stored

INT8 = {"dtype": np.int8, "scale": 0.1, "zero_point": -77}

CASES = [
    case("image", Pad(), fed(2, 5, 7, 3), [[0, 0], [0, 1], [2, 1], [0, 0]]),
    case("channels", Pad(), fed(1, 4, 3, 13), [[0, 0], [0, 0], [0, 0], [0, 11]]),
    case("rank-5-every-axis", Pad(), fed(2, 1, 3, 2, 5), np.int64([[1, 0], [1, 1], [0, 2], [1, 0], [3, 1]])),
    case("around-nothing", Pad(), fed(2, 0), [[1, 0], [2, 1]]),
    case("constant-value", PadV2(), fed(19), [[3, 4]], -np.inf),
    case("fed-value", PadV2(), fed(3, 5, dtype=np.int32), [[1, 2], [0, 3]], fed(1, dtype=np.int32)),
    case("int8-zero-point", Pad(), fed(1, 3, 4, 5, **INT8), [[0, 0], [1, 1], [0, 2], [0, 0]]),
    case("uint8-zero-point", Pad(), fed(3, 4, dtype=np.uint8, scale=0.1, zero_point=200), [[1, 0], [2, 2]]),
    case("int16", Pad(), fed(7, dtype=np.int16, scale=0.1), np.int8([[1, 2]])),
    case("int8-value", PadV2(), fed(3, 4, **INT8), [[1, 0], [2, 2]], stored(1, **INT8)),
    case("bool", PadV2(), fed(3, 4, dtype=np.bool_), [[1, 0], [2, 2]], True),
    case("fed-paddings", Pad(), fed(3, 4), fed(2, 2, dtype=np.int32, low=0, high=3), delegated=False),
    case("reflect", MirrorPad(MirrorMode.REFLECT), fed(2, 4, 5, 3), [[0, 0], [3, 1], [2, 4], [0, 0]]),
    case("symmetric", MirrorPad(MirrorMode.SYMMETRIC), fed(3, 7), [[3, 0], [1, 7]]),
    case("int8-one-side", MirrorPad(), fed(1, 30, **INT8), np.int64([[0, 0], [0, 17]])),
]
