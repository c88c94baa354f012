import numpy as np

from delegate.ops.movement.blocks import BatchToSpaceND, DepthToSpace, SpaceToBatchND, SpaceToDepth
from tests.support.case import case, fed

INT8 = {"dtype": np.int8, "scale": 0.1, "zero_point": -77}

CASES = [
    case("batch", DepthToSpace(2), fed(2, 3, 5, 12)),
    case("int8", DepthToSpace(3), fed(1, 2, 3, 9, **INT8)),
    case("threes", SpaceToDepth(3), fed(2, 6, 9, 5)),
    case("padded", SpaceToBatchND(), fed(2, 5, 7, 3), [2, 3], [[1, 0], [0, 2]]),
    case("exact", SpaceToBatchND(), fed(1, 4, 4, 17), [2, 2], [[0, 0], [0, 0]]),
    case("rank-3-int8", SpaceToBatchND(), fed(2, 5, 3, **INT8), [4], [[2, 1]]),
    case("cropped", BatchToSpaceND(), fed(12, 3, 2, 5), [2, 3], [[1, 0], [1, 2]]),
    case("rank-3-int8", BatchToSpaceND(), fed(8, 3, 5, **INT8), [4], [[0, 3]]),
]
