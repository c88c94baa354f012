import numpy as np

from delegate.graph import TensorType
from tests.support.case import fed
from tests.support.flex import each_of, flex, op_case

X = fed(2, 3, 5)

CASES = [
    each_of("reducers", "Sum Prod Mean Max Min", X, [0, -1]),
    each_of("reducers-int32", "Sum Mean Max Min", fed(3, 5, dtype=np.int32), [1]),
    each_of("reducers-float64", "Sum Mean Max", fed(3, 5, dtype=np.float64), [1], delegated=False),
    each_of("reducers-nan", "Max Min", fed(2, 3, values=[1, np.nan, 2, 3, -np.inf, 4]), [1]),
    each_of("reducers-empty", "Sum Prod Mean Max Min", fed(2, 0, dtype=np.float64), [1], delegated=False),
    each_of("flags", "All Any", fed(9, 2, dtype=bool), [1]),
    each_of("positions", "ArgMax ArgMin", X, 1, type=TensorType.INT64),
    each_of("softmax", "Softmax LogSoftmax", X),
    op_case("kept", flex("Mean", keep_dims=True), X, [1]),
    op_case("backward", flex("Cumsum", exclusive=True, reverse=True), X, 2),
]
