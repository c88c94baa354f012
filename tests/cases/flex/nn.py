import numpy as np

from delegate.ops import Padding
from tests.support.case import fed, result, stored
from tests.support.flex import each_of, flex, graph_case, op_case

IMAGE, VOLUME = fed(1, 6, 7, 4), fed(1, 4, 5, 4, 2)
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 2, 0, 1, 3, 0, 0), "strides": (1, 1, 2, 1)}
DOUBLE = {"dtype": np.float64}
COMPLEX = fed(2, 2, dtype=np.complex64, values=[1 + 2j, -0.5 - 1j, 3j, 2])


def pools(names, **attributes):
    return lambda builder, random, x: [builder.add(flex(name, **attributes), x) for name in names.split()]


def normalized(**attributes):
    return lambda builder, random, *inputs: builder.add_node(flex("FusedBatchNormV3", **attributes), *inputs).outputs[
        :3
    ]


def einsums(builder, random, x, y, w):
    equations = [
        ("abc,cde->abde", x, w),
        ("abc,adc->dab", x, x),
        ("...bc,...cd->...db", x, y),
        ("abc,cde->e", x, w),
        ("abc,abc->", x, x),
        ("a...c->c...", x),
    ]
    return [builder.add(flex("Einsum", equation=equation), *inputs) for equation, *inputs in equations]


CASES = [
    graph_case("Einsum-products", einsums, fed(2, 3, 4), fed(2, 1, 4, 5), stored(4, 2, 3)),
    op_case("ellipsis", flex("Einsum", equation="...ab,cb->...ca"), fed(2, 3, 4), stored(5, 4)),
    graph_case("-stored-statistics", normalized(is_training=False), IMAGE, *[stored(4)] * 3, stored(4, low=0.1)),
    graph_case("-own-statistics", normalized(data_format="NCHW"), IMAGE, *[stored(6)] * 2, *[stored(0)] * 2),
    op_case("strided", flex("Conv2D", strides=(1, 2, 1, 1)), IMAGE, stored(3, 2, 4, 5)),
    op_case("dilated", flex("Conv2D", padding="VALID", dilations=(1, 2, 1, 1)), IMAGE, fed(2, 3, 4, 3)),
    op_case("explicit", flex("Conv2D", **EXPLICIT), IMAGE, stored(3, 3, 4, 2)),
    op_case("float64", flex("Conv2D"), fed(1, 3, 3, 2, **DOUBLE), stored(2, 2, 2, 3, **DOUBLE), delegated=False),
    op_case("bytes", flex("ResizeBilinear"), fed(1, 3, 4, 2, dtype=np.uint8), [5, 3], out=result(np.float32)),
    op_case("grouped", flex("Conv2D"), IMAGE, stored(3, 3, 2, 4)),
    op_case("strided", flex("Conv3D", strides=(1, 2, 1, 2, 1)), VOLUME, stored(2, 3, 2, 2, 3)),
    op_case("multiplier", flex("DepthwiseConv2dNative", strides=(1, 2, 2, 1)), IMAGE, stored(3, 3, 4, 2)),
    op_case(
        "strided",
        flex("Conv2DBackpropInput", strides=(1, 2, 3, 1)),
        [1, 5, 6, 2],
        stored(3, 4, 2, 3),
        fed(1, 3, 2, 3),
    ),
    graph_case("-pools", pools("MaxPool AvgPool", ksize=(1, 3, 2, 1), strides=(1, 2, 2, 1)), IMAGE),
    graph_case("-pools-3d", pools("MaxPool3D AvgPool3D", ksize=(1, 2, 3, 2, 1), strides=(1, 1, 2, 2, 1)), VOLUME),
    op_case("valid", flex("MaxPool3D", ksize=(1, 2, 2, 2, 1), strides=(1, 2, 2, 2, 1), padding=Padding.VALID), VOLUME),
    op_case("transposed", flex("MatMul", adj_x=True, adj_y=True), fed(5, 3), stored(4, 5)),
    op_case("complex", flex("MatMul", adj_y=True), COMPLEX, COMPLEX, delegated=False),
    op_case("int32", flex("MatMul"), fed(2, 3, dtype=np.int32), fed(3, 2, dtype=np.int32), delegated=False),
    op_case("broadcast", flex("BatchMatMulV2", adj_y=True), fed(2, 1, 3, 5), fed(3, 4, 5)),
    op_case("adjoint", flex("BatchMatMul", adj_x=True), COMPLEX, COMPLEX, delegated=False),
    each_of("resize", "ResizeBilinear ResizeNearestNeighbor", fed(1, 3, 4, 2), [5, 7]),
    op_case("centres", flex("ResizeBilinear", half_pixel_centers=True), fed(1, 3, 4, 2), [5, 3]),
    op_case("centres", flex("ResizeNearestNeighbor", half_pixel_centers=True), fed(1, 3, 4, 2), [5, 3]),
]
