import numpy as np

from delegate.graph import TensorType
from delegate.ops import Activation, Padding
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.convolution import Conv2D, DepthwiseConv2D, FullyConnected
from delegate.ops.nn.transposed_convolution import TransposeConv
from tests.support.case import case, fed, result, stored
from tests.support.weights import int8, integer_case, packed, sparse

HALVING = {"stride_h": 2, "stride_w": 2}
RELU = {"fused_activation_function": Activation.RELU}
NARROW_SUMS = {"quantized_bias_type": TensorType.INT32}
UINT8 = {"dtype": np.uint8, "per_channel": False}
INT16 = {"dtype": np.int16}
ONE_SCALE = {"per_channel": False}


def uint8(*shape):
    return stored(*shape, dtype=np.uint8, zero_point=141)


def _exact_halves(op, shape):
    """With scales that are powers of two, many sums lie halfway between two outputs."""
    x, bias = fed(*shape, dtype=np.int8, low=-9, high=9, scale=0.5), stored(16, dtype=np.int32, low=-9, high=9, scale=1)
    weights = stored(16, *[1] * (len(shape) - 2), 4, dtype=np.int8, low=-9, high=9, scale=2.0 ** (np.arange(16) % 4))
    return case("halves", op, x, weights, bias, out=result(np.int8, 4, 3))


def _per_channel_int16_product():
    """LiteRT reads no scale from per-channel weights here, and returns zeros."""
    values, scales = np.arange(-12, 12).reshape(6, 4) * 9, 2.0 ** -np.arange(4)
    return case(
        "int16-per-channel",
        BatchMatMul(),
        fed(2, 5, 6, dtype=np.int16, scale=1),
        stored(6, 4, dtype=np.int8, values=values, scale=scales, axis=1),
        out=result(np.int16, 512),
        expected=lambda x: [np.floor(x @ (values * scales) / 512 + 0.5).clip(-(2**15), 2**15 - 1).astype(np.int16)],
    )


CASES = [
    integer_case("int8-first-layer", Conv2D(**HALVING, **RELU), (1, 16, 15, 3), int8(8, 3, 3, 3)),
    integer_case("int8-pointwise", Conv2D(), (2, 5, 7, 13), int8(37, 1, 1, 13), zero_points=(-128, 5)),
    integer_case("int8-deep", Conv2D(), (1, 5, 6, 128), int8(32, 3, 3, 128), zero_points=(127, 0), gain=0.5),
    integer_case("int8-grouped-dilated", Conv2D(dilation_h_factor=2), (1, 6, 7, 8), int8(6, 3, 2, 4), **ONE_SCALE),
    integer_case("int4", Conv2D(), (1, 5, 5, 3), packed(5, 3, 3, 3)),
    integer_case("uint8", Conv2D(**HALVING), (2, 9, 8, 6), uint8(17, 3, 3, 6), **UINT8),
    integer_case("int16", Conv2D(**RELU), (1, 6, 7, 5), int8(9, 3, 3, 5), **INT16),
    integer_case("int16-deep", Conv2D(), (1, 4, 4, 64), int8(8, 3, 3, 64), **INT16),
    integer_case("int16-narrow-sums", Conv2D(**NARROW_SUMS), (1, 6, 7, 5), int8(9, 3, 3, 5), **INT16, bias=np.int32),
    _exact_halves(Conv2D(), (1, 9, 9, 4)),
    integer_case("int8", DepthwiseConv2D(**RELU), (1, 9, 15, 32), int8(1, 3, 3, 32)),
    integer_case("int8-multiplier", DepthwiseConv2D(**HALVING, depth_multiplier=8), (2, 12, 9, 1), int8(1, 10, 8, 8)),
    integer_case("uint8", DepthwiseConv2D(**HALVING), (1, 10, 9, 19), uint8(1, 3, 3, 19), **UINT8),
    integer_case("int4", DepthwiseConv2D(), (1, 5, 5, 3), packed(1, 3, 3, 3)),
    integer_case("int16", DepthwiseConv2D(padding=Padding.VALID), (1, 7, 6, 9), int8(1, 3, 2, 9), **INT16),
    integer_case("int8", FullyConnected(**RELU), (9, 70), int8(33, 70)),
    integer_case("int8-many-rows", FullyConnected(), (35, 24), int8(16, 24)),
    integer_case("int8-one-row", FullyConnected(), (1, 1030), int8(21, 1030), **ONE_SCALE, bias=None),
    integer_case("int8-fed-weights", FullyConnected(), (5, 12), fed(7, 12, dtype=np.int8, zero_point=3), **ONE_SCALE),
    integer_case("int8-sparse", FullyConnected(), (3, 64), sparse(8, 64, dtype=np.int8, low=-127, block=16)),
    integer_case("int4", FullyConnected(), (4, 15), packed(9, 15)),
    integer_case("int2", FullyConnected(), (4, 15), packed(9, 15, type=TensorType.INT2)),
    integer_case("uint8", FullyConnected(), (5, 40), uint8(11, 40), **UINT8),
    integer_case("uint8-to-int16", FullyConnected(), (5, 40), uint8(11, 40), **UINT8, out=np.int16, zero_points=(9, 0)),
    integer_case("int16", FullyConnected(), (6, 600), int8(13, 600), **INT16),
    integer_case("int16-weights", FullyConnected(), (6, 20), stored(13, 20, dtype=np.int16), **INT16, bias=None),
    _exact_halves(FullyConnected(), (81, 4)),
    integer_case("int8", BatchMatMul(adj_y=True), (2, 9, 16), fed(2, 7, 16, dtype=np.int8, zero_point=-5), **ONE_SCALE),
    integer_case("int8-stored", BatchMatMul(adj_x=True), (3, 11, 5), int8(11, 19), **ONE_SCALE),
    integer_case("int16", BatchMatMul(), (2, 4, 9), fed(2, 9, 5, dtype=np.int16), **INT16, **ONE_SCALE),
    integer_case("int16-by-int8", BatchMatMul(), (2, 4, 9), int8(9, 5), **INT16, **ONE_SCALE),
    case("int32", BatchMatMul(), fed(2, 4, 9, dtype=np.int8), fed(9, 5, dtype=np.int8), out=result(np.int32)),
    _per_channel_int16_product(),
    integer_case("int8", TransposeConv(**HALVING, **RELU), (1, 4, 5, 6), int8(9, 3, 3, 6), wanted=[1, 8, 9, 9]),
    integer_case("uint8", TransposeConv(**HALVING), (2, 3, 3, 4), uint8(3, 4, 4, 4), wanted=[2, 6, 6, 3], **UINT8),
    integer_case("int16", TransposeConv(**HALVING), (1, 3, 3, 4), int8(3, 2, 2, 4), wanted=[1, 6, 6, 3], **INT16),
]
