"""Float inputs against dynamic-range, blockwise, float16 and sparse weights."""

import numpy as np

from delegate.graph import TensorType
from delegate.ops import Activation
from delegate.ops.elementwise.encoding import Densify, Dequantize
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.convolution import Conv2D, DepthwiseConv2D, FullyConnected
from delegate.ops.nn.transposed_convolution import TransposeConv
from tests.support.case import Case, case, fed, stored
from tests.support.weights import hybrid_case, int8, packed, sparse

ASYMMETRIC = {"asymmetric_quantize_inputs": True}
HALVING = {"stride_h": 2, "stride_w": 2}
RELU6 = {"fused_activation_function": Activation.RELU6}
ONE_SCALE = {"per_channel": False}
WITHOUT_XNNPACK = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


def _behind_decoding(builder, random, x, weights, bias):
    if weights.sparsity:
        quantization, weights = weights.quantization, builder.add(Densify(), weights)
        weights.quantization = quantization
    return builder.add(Conv2D(), x, builder.add(Dequantize(), weights, type=TensorType.FLOAT32), bias)


CASES = [
    hybrid_case("dynamic-range", Conv2D(**HALVING, **RELU6), (2, 9, 8, 5), int8(19, 3, 3, 5)),
    hybrid_case("dynamic-range-one-scale", Conv2D(), (2, 5, 6, 8), int8(8, 3, 3, 8), **ONE_SCALE),
    hybrid_case("dynamic-range-grouped", Conv2D(), (1, 5, 6, 8), int8(6, 2, 2, 4)),
    hybrid_case("dynamic-range-int4", Conv2D(), (1, 5, 6, 3), packed(5, 3, 3, 3)),
    hybrid_case("dynamic-range", DepthwiseConv2D(**HALVING), (2, 9, 8, 19), int8(1, 3, 3, 19)),
    hybrid_case("dynamic-range", FullyConnected(**ASYMMETRIC), (5, 70), int8(21, 70)),
    hybrid_case("dynamic-range-symmetric", FullyConnected(**RELU6), (1, 600), int8(40, 600), **ONE_SCALE),
    # With asymmetric inputs, LiteRT would keep the row sums of the first weights that it was fed.
    hybrid_case("dynamic-range-fed-weights", FullyConnected(), (2, 9), fed(5, 9, dtype=np.int8)),
    hybrid_case("dynamic-range-int4", FullyConnected(**ASYMMETRIC), (3, 15), packed(9, 15)),
    hybrid_case("dynamic-range-sparse", FullyConnected(), (3, 64), sparse(8, 64, dtype=np.int8, low=-127, block=16)),
    case(
        "dynamic-range-of-zeros", FullyConnected(**ASYMMETRIC), fed(2, 8, low=0, high=0), int8(3, 8, scale=1), stored(3)
    ),
    *(
        case(
            label, FullyConnected(), fed(rows, 96), packed(12, 96, block_size=32), stored(12), resolver=WITHOUT_XNNPACK
        )
        for label, rows in [("blockwise", 2), ("blockwise-many-rows", 33)]
    ),
    case("sparse", FullyConnected(), fed(3, 20), sparse(7, 20), stored(7)),
    case("sparse-blocks", FullyConnected(), fed(3, 20), sparse(7, 20, block=4), stored(7)),
    hybrid_case("dynamic-range", BatchMatMul(**ASYMMETRIC), (2, 5, 24), int8(24, 9)),
    hybrid_case("dynamic-range-transposed", BatchMatMul(True, True), (2, 24, 5), int8(2, 9, 24), **ONE_SCALE),
    hybrid_case("dynamic-range", TransposeConv(**HALVING), (2, 3, 4, 5), int8(6, 3, 3, 5), wanted=[2, 6, 8, 6]),
    *(
        Case(f"CONV_2D-{label}", _behind_decoding, (fed(1, 5, 4, 8), weights, stored(6)))
        for label, weights in [
            ("float16", stored(6, 3, 3, 8, dtype=np.float16)),
            ("sparse-float16", sparse(6, 1, 1, 8, dtype=np.float16, block=2)),
            ("sparse-int8", sparse(6, 1, 1, 8, dtype=np.int8, scale=0.01)),
        ]
    ),
]
