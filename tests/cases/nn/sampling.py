import numpy as np

from delegate.ops.nn.sampling import Multinomial, RandomStandardNormal, RandomUniform
from tests.support.case import case, fed, result

MASKED = fed(1, 5, values=[1, -np.inf, 0, np.nan, 2])

CASES = [
    case("seeded", RandomUniform(7, -9), [3, 5], delegated=False),
    case("wide-seed", RandomUniform(2**40 + 1, 0), fed(2, dtype=np.int32, low=1, high=6), delegated=False),
    case("seeded", RandomStandardNormal(0, 3), [5, 10], delegated=False),
    case("rows", Multinomial(1, 2), fed(3, 9), 11, out=result(np.int64), delegated=False),
    case("masked", Multinomial(5, 0), MASKED, 40, out=result(np.int32), delegated=False),
]
