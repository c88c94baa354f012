"""Networks of the kinds that people resize are served by one open plan, with the answers of each true size."""

import numpy as np
import pytest

from delegate.compiler import pipeline
from delegate.graph import TensorType
from delegate.ops import Padding
from delegate.passes import infer_shapes
from tests.compiler.compiling import results_of
from tests.compiler.networks import Layers
from tests.support.case import fed
from tests.support.engines import DEVICE_PATHS, assert_fully_delegated, assert_same, engine, oracle, to_bytes
from tests.support.resizing import run_resized, spoiled_arenas

INT32 = TensorType.INT32


class Shaped(Layers):
    """Follows shapes through the arithmetic on them, as a converter does."""

    def __call__(self, *arguments, **keywords):
        result, copy = super().__call__(*arguments, **keywords), self.builder.graph.copy()
        infer_shapes(copy)
        result.shape = copy.nodes[-1].outputs[0].shape
        result.shape_signature = (-1,) * result.rank
        return result


def size_of(add, x, axis):
    return add("STRIDED_SLICE", add("SHAPE", x, type=INT32), [axis], [axis + 1], [1], shrink_axis_mask=1)


def packed(add, *sizes):
    return add("PACK", *sizes, values_count=len(sizes), type=INT32)


def unet():
    add = Shaped()
    top = add.convolve(add.convolve(add.input(1, 8, 8, 3), 32), 32)
    low = add.convolve(top, 8, stride_h=2, stride_w=2)
    height, width = (add("MUL", size_of(add, low, axis), 2) for axis in (1, 2))
    filters = add.constant(4, 3, 3, 8, low=-0.3, high=0.3)
    up = add("TRANSPOSE_CONV", packed(add, 1, height, width, 4), filters, low, stride_h=2, stride_w=2)
    smooth = add("RESIZE_BILINEAR", low, packed(add, height, width), half_pixel_centers=True)
    joined = add(
        "CONCATENATION", top, up, smooth, add("RESIZE_NEAREST_NEIGHBOR", low, packed(add, height, width)), axis=3
    )
    return add.finish(add.convolve(joined, 2, (1, 1))), [
        (1, h, w, 3) for h, w in [(20, 12), (14, 30), (2, 2), (6, 64), (34, 4)]
    ]


def integer_classifier():
    add = Shaped(np.int8)
    x = add.convolve(add.input(1, 9, 9, 3), 16, stride_h=2, stride_w=2)
    x = add("AVERAGE_POOL_2D", add("ADD", x, add.depthwise(x)), filter_height=3, filter_width=3, stride_h=2, stride_w=2)
    x = add.weighted("FULLY_CONNECTED", add("MEAN", add.convolve(x, 24, (1, 1), stride_h=2), [1, 2]), 10, 24)
    return add.finish(x), [(n, h, w, 3) for n, h, w in [(3, 30, 21), (2, 17, 40), (1, 1, 1), (5, 8, 9), (1, 64, 33)]]


def quantized_blocks():
    """Large enough for Winograd, products of byte pairs and tables, where the processor has them."""
    add = Shaped(np.int8)
    x = add("HARD_SWISH", add.convolve(add.input(1, 8, 8, 64), 64))
    x = add.convolve(add("ADD", x, add.convolve(x, 64, (1, 1))), 32, stride_h=2)
    return add.finish(x), [(1, h, w, 64) for h, w in [(30, 21), (24, 32), (1, 1), (3, 13), (18, 5), (4, 4)]]


