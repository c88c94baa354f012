import numpy as np

from delegate.ops.nn.suppression import NonMaxSuppressionV4, NonMaxSuppressionV5
from tests.support.case import case, fed, result

BOXES, SCORES = fed(80, 4, low=0, high=1), fed(80, low=0, high=1)
HARD = {"out": result(np.int32), "delegated": False}
SOFT = {"out": [result(np.int32), result(np.float32), result(np.int32)], "delegated": False}


def nothing(boxes, scores):
    return [np.zeros(0, np.int32), np.zeros((), np.int32)]


CASES = [
    case("full", NonMaxSuppressionV4(), BOXES, SCORES, 10, 0.3, 0.1, **HARD),
    case("padded", NonMaxSuppressionV4(), BOXES, SCORES, 100, 0.1, 0.5, **HARD),
    case("nothing-found", NonMaxSuppressionV4(), BOXES, SCORES, 3, 0.5, 2.0, **HARD),
    case("crowd", NonMaxSuppressionV4(), fed(2000, 4, low=0, high=1), fed(2000, low=0, high=1), 300, 0.2, 0.0, **HARD),
    case("any-overlap", NonMaxSuppressionV4(), BOXES, SCORES, 10, 0.0, 0.0, **HARD),
    case("none-wanted", NonMaxSuppressionV4(), BOXES, SCORES, 0, 0.3, 0.1, expected=nothing, **HARD),
    case("hard", NonMaxSuppressionV5(), BOXES, SCORES, 60, 0.3, 0.2, 0.0, **SOFT),
    case("soft", NonMaxSuppressionV5(), BOXES, SCORES, 60, 0.7, 0.2, 0.25, **SOFT),
]
