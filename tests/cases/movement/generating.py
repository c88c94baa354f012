import numpy as np

from delegate.ops.movement.generating import BroadcastTo, Fill, OneHot, Range, Tile, ZerosLike
from tests.support.case import case, fed, result


def integer(*shape, low, high, dtype=np.int32):
    return fed(*shape, dtype=dtype, low=low, high=high)


CASES = [
    case("fed-value", Fill(), [2, 3, 5], fed()),
    case("int8", Fill(), np.int64([3, 7]), fed(dtype=np.int8, scale=0.1, zero_point=4)),
    case("fed-shape", Fill(), integer(3, low=1, high=4), True, delegated=False),
    case("floats", ZerosLike(), fed(2, 5)),
    case("int64", ZerosLike(), fed(3, dtype=np.int64)),
    case("new-and-stretched-axes", BroadcastTo(), fed(3, 1, 5), [2, 3, 4, 5]),
    case("scalar-int64", BroadcastTo(), fed(dtype=np.int64), np.int64([3, 2])),
    case("every-axis", Tile(), fed(2, 3, 5), [2, 1, 3]),
    case("uint8", Tile(), fed(3, 1, dtype=np.uint8), np.int64([2, 19])),
    case("no-times", Tile(), fed(3, 2), [0, 2]),
    case("down", Range(), integer(low=5, high=30), -4, -3, out=result(np.int32), delegated=False),
    case(
        "up",
        Range(),
        np.int64(3),
        integer(low=4, high=9, dtype=np.int64),
        np.int64(2),
        out=result(np.int64),
        delegated=False,
    ),
    case("floats", Range(), fed(), 900.0, 0.1, delegated=False),
    case("last-axis", OneHot(), integer(2, 5, low=-2, high=8), 7, 1.0, 0.0, out=result(np.float32)),
    case(
        "first-axis",
        OneHot(0),
        integer(6, low=0, high=3, dtype=np.int64),
        3,
        fed(dtype=np.int8),
        np.int8(-1),
        out=result(np.int8),
    ),
    case("scalar-bool", OneHot(), integer(low=0, high=3), 4, True, False, out=result(np.bool_)),
]
