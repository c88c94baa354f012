"""Half storage rounds weights and the tensors between layers, and nothing else."""

import numpy as np
import pytest

from delegate.compiler.pipeline import lower_and_fuse
from delegate.compiler.target import Target
from delegate.graph import TensorType
from delegate.ops import Padding
from tests.compiler.compiling import compiled
from tests.support.engines import DEVICE_PATHS, assert_fully_delegated, assert_same, engine, oracle, run, to_bytes
from tests.support.rewriting import Sketch, seeded_feed

FAMILIES = ["cpu-schedules", "gpu-schedules"]


def both(graph, path, feed=None):
    """Our outputs with half storage, and LiteRT's in float32."""
    content, feed = to_bytes(graph), feed or seeded_feed(graph)
    interpreter, opencl = engine(content, path, precision="float16")
    results = run(interpreter, feed)
    assert_fully_delegated(opencl)
    return results, run(oracle(content, "BUILTIN_WITHOUT_DEFAULT_DELEGATES"), feed)


def assert_within_a_percent(results, expected):
    for got, want in zip(results, expected, strict=True):
        assert got.dtype == want.dtype
        assert 0 < np.abs(got - want).max() < 0.01 * np.abs(want).max()


def halves(graph, family="gpu"):
    """How many constants, and how many computed buffers, hold halves."""
    steps = lower_and_fuse(graph, Target(family=family, precision="float16")).steps
    buffers = {view.buffer for step in steps for view in step.reads if view.dtype == np.float16}
    return sum(each.data is not None for each in buffers), sum(each.data is None for each in buffers)


def dense(add, x, weights):
    return add("FULLY_CONNECTED", x, np.float32(weights))


@pytest.mark.parametrize("path", DEVICE_PATHS)
def test_each_kind_of_layer_and_movement(path):
    add = Sketch()
    first = add.layer("CONV_2D", add.input(2, 9, 11, 3), 19, 3, 3, 3, padding=Padding.SAME)
    x = add.layer("DEPTHWISE_CONV_2D", first, 1, 3, 3, 19, padding=Padding.SAME)
    x = add("CONCATENATION", add("ADD", x, first), add("GATHER", first, np.int32([4, 0, 7]), axis=3), axis=3)
    x = add("MAX_POOL_2D", add("TRANSPOSE", x, [0, 3, 1, 2]), filter_height=3, filter_width=3, padding=Padding.SAME)
    x = add("BATCH_MATMUL", x, add("MUL", x, np.float32(0.01)), adj_y=True)
    graph = add.finish(add.layer("FULLY_CONNECTED", x, 5, 9), add("NEG", first))
    assert_within_a_percent(*both(graph, path))


@pytest.mark.parametrize("family", ["cpu", "gpu"])
def test_weights_and_tensors_take_half_the_room(family):
    add = Sketch()
    x = add.input(256, 8)
    for width in (256, 256, 256, 8):
        x = add.layer("FULLY_CONNECTED", x, width, x.shape[1])
    whole, half = (compiled(add.finish(x), Target(family=family, precision=p)).plan for p in ("float32", "float16"))
    held = [plan.constants.nbytes + sum(weight.data.nbytes for weight in plan.weights) for plan in (half, whole)]
    assert held[0] < 0.55 * held[1]
    assert half.arena_bytes < 0.55 * whole.arena_bytes


@pytest.mark.parametrize("path", FAMILIES)
def test_sums_inputs_and_outputs_are_float32(path):
    add, weights = Sketch(), np.ones((8, 3, 3, 8), np.float32)
    graph = add.finish(add("CONV_2D", add.input(1, 5, 5, 8), weights, np.zeros(8, np.float32), padding=Padding.SAME))
    assert halves(graph) == (1, 0)
    assert_same(*both(graph, path, [1e6 * seeded_feed(graph)[0]]))


@pytest.mark.parametrize("scale", [1e6, 1e-7])
def test_weights_beyond_the_range_of_halves_stay_float32(scale):
    add = Sketch()
    graph = add.finish(dense(add, add.input(4, 16), scale * add.random.normal(size=(16, 16))))
    assert_same(*both(graph, "cpu-schedules"))


def spelled_out_norm(add, x):
    centred = add("SUB", x, add("MEAN", x, [1], keep_dims=True))
    return add("MUL", centred, add("RSQRT", add("MEAN", add("MUL", centred, centred), [1], keep_dims=True)))


def spelled_out_softmax(add, x):
    powers = add("EXP", add("MUL", x, np.float32(0.02)))
    return add("DIV", powers, add("SUM", powers, [1], keep_dims=True))


def quantized_and_back(add, x):
    integers = Sketch(np.int8)
    integers.builder = add.builder
    return add("DEQUANTIZE", integers("QUANTIZE", x, type=TensorType.INT8), type=TensorType.FLOAT32)


@pytest.mark.parametrize(
    "tail",
    [
        spelled_out_norm,
        spelled_out_softmax,
        quantized_and_back,
        lambda add, x: add("SOFTMAX", x),
        lambda add, x: add("L2_NORMALIZATION", x),
        lambda add, x: add.layer("FULLY_CONNECTED", x, 32, 32, dynamic_range=True),
    ],
)
def test_between_two_layers_only_the_result_of_a_norm_or_a_quantization_is_rounded(tail):
    add, identity = Sketch(), np.eye(32)
    graph = add.finish(dense(add, tail(add, dense(add, add.input(8, 32), 1024 * identity)), identity))
    assert halves(graph) == (2, 1)


@pytest.mark.parametrize("path", FAMILIES)
def test_a_norm_of_large_values_does_not_overflow(path):
    add, identity = Sketch(), np.eye(32)
    large = dense(add, dense(add, add.input(8, 32), 1024 * identity), 1024 * identity)
    assert_within_a_percent(*both(add.finish(dense(add, spelled_out_norm(add, large), identity / 3)), path))


def test_winograd_rounds_only_its_input_and_its_result():
    add = Sketch()
    x = add.layer("CONV_2D", add.input(1, 32, 32, 8), 64, 1, 1, 8)
    graph = add.finish(add.layer("CONV_2D", add.layer("CONV_2D", x, 64, 3, 3, 64, padding=Padding.SAME), 8, 1, 1, 64))
    assert halves(graph, "cpu") == (2, 1)
    assert_within_a_percent(*both(graph, "cpu-schedules"))


def test_a_cpu_does_not_round_what_a_product_broadcasts():
    add = Sketch()
    graph = add.finish(add.convolve(add.convolve(add.input(1, 8, 8, 4))))
    assert (halves(graph, "cpu"), halves(graph, "gpu")) == ((2, 0), (2, 1))


def test_float32_is_never_rounded():
    add = Sketch()
    graph = add.finish(add.convolve(add.convolve(add.input(1, 8, 8, 4))))
    assert "_half" not in compiled(graph, Target()).plan.source
    assert "_half" in compiled(graph, Target(precision="float16")).plan.source
