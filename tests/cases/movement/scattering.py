import numpy as np

from delegate.ops.movement import scattering as ops
from tests.support.case import case, fed, result


def indices(*shape, low=0, high, dtype=np.int32):
    return fed(*shape, dtype=dtype, low=low, high=high)


def on_numpy(label, op, *operands, dtype=np.float32, **fields):
    return case(label, op, *operands, out=result(dtype), delegated=False, **fields)


SORTED = fed(6, dtype=np.int32, values=[0, 0, 1, 2, 2, 2])
UNSORTED = [ops.UnsortedSegmentSum(), ops.UnsortedSegmentProd(), ops.UnsortedSegmentMax(), ops.UnsortedSegmentMin()]

CASES = [
    on_numpy("rows", ops.ScatterND(), indices(2, 5, 1, high=3), fed(2, 5, 3, 2), [5, 3, 2]),
    on_numpy("wrapping", ops.ScatterND(), indices(30, 2, high=2), fed(30, dtype=np.int8), [3, 4], dtype=np.int8),
    on_numpy("bool", ops.ScatterND(), indices(9, 1, high=5), fed(9, dtype=np.bool_), [6], dtype=np.bool_),
    on_numpy("repeats", ops.SparseToDense(), indices(20, 3, high=2), [3, 4, 3], fed(20), -1.0),
    on_numpy("one-value", ops.SparseToDense(), indices(3, high=8, dtype=np.int64), np.int64([9]), 5, 2, dtype=np.int32),
    on_numpy("rows", ops.SegmentSum(), fed(6, 2, 3), SORTED, resolver="BUILTIN"),
    on_numpy("int32", ops.SegmentSum(), fed(6, dtype=np.int32), SORTED, dtype=np.int32, resolver="BUILTIN"),
    *(on_numpy("rows", op, fed(3, 4, 5), indices(3, 4, low=-1, high=3), 5) for op in UNSORTED),
    *(on_numpy("int32", op, fed(20, dtype=np.int32), indices(20, high=2), [4], dtype=np.int32) for op in UNSORTED),
]