def dilated_vocoder():
    """As TensorFlow converts a dilated convolution of open length, and with dynamic-range weights."""
    add = Shaped()
    x = add.input(1, 1, 12, 8)
    spare = add("FLOOR_MOD", add("SUB", 3, add("FLOOR_MOD", size_of(add, x, 2), 3)), 3)
    paddings = add("RESHAPE", packed(add, 0, 0, 3, add("ADD", spare, 3)), [2, 2])
    blocks = add("SPACE_TO_BATCH_ND", x, [1, 3], paddings)
    blocks = add.layer("CONV_2D", blocks, 8, 1, 3, 8, dynamic_range=True, padding=Padding.VALID)
    x = add("BATCH_TO_SPACE_ND", blocks, [1, 3], add("RESHAPE", packed(add, 0, 0, 0, spare), [2, 2]))
    return add.finish(x, add("MEAN", x, [2])), [(1, 1, length, 8) for length in (40, 23, 1, 2, 3, 100, 1500)]


def causal_attention():
    add = Shaped()
    x = add.input(1, 4, 64)
    batch, length = size_of(add, x, 0), size_of(add, x, 1)
    places = add("RANGE", 0, length, 1, type=INT32)
    is_late = add("LESS", add("RESHAPE", places, [-1, 1]), places, type=TensorType.BOOL)
    mask = add("MUL", add("CAST", is_late, type=TensorType.FLOAT32), np.float32(-1e9))
    x = add("ADD", x, add("SLICE", add.constant(600, 64, low=-1, high=1), [0, 0], packed(add, length, 64)))
    heads = (add.weighted("FULLY_CONNECTED", x, 64, 64, keep_num_dims=True) for _ in range(3))
    queries, keys, values = (
        add("TRANSPOSE", add("RESHAPE", y, packed(add, batch, -1, 2, 32)), [0, 2, 1, 3]) for y in heads
    )
    scores = add("MUL", add("BATCH_MATMUL", queries, keys, adj_y=True), np.float32(0.02))
    mixed = add("BATCH_MATMUL", add("SOFTMAX", add("ADD", scores, mask)), values)
    shapes = [(n, length, 64) for n, length in [(2, 40), (3, 21), (1, 1), (1, 31), (2, 32), (1, 33), (1, 600)]]
    return add.finish(mixed), shapes


def reversed_sequences():
    add = Shaped()
    x = add("REVERSE_SEQUENCE", add.input(3, 6, 4), [5, 0, 3], seq_dim=1)
    return add.finish(x), [(3, length, 4) for length in (40, 23, 5, 6, 100)]


def arithmetic_on_length():
    """The length is a value too: a float, and an operand of a broadcast and of a reduction."""
    add = Shaped()
    x = add.input(1, 6, 4)
    shape, length = add("SHAPE", x, type=INT32), add("CAST", size_of(add, x, 1), type=TensorType.FLOAT32)
    x = add("RESHAPE", x, packed(add, 1, add("REDUCE_MAX", packed(add, size_of(add, x, 1), 1), [0]), 4))
    mean = add("DIV", add("SUM", x, [1], keep_dims=True), length)
    spread = add("BROADCAST_TO", mean, add("BROADCAST_ARGS", shape, [2, 1, 1]))
    return add.finish(add("MUL", spread, add("RSQRT", length))), [(1, n, 4) for n in (40, 23, 1, 2, 100)]


NETWORKS = [unet, integer_classifier, quantized_blocks, dilated_vocoder, causal_attention]
NETWORKS += [reversed_sequences, arithmetic_on_length]


@pytest.mark.parametrize("path", DEVICE_PATHS)
@pytest.mark.parametrize("network", NETWORKS)
def test_one_plan_serves_every_size(network, path):
    graph, shapes = network()
    content, random = to_bytes(graph), np.random.default_rng(0)
    interpreter, opencl = engine(content, path)
    with spoiled_arenas(), results_of(pipeline, "compile_open") as plans:
        for shape in shapes:
            feed = [fed(*shape, dtype=graph.inputs[0].type.dtype).sample(random)]
            assert_same(run_resized(interpreter, feed), run_resized(oracle(content), feed))
            assert_fully_delegated(opencl)
    assert [(partition.plan, partition.reason) for partition in opencl.report().varying] == [("open", None)]
    assert len(plans) == 1
