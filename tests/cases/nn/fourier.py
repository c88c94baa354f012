import numpy as np

from delegate.ops.nn.fourier import Rfft2D
from tests.support.case import case, fed, result

CASES = [
    case(label, Rfft2D(), fed(*shape), lengths, out=result(np.complex64), delegated=False)
    for label, shape, lengths in [
        ("frames", (5, 1, 50), [1, 64]),
        ("padded-and-cut", (2, 3, 20), [4, 16]),
        ("cut-and-padded", (11, 3), [8, 4]),
    ]
]
CASES.append(
    case(
        "width-1",
        Rfft2D(),
        fed(4, 1),
        [4, 1],
        out=result(np.complex64),
        delegated=False,
        expected=lambda x: [(np.exp(-0.5j * np.pi * np.outer(range(4), range(4))) @ x).astype(np.complex64)],
    )
)
