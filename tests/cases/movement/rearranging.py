import numpy as np

from delegate.ops.movement import rearranging as ops
from delegate.ops.movement.rearranging import StridedSlice
from tests.support.case import case, fed, result

NO_AXES = np.zeros(0, np.int32)


def quantized(*shape):
    return fed(*shape, dtype=np.int8, scale=0.1, zero_point=3)


CASES = [
    case("batch-changes", ops.Reshape(), fed(1, 16, 20), [8, -1, 5]),
    case("shape-in-options", ops.Reshape((3, 10)), fed(2, 3, 5)),
    case("to-scalar", ops.Reshape(), fed(1, 1), NO_AXES),
    case("empty", ops.Reshape(), fed(2, 0, 3), [0, 6]),
    case("every-axis", ops.Squeeze(), fed(1, 3, 1, 5, 1)),
    case("negative-axis", ops.Squeeze((-1, 0)), fed(1, 3, 1, 5, 1)),
    case("scalar", ops.ExpandDims(), fed(), 0),
    case("negative-axis", ops.ExpandDims(), fed(2, 3, 5), [-2]),
    case("matrix", ops.Transpose(), fed(37, 19), [1, 0]),
    case("channels-first", ops.Transpose(), fed(2, 5, 7, 19), [0, 3, 1, 2]),
    case("rank-6-negative-axes", ops.Transpose(), fed(2, 3, 1, 4, 2, 5), [4, -1, 0, 2, -3, 1]),
    case("bool", ops.Transpose(), fed(3, 5, 7, dtype=np.bool_), [1, 0, 2]),
    case("to-the-end", ops.Slice(), fed(2, 6, 7, 19), [1, 2, 0, 3], [1, -1, 5, -1]),
    case("rank-5-int64", ops.Slice(), fed(2, 3, 4, 3, 5, dtype=np.int64), np.int64([0, 1, 1, 0, 2]), np.int64([2] * 5)),
    case("empty", ops.Slice(), fed(3, 5), [1, 5], [2, 0]),
    case("steps", StridedSlice(), fed(2, 9, 8, 3), [0, 1, 0, 0], [2, 9, 8, 3], [1, 2, 3, 1]),
    case("backwards", StridedSlice(), fed(7, 21), [-2, 100], [0, -100], [-2, -1]),
    case("masks", StridedSlice(begin_mask=5, end_mask=6), fed(4, 5, 9), [2, 3, 1], [3, 1, 2], [1, -1, -4]),
    case("shrink", StridedSlice(shrink_axis_mask=5), fed(3, 5, 7), [-1, 1, 2], [0, 4, 3], [1, 1, 1]),
    case("to-scalar", StridedSlice(shrink_axis_mask=1), fed(4, dtype=np.int32), [2], [3], [1]),
    case("ellipsis", StridedSlice(ellipsis_mask=2, new_axis_mask=4), fed(3, 2, 4, 5), [1, 0, 0, 1], [3] * 4, [1] * 4),
    case("fewer-entries", StridedSlice(), fed(4, 3, 2, 2, 5), [1], [3], [1]),
    case("late-new-axis", StridedSlice(new_axis_mask=2), fed(4, 3, 1), [1], [3], [1]),
    case("late-new-axes-displace", StridedSlice(new_axis_mask=0b10101), fed(4, 3, 2, 5), [0, 1], [1, 4], [1, 2]),
    case("new-axis-past-the-rank", StridedSlice(new_axis_mask=4), fed(4, 3), [1], [3], [1]),
    case("offset", StridedSlice(offset=True), fed(6, 9), [1, -5], [3, 4], [1, 2]),
    case("empty", StridedSlice(), fed(3, 5), [0, 4], [3, 2], [1, 1]),
    case("channels", ops.Split(3), -1, fed(2, 3, 5, 21)),
    case("batch", ops.Split(2), 0, fed(4, 7)),
    case("inferred-size", ops.SplitV(3), fed(2, 11, 5), [3, -1, 1], -2),
    case("empty-part", ops.SplitV(3), fed(3, 9), [4, 0, 5], 1),
    case("last-axis", ops.Unpack(3, -1), fed(2, 7, 3)),
    case("to-scalars", ops.Unpack(2, 0), fed(2)),
    case("output-quantized-differently", ops.Reshape(), quantized(2, 6), [3, 4], out=result(np.int8, 0.3, -7)),
    case("complex", ops.Reshape(), fed(2, 6, dtype=np.complex64), [3, 4]),
    case("fed-shape", ops.Reshape(), fed(2, 6), fed(2, dtype=np.int32, values=[4, -1]), delegated=False),
    case("int8", ops.Transpose(), quantized(3, 5, 18), [1, 0, 2]),
    case("float16", ops.Transpose(), fed(3, 5, dtype=np.float16), [1, 0], delegated=False),
    case("fed-begin", ops.Slice(), fed(4, 6), fed(2, dtype=np.int32, low=0, high=2), [2, 3], left_to_host=True),
    case("int8", StridedSlice(begin_mask=5, end_mask=7), quantized(1, 9, 20), [0, -4, 0], [0, 0, 0], [1, 1, 1]),
    case("offset-to-the-last", StridedSlice(offset=True), fed(9), [-4], [4], [1]),
    case("int16", ops.SplitV(2), fed(3, 7, dtype=np.int16, scale=0.01), [2, 5], 1),
    case("int8", ops.Unpack(2, 1), quantized(3, 2, 5)),
    case("time", ops.ReverseV2(), fed(2, 5, 19), [1]),
    case("last-axes-int8", ops.ReverseV2(), quantized(2, 5, 19), [-1, 1]),
]
