import numpy as np

from delegate.ops.reduction.sorting import Bucketize, TopKV2, Unique, Where
from tests.support.case import case, fed, result

ODD = [1, np.nan, -np.inf, 0.0, np.inf, 1, np.nan, -0.0]


def on_numpy(label, op, *operands, out, **fields):
    return case(label, op, *operands, out=[result(dtype) for dtype in out], delegated=False, **fields)


def top(label, x, k, index_type=np.int32, **fields):
    return case(label, TopKV2(), x, k, out=[result(x.dtype), result(index_type)], **fields)


def nowhere(condition):
    """LiteRT's Python API cannot hand out an empty tensor whose shape was found at run time."""
    return [np.zeros((0, condition.ndim), np.int64)]


CASES = [
    top("rows", fed(2, 3, 50), 7),
    top("ties", fed(3, 40, dtype=np.int8, low=-128, high=-125), 25),
    top("every-value", fed(9, dtype=np.uint8), np.int16(9), np.int16),
    top("nan-and-infinity", fed(8, values=ODD), 7),
    top("rounds", fed(3953), 100),
    top("rounds-with-ties", fed(5, 1001, dtype=np.int32, low=-3, high=3), 9),
    top("rounds-of-the-least", fed(333, dtype=np.int8, low=-128, high=-128), 70),
    top("one", fed(40, 700, dtype=np.int64), 1),
    top("full-sort", fed(600), 600, delegated=False),
    top("none", fed(2, 4), 0),
    on_numpy("integers", Unique(), fed(40, dtype=np.int16, low=-5, high=5), out=[np.int16, np.int32]),
    on_numpy("floats", Unique(), fed(6, values=[2.5, -0.0, 2.5, 1, 0.0, -3]), out=[np.float32, np.int32]),
    on_numpy("bool", Where(), fed(3, 4, 5, dtype=np.bool_), out=[np.int64]),
    on_numpy("floats", Where(), fed(2, 4, values=ODD), out=[np.int64]),
    on_numpy("nothing", Where(), fed(2, 3, dtype=np.int32, low=0, high=0), out=[np.int64], expected=nowhere),
    on_numpy("floats", Bucketize((-1.0, 0.0, 1.0, 1.0)), fed(2, 4, values=ODD), out=[np.int32]),
    on_numpy("integers", Bucketize((-2.0, 0.5, 3.0)), fed(30, dtype=np.int64, low=-4, high=4), out=[np.int32]),
]
