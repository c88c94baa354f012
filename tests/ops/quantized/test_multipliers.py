"""Whether a multiplier is worked out in float32 or in float64 decides about one 8-bit result in 200,000."""

import numpy as np
import pytest

from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.convolution import Conv2D, DepthwiseConv2D, FullyConnected
from delegate.ops.nn.transposed_convolution import TransposeConv
from tests.support.case import stored
from tests.support.comparing import compare
from tests.support.weights import int8, integer_case, sparse

LAYERS = {
    "convolution": (Conv2D(), (1, 100, 100, 4), (64, 1, 1, 4), None),
    "depthwise": (DepthwiseConv2D(), (1, 100, 100, 64), (1, 2, 2, 64), None),
    "transposed": (TransposeConv(), (1, 100, 100, 4), (64, 1, 1, 4), [1, 100, 100, 64]),
    "fully-connected": (FullyConnected(), (10_000, 4), (64, 4), None),
    "matmul": (BatchMatMul(), (1, 10_000, 4), (4, 64), None),
}
DRAWS = 25
DEVICE_DRAWS = 5
"""Each has 640,000 results, and a kernel to build."""
FORMATS = [(np.uint8, False), (np.int8, False), (np.int8, True), (np.int16, False), (np.int16, True)]


pytestmark = pytest.mark.parametrize("path", ["numpy", "cpu-schedules", "gpu-schedules"])


def check(path, op, shape, weights, dtype, **fields):
    zero_points = (0, 0) if dtype is np.int16 else (3, -100)
    for draw in range(DRAWS if path == "numpy" else DEVICE_DRAWS):
        drawn = integer_case(str(draw), op, shape, weights, dtype, gain=1 + draw / 7, zero_points=zero_points, **fields)
        compare(drawn.model(), path, drawn.feeds()[:1])


@pytest.mark.parametrize(
    ("name", "dtype", "per_channel"),
    [(name, *kind) for name in LAYERS for kind in FORMATS if name != "matmul" or kind in FORMATS[1::2]],
)
def test_millions_of_results_have_litert_bits(name, dtype, per_channel, path):
    op, shape, filters, wanted = LAYERS[name]
    weights = stored(*filters, dtype=np.uint8, zero_point=131) if dtype is np.uint8 else int8(*filters)
    check(path, op, shape, weights, dtype, per_channel=per_channel, wanted=wanted)


def test_int16_weights(path):
    check(path, FullyConnected(), (2000, 4), stored(64, 4, dtype=np.int16), np.int16, per_channel=False)


@pytest.mark.parametrize("per_channel", [False, True])
def test_sparse_weights(per_channel, path):
    weights = sparse(64, 32, dtype=np.int8, low=-127, block=16)
    check(path, FullyConnected(), (10_000, 32), weights, np.int8, per_channel=per_channel)
