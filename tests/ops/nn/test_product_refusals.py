"""Layers whose operands disagree are refused with the cause, before anything is computed."""

from dataclasses import replace

import numpy as np
import pytest

from delegate.graph import Node, SparseDimension, Tensor, TensorType
from delegate.ops import GraphBuilder, Padding
from delegate.ops.core.storage import plain_values
from delegate.ops.elementwise.encoding import Dequantize, FakeQuant, Quantize
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.convolution import Conv2D, Conv3D, DepthwiseConv2D, FullyConnected
from delegate.ops.nn.pooling import L2Pool2D, MaxPool2D
from delegate.ops.nn.transposed_convolution import Conv3DTranspose, Convolution2DTransposeBias, TransposeConv
from tests.support.case import Operand, fed, result, stored
from tests.support.engines import engine, to_bytes
from tests.support.weights import int8, packed, sparse

IMAGE, FILTER, FLOATS = fed(1, 5, 5, 4), stored(6, 3, 3, 4), result(np.float32)
BYTES, BYTE_RESULT = fed(1, 5, 5, 4, dtype=np.int8, scale=0.1), result(np.int8, 0.1)
BYTE_FILTER = int8(6, 3, 3, 4, scale=0.1)
VAST = 2**30

REFUSALS = [
    (Conv2D(), [fed(5, 5, 4), FILTER], FLOATS, "the input must have rank 4"),
    (Conv2D(), [IMAGE, stored(6, 3, 3, 3)], FLOATS, "does not fit 4 input channels"),
    (Conv2D(), [IMAGE, stored(5, 3, 3, 2)], FLOATS, "does not fit 4 input channels"),
    (Conv2D(), [IMAGE, fed(0, 3, 3, 4)], FLOATS, "is empty"),
    (Conv2D(), [IMAGE, FILTER, stored(1)], FLOATS, "the bias has 1 values for 6 output channels"),
    (Conv2D(stride_h=0), [IMAGE, FILTER], FLOATS, "must be positive"),
    (Conv2D(padding=Padding.VALID, dilation_w_factor=4), [IMAGE, FILTER], FLOATS, "a window of 9 does not fit"),
    (Conv2D(dilation_h_factor=VAST), [IMAGE, FILTER], FLOATS, "past the limit"),
    (Conv2D(), [BYTES, FILTER], BYTE_RESULT, "INT8, FLOAT32 giving INT8"),
    (Conv2D(), [BYTES, BYTE_FILTER, stored(6)], BYTE_RESULT, "INT8, INT8, FLOAT32 giving INT8"),
    (Conv2D(), [BYTES, int8(6, 3, 3, 4)], BYTE_RESULT, "must be quantized"),
    (Conv2D(), [BYTES, int8(6, 3, 3, 4, scale=[1, 2, 3], axis=1)], BYTE_RESULT, "not one for each output channel"),
    (Conv2D(), [IMAGE, int8(6, 3, 3, 4, scale=np.nan)], FLOATS, "must be finite"),
    (Conv2D(), [replace(BYTES, zero_point=200), BYTE_FILTER], BYTE_RESULT, "cannot hold its zero point 200"),
    (Conv2D(), [BYTES, BYTE_FILTER], result(np.int8, 0), "must be positive and finite"),
    (DepthwiseConv2D(), [IMAGE, stored(1, 3, 3, 6)], FLOATS, "does not fit 4 input channels"),
    (DepthwiseConv2D(), [IMAGE, stored(2, 3, 3, 4)], FLOATS, "does not fit 4 input channels"),
    (Conv3D(), [fed(1, 2, 2, 2, 3), stored(1, 1, 1, 2, 3)], FLOATS, "does not fit 3 input channels"),
    (FullyConnected(), [fed(2, 5), stored(3, 4)], FLOATS, "do not fit an input of shape"),
    (FullyConnected(keep_num_dims=True), [fed(2, 8), stored(3, 4)], FLOATS, "do not fit an input of shape"),
    (FullyConnected(), [fed(2, 40), packed(3, 40, block_size=32)], FLOATS, "blocks of 32 do not fit"),
    (FullyConnected(weights_format=1), [fed(2, 4), stored(3, 4)], FLOATS, "shuffled weights"),
    (BatchMatMul(), [fed(2, 3), fed(4, 5)], FLOATS, "cannot be multiplied"),
    (BatchMatMul(), [fed(2, 2, 3), fed(3, 3, 5)], FLOATS, "cannot be multiplied"),
    (BatchMatMul(), [fed(3), fed(3, 5)], FLOATS, "cannot be multiplied"),
    (TransposeConv(), [[1, 9, 5, 6], FILTER, IMAGE], FLOATS, r"an output of shape \[1, 9, 5, 6\] does not fit"),
    (TransposeConv(), [[1, -5, 5, 6], FILTER, IMAGE], FLOATS, "does not fit"),
    (TransposeConv(), [[1, 5, 5], FILTER, IMAGE], FLOATS, "does not fit"),
    (TransposeConv(stride_h=VAST), [[1, 1, 1, 6], FILTER, fed(1, 1, 1, 4)], FLOATS, "strides .* out of range"),
    (Convolution2DTransposeBias(stride_w=-1), [IMAGE, FILTER, stored(6)], FLOATS, "strides"),
    (
        Conv3DTranspose(dilation_d_factor=VAST),
        [[1] * 5, stored(2, 1, 1, 1, 1), fed(*[1] * 5)],
        FLOATS,
        "past the limit",
    ),
    (MaxPool2D(filter_width=0), [IMAGE], FLOATS, "must be positive"),
    (MaxPool2D(), [BYTES], FLOATS, "FLOAT32"),
    (L2Pool2D(), [BYTES], BYTE_RESULT, "INT8"),
    (Quantize(), [IMAGE], result(np.int8), "must be quantized"),
    (Quantize(), [replace(BYTES, zero_point=2**40)], BYTE_RESULT, "zero point .* is out of range"),
    (Dequantize(), [IMAGE], FLOATS, "FLOAT32"),
    (FakeQuant(1, 1, 8), [IMAGE], FLOATS, "is empty"),
    (FakeQuant(0, 1, 99), [IMAGE], FLOATS, "num_bits"),
]


