"""Float convolutions and products. Their other number formats are in quantized_products.py and hybrid_products.py."""

from delegate.ops import Activation, Padding
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.convolution import Conv2D, Conv3D, DepthwiseConv2D, FullyConnected
from delegate.ops.nn.transposed_convolution import Conv3DTranspose, Convolution2DTransposeBias, TransposeConv
from tests.support.case import case, fed, stored
from tests.support.operands import extremes

VALID = {"padding": Padding.VALID}
HALVING = {"stride_h": 2, "stride_w": 2}
RELU = {"fused_activation_function": Activation.RELU}
RELU6 = {"fused_activation_function": Activation.RELU6}
UNEVEN = {"stride_h": 3, "stride_w": 2, "dilation_h_factor": 2, "dilation_w_factor": 3}


def weights(*shape):
    """Small enough that RELU6 lets a fair share of the sums through."""
    return stored(*shape, low=-0.5, high=0.5)


CASES = [
    case("first-layer", Conv2D(**HALVING, **RELU6), fed(1, 16, 15, 3), weights(8, 3, 3, 3), stored(8)),
    case("pointwise-odd-sizes", Conv2D(), fed(2, 5, 7, 13), weights(37, 1, 1, 13), stored(37)),
    case("wide", Conv2D(**RELU), fed(1, 9, 9, 64), weights(80, 3, 3, 64), stored(80)),
    case("strides-and-dilations", Conv2D(**UNEVEN), fed(2, 11, 12, 5), weights(7, 3, 2, 5), stored(7)),
    case("valid-one-channel", Conv2D(**VALID), fed(1, 7, 20, 16), weights(1, 2, 5, 16), stored(1)),
    case("filter-beyond-image", Conv2D(), fed(1, 2, 1, 1), weights(5, 5, 4, 1), stored(5)),
    case("grouped", Conv2D(**HALVING), fed(2, 6, 7, 12), weights(15, 3, 3, 4), stored(15)),
    case("fed-weights", Conv2D(), fed(1, 5, 4, 3), fed(6, 2, 3, 3), fed(6)),
    case("plain", DepthwiseConv2D(**RELU6), fed(1, 9, 15, 32), weights(1, 3, 3, 32), stored(32)),
    case("halving-odd-channels", DepthwiseConv2D(**HALVING), fed(2, 10, 9, 19), weights(1, 5, 5, 19), stored(19)),
    case("multiplier", DepthwiseConv2D(**VALID, depth_multiplier=3), fed(1, 6, 7, 2), weights(1, 2, 3, 6), stored(6)),
    case("strides-and-dilations", DepthwiseConv2D(**UNEVEN), fed(1, 11, 12, 8), weights(1, 3, 2, 8)),
    case("fed-weights", DepthwiseConv2D(), fed(1, 5, 4, 3), fed(1, 2, 3, 3), fed(3)),
    case("one-row", FullyConnected(), fed(1, 130), weights(101, 130), stored(101)),
    case("flattening", FullyConnected(**RELU), fed(7, 2, 3, 5), weights(3, 15), stored(3)),
    case("keeping-axes", FullyConnected(keep_num_dims=True), fed(2, 9, 33), weights(20, 33), None),
    case("fed-weights", FullyConnected(), fed(5, 7), fed(9, 7), fed(9)),
    case("stacks", BatchMatMul(), fed(2, 3, 7, 5), fed(2, 3, 5, 19)),
    case("broadcast", BatchMatMul(adj_x=True), fed(2, 1, 1, 5, 4), fed(3, 2, 5, 6)),
    case("attention-scores", BatchMatMul(adj_y=True), fed(3, 17, 16), fed(3, 17, 16)),
    case("stored-right", BatchMatMul(adj_x=True, adj_y=True), fed(2, 6, 9), stored(11, 6)),
    case("stored-left", BatchMatMul(), stored(4, 6), fed(3, 6, 1)),
    case("extremes", Conv2D(), extremes(1, 1, 1), weights(3, 1, 1, 1), stored(3)),
    case("extremes-relu", FullyConnected(**RELU), extremes(1), weights(5, 1), stored(5)),
    case("extremes", BatchMatMul(), extremes(1), weights(1, 5)),
    case("doubling", TransposeConv(**HALVING), [1, 8, 10, 9], weights(9, 4, 4, 6), fed(1, 4, 5, 6), stored(9)),
    case("odd-output", TransposeConv(**HALVING, **RELU), [2, 7, 10, 3], weights(3, 3, 3, 5), fed(2, 4, 5, 5)),
    case("gaps", TransposeConv(**VALID, stride_h=3), [1, 9, 6, 2], weights(2, 2, 3, 3), fed(1, 3, 4, 3), stored(2)),
    case("fed-weights", TransposeConv(**VALID, **HALVING), [1, 7, 6, 2], fed(2, 3, 2, 3), fed(1, 3, 3, 3)),
    case(
        "fed-shape",
        TransposeConv(**HALVING),
        fed(4, dtype="int32", values=[1, 5, 6, 2]),
        weights(2, 3, 3, 3),
        fed(1, 3, 3, 3),
        delegated=False,
    ),
    case("plain", Conv3D(**RELU), fed(2, 3, 4, 5, 3), weights(2, 3, 3, 3, 7), stored(7)),
    case("uneven", Conv3D(**VALID, **UNEVEN, stride_d=2), fed(1, 5, 8, 9, 2), weights(2, 2, 3, 2, 3)),
    case("same", Conv3DTranspose(stride_d=2), [1, 4, 3, 4, 5], weights(3, 2, 1, 5, 2), fed(1, 2, 3, 4, 2), stored(5)),
    case("dilated", Conv3DTranspose(**VALID, **UNEVEN), [1, 3, 6, 8, 2], weights(2, 2, 2, 2, 3), fed(1, 2, 2, 3, 3)),
    *(
        case(label, op, fed(1, 4, 5, 6), weights(2, taps, taps, 6), stored(2), resolver="AUTO")
        for label, op, taps in [
            ("same", Convolution2DTransposeBias(**HALVING), 2),
            ("valid", Convolution2DTransposeBias(**VALID, stride_h=2), 3),
        ]
    ),
]
