import numpy as np

from delegate.ops.movement.gathering import Gather, GatherND, ReverseSequence
from tests.support.case import case, fed, stored


def below(limit, *shape, dtype=np.int32):
    return fed(*shape, dtype=dtype, low=0, high=limit - 1)


CASES = [
    case("table", Gather(), stored(50, 19), below(50, 2, 7)),
    case("scalar-index", Gather(1), fed(3, 6, 5), below(6, dtype=np.int64)),
    case("constant-indices", Gather(-1), fed(4, 9, dtype=np.int8, scale=0.1), [8, 0, 0, 3]),
    case("batch", Gather(1, 1), fed(3, 6, 5), below(6, 3, 4, dtype=np.int16)),
    case("batch-and-outer-axis", Gather(2, -2), fed(2, 3, 6, 2, dtype=np.int32), below(6, 2, 4, 2)),
    case("bool", Gather(), fed(9, dtype=np.bool_), below(9, 20)),
    case("no-indices", Gather(), fed(3, 2), below(3, 0)),
    case("float16", Gather(), stored(9, 3, dtype=np.float16), below(9, 4), delegated=False),
    case("elements-int8", GatherND(), fed(5, 6, 7, dtype=np.int8, scale=0.1), below(5, 17, 3)),
    case("rows", GatherND(), stored(11, 2, 9), below(11, 2, 3, 1, dtype=np.int64)),
    case("one-index", GatherND(), fed(4, 5, 3), below(4, 2, dtype=np.int16)),
    case("constant-indices", GatherND(), fed(4, 5, 3), [[3, 4], [0, 1]]),
    case("batch-first", ReverseSequence(1, 0), fed(4, 6, 3), below(7, 4)),
    case("batch-last", ReverseSequence(0, 2), fed(5, 2, 4, dtype=np.int16), below(6, 4, dtype=np.int64)),
]