def unchecked_graph(op, operands, out):
    builder, random = GraphBuilder(), np.random.default_rng(0)
    inputs = [x.add_to(builder, random) if isinstance(x, Operand) else builder.constant(x) for x in operands]
    output = Tensor("culprit", TensorType.of(out.dtype), (), quantization=out.quantization)
    builder.graph.tensors.append(output)
    builder.graph.nodes.append(Node(op, inputs, [output]))
    return builder.finish(output)


@pytest.mark.parametrize(("op", "operands", "out", "cause"), REFUSALS, ids=[f"{x[0].name}-{x[3]}" for x in REFUSALS])
def test_refusal_names_the_node_and_the_cause(op, operands, out, cause):
    content = to_bytes(unchecked_graph(op, operands, out))
    with pytest.raises(RuntimeError, match=f"{op.name}.*culprit.*{cause}"):
        engine(content, "numpy")[0].allocate_tensors()


@pytest.mark.parametrize(
    ("position", "change"),
    [
        (0, lambda level: SparseDimension(VAST)),
        (1, lambda level: replace(level, indices=level.indices + 6)),
        (1, lambda level: replace(level, indices=level.indices.astype(np.int32) - 6)),
        (1, lambda level: replace(level, segments=level.segments[::-1])),
        (1, lambda level: replace(level, segments=level.segments[:-1])),
        (2, lambda level: SparseDimension(0)),
        (2, lambda level: SparseDimension(5)),
        (2, lambda level: SparseDimension(1)),
    ],
)
def test_sparse_index_must_fit(position, change):
    tensor = sparse(4, 12, block=2).add_to(GraphBuilder(), np.random.default_rng(0))
    levels = list(tensor.sparsity.dimensions)
    levels[position] = change(levels[position])
    tensor.sparsity = replace(tensor.sparsity, dimensions=tuple(levels))
    with pytest.raises(ValueError, match="index of its sparse operand"):
        plain_values(tensor)
