"""The ways in which GPU delegates are known to give wrong answers, each ruled out on every path to the device."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from delegate.graph import TensorType
from tests.support.comparing import compare, delegated_nodes
from tests.support.engines import DEVICE_PATHS, assert_fully_delegated, assert_same, engine, oracle, run, to_bytes
from tests.support.rewriting import Sketch, seeded_feed

pytestmark = pytest.mark.parametrize("path", DEVICE_PATHS)


def outputs_that_are_also_read(add):
    x = add.input(1, 4, 4, 8)
    shifted, image = add("ADD", x, 1.5), add.convolve(x)
    rectified = add("RELU", image)
    return shifted, add("SUM", shifted, [3]), image, rectified, add("RESHAPE", rectified, [-1]), x


def layer_norm_of_rank_3(add):
    x = add.input(1, 64, 32)
    centred = add("SUB", x, add("MEAN", x, [2], keep_dims=True))
    variance = add("MEAN", add("SQUARE", centred), [2], keep_dims=True)
    return add("MUL", centred, add("RSQRT", add("ADD", variance, 1e-5))), add("SUM", add.input(1, 23, 512), [-1])


def attention_of_rank_3(add):
    queries, keys, values = (add.input(3, 7, 5) for _ in range(3))
    scores = add("SOFTMAX", add("MUL", add("BATCH_MATMUL", queries, keys, adj_y=True), 0.1))
    return [add("BATCH_MATMUL", scores, values)]


def broadcasting(add):
    return add("MUL", add.input(170, 1), add.input(170, 8)), add("MUL", add.input(1, 8, 8, 4), add.constant(8, 8, 1))


def batch_that_a_reshape_changes(add):
    return [add("RESHAPE", add("SOFTMAX", add("RESHAPE", add.input(1, 16, 64), [8, 16, 8])), [1, 16, 64])]


def sums_past_half_precision(add):
    eights = add("MAXIMUM", add.input(1, 112, 112), 8.0)
    return add("MUL", add("SUM", eights, [1, 2]), 1e-4), add(
        "MEAN", add("SQUARE", add("MUL", add.input(64), 130.0)), [0]
    )


def dynamic_range_off_centre_with_a_residual(add):
    x = add("ADD", add.input(3, 24), 7.0)
    weights = add.constant(24, 24, dtype=np.int8, low=60, scale=0.01)
    product = add("FULLY_CONNECTED", x, weights, add.constant(24), asymmetric_quantize_inputs=True)
    return [add("ADD", product, x)]


@pytest.mark.parametrize(
    "build",
    [
        outputs_that_are_also_read,
        layer_norm_of_rank_3,
        attention_of_rank_3,
        broadcasting,
        batch_that_a_reshape_changes,
        sums_past_half_precision,
        dynamic_range_off_centre_with_a_residual,
    ],
)
def test_answer_is_litert_s(path, build):
    add = Sketch()
    compare(add.finish(*build(add)), path)


def test_stale_values_reach_no_later_answer(path):
    add = Sketch()
    x = add.convolve(add.layer("CONV_2D", add.input(1, 3, 5, 3), 7, 1, 1, 3))
    for width in (5, 3, 7):
        x = add.layer("FULLY_CONNECTED", x, width, x.shape[-1])
    content, feed = to_bytes(graph := add.finish(x)), seeded_feed(graph)
    interpreter, opencl = engine(content, path)
    poisoned, clean = run(interpreter, [np.full_like(feed[0], np.nan)], feed)
    assert np.isnan(poisoned).all()
    assert_same([clean], run(oracle(content), feed))
    assert_fully_delegated(opencl)


def test_batches_of_any_size_with_shape_arithmetic_between_layers(path):
    add = Sketch()
    features = add.convolve(add.input(1, 4, 4, 3))
    batch = add("STRIDED_SLICE", add("SHAPE", features, type=TensorType.INT32), [0], [1], [1], shrink_axis_mask=1)
    folded = add("RESHAPE", features, add("PACK", batch, 8, 2, 4, values_count=4))
    folded.shape = (1, 8, 2, 4)
    content = to_bytes(add.finish(add.convolve(folded)))
    images = np.random.default_rng(0).normal(size=(4, 4, 4, 3)).astype(np.float32)
    singles = np.concatenate(run(oracle(content), *([image[np.newaxis]] for image in images)))
    interpreter, opencl = engine(content, path)
    for count in (1, 4, 1):
        interpreter.resize_tensor_input(0, [count, 4, 4, 3])
        assert_same(run(interpreter, [images[:count]]), [singles[:count]])
        assert_fully_delegated(opencl)


def test_both_sides_of_an_excluded_op_are_delegated(path):
    add = Sketch()
    graph = add.finish(add.convolve(add("TANH", add("MUL", add.convolve(add.input(1, 5, 5, 3)), 0.01))))
    assert delegated_nodes(compare(graph, path, exclude_ops=["TANH"])) == [[0, 1], [3]]


def test_half_precision_weights_that_both_sides_read(path):
    add = Sketch()
    weights = add("DEQUANTIZE", add.constant(4, 3, 3, 4, dtype=np.float16), type=TensorType.FLOAT32)
    graph = add.finish(
        add("CONV_2D", add("CONV_2D", add.input(1, 5, 5, 4), weights, add.constant(4)), weights, add.constant(4))
    )
    assert delegated_nodes(compare(graph, path, last_delegate_node_index=1)) == [[1]]


def test_made_on_one_thread_and_invoked_on_another(path):
    add = Sketch()
    content, feed = to_bytes(graph := add.finish(*broadcasting(add))), seeded_feed(graph)
    interpreter, opencl = engine(content, path)
    interpreter.allocate_tensors()
    with ThreadPoolExecutor(1) as pool:
        assert_same(pool.submit(run, interpreter, feed).result(), run(oracle(content), feed))
    assert_fully_delegated(opencl)


@pytest.mark.parametrize("first", ["delegate", "interpreter"])
def test_either_may_be_dropped_first(path, first):
    add = Sketch()
    content, feed = to_bytes(graph := add.finish(*broadcasting(add))), seeded_feed(graph)
    interpreter, opencl = engine(content, path)
    expected = run(interpreter, feed)
    if first == "interpreter":
        del interpreter
        gc.collect()
        assert_fully_delegated(opencl)
    else:
        del opencl
        gc.collect()
        assert_same(run(interpreter, feed), expected)


def test_inputs_are_never_overwritten(path):
    add = Sketch()
    graph = add.finish(add("RELU", add("ADD", add("NEG", add.input(1, 4, 4, 8)), 1.5)))
    interpreter, opencl = engine(to_bytes(graph), path)
    run(interpreter, feed := seeded_feed(graph))
    np.testing.assert_array_equal(interpreter.get_tensor(0), feed[0])
    assert_fully_delegated(opencl)
