"""Constants that are quantized in blocks of any shape."""

import numpy as np

from delegate.ops.elementwise.encoding import Dequantize
from delegate.ops.nn.convolution import FullyConnected
from delegate.ops.nn.embedding import EmbeddingLookup
from tests.support.case import case, fed, result, stored
from tests.support.weights import tiled

FLOATS = result(np.float32)
IDS = fed(7, dtype=np.int32, low=0, high=11)
MATRICES = {
    "rows": tiled((12, 96), (1, 32)),
    "tiles": tiled((12, 96), (2, 16)),
    "columns": tiled((12, 96), (4, 1)),
    "cut-short": tiled((12, 96), (5, 36), has_zero_points=True),
    "oversized": tiled((12, 96), (16, 128)),
    "int2": tiled((12, 96), (3, 32), "INT2"),
    **{type: tiled((12, 96), (2, 16), type, has_zero_points=True) for type in ("UINT4", "INT8", "UINT8", "INT16")},
}

CASES = [
    *(
        case(f"block-shape-{label}", FullyConnected(), fed(3, 96, low=-1, high=5), weights, stored(12))
        for label, weights in MATRICES.items()
    ),
    *(
        case(
            f"block-shape-asymmetric-{rows}",
            FullyConnected(asymmetric_quantize_inputs=True),
            fed(rows, 96, low=-1, high=5),
            MATRICES["tiles"],
            stored(12),
        )
        for rows in (2, 33)
    ),
    *(case(f"block-shape-{label}", EmbeddingLookup(), IDS, table, out=FLOATS) for label, table in MATRICES.items()),
    *(case(f"block-shape-{label}", Dequantize(), x, out=FLOATS, delegated=False) for label, x in MATRICES.items()),
    case("block-shape-rank-3", Dequantize(), tiled((3, 5, 6), (2, 2, 4)), out=FLOATS, delegated=False),
]
