import numpy as np

from delegate.ops.elementwise.verifying import NumericVerify
from tests.support.case import case, fed, result

OPERANDS = fed(3, 7, dtype=np.int8, scale=0.05, zero_point=4), fed(3, 7)

CASES = [
    case("errors", NumericVerify(), *OPERANDS, out=result(np.float32)),
    case("within-tolerance", NumericVerify(300.0, True), *OPERANDS, out=result(np.float32), delegated=False),
]
