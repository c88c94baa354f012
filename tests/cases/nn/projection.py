import numpy as np

from delegate.ops.nn.projection import HadamardRotation, LshProjection, ProjectionType
from tests.support.case import case, fed, result, stored

DENSE, SPARSE = LshProjection(ProjectionType.DENSE), LshProjection(ProjectionType.SPARSE)
BITS = {"out": result(np.int32), "delegated": False}

CASES = [
    # The hash takes another path for each of these lengths.
    *(
        case(f"rows-of-{length}-bytes", DENSE, stored(3, 20), fed(3, length, dtype=np.uint8), **BITS)
        for length in (1, 4, 12, 13, 28, 29, 60, 61, 124, 200)
    ),
    case("sparse-weighted", SPARSE, stored(4, 9), fed(5, 2, dtype=np.int32), fed(5), **BITS),
    case("runs", HadamardRotation(8), fed(2, 3, 24), resolver="BUILTIN"),
    case("two-factors", HadamardRotation(256), fed(3, 512), resolver="BUILTIN"),
]
