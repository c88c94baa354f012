import numpy as np
import pytest

from delegate.graph import TensorType
from delegate.ops import Activation, Padding
from delegate.passes import optimize
from delegate.passes.fold_padding import ExplicitPadding
from tests.support.comparing import compare
from tests.support.engines import PATHS, assert_fully_delegated, engine, oracle, run, to_bytes
from tests.support.rewriting import Sketch, evaluate, rewritten, seeded_feed

BOTH_FORMATS = pytest.mark.parametrize("dtype", [np.float32, np.int8])
TO_FIRST, TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
VALID = {"padding": Padding.VALID}


def margins(rows, columns):
    return [[0, 0], rows, columns, [0, 0]]


@BOTH_FORMATS
@pytest.mark.parametrize(("name", "shape"), [("CONV_2D", (4, 3, 3, 3)), ("DEPTHWISE_CONV_2D", (1, 3, 3, 3))])
@pytest.mark.parametrize(
    ("rows", "stride", "padding", "explicit"),
    [([1, 1], 1, "VALID", False), ([0, 1], 2, "VALID", False), ([1, 1], 2, "VALID", True), ([4, 0], 2, "SAME", True)],
)
def test_padding_moves_into_a_convolution(dtype, name, shape, rows, stride, padding, explicit):
    add = Sketch(dtype)
    padded = add("PAD", add.input(2, 8, 6, 3), margins(rows, rows))
    graph = add.finish(add.layer(name, padded, *shape, padding=Padding[padding], stride_h=stride, stride_w=stride))
    assert rewritten(graph) == [name]
    assert isinstance(graph.nodes[0].op, ExplicitPadding) == explicit


@pytest.mark.parametrize("obstacle", ["channels", "fill", "output", "dynamic range"])
def test_padding_that_a_convolution_cannot_do_stays(obstacle):
    add = Sketch()
    amounts = [[0, 0], [1, 1], [1, 1], [0, obstacle == "channels"]]
    padded = add("PADV2", add.input(1, 5, 5, 3), amounts, float(obstacle == "fill"))
    result = add.convolve(padded, dynamic_range=obstacle == "dynamic range", **VALID)
    assert rewritten(add.finish(result, *[padded] * (obstacle == "output"))) == ["PADV2", "CONV_2D"]


@BOTH_FORMATS
@pytest.mark.parametrize(
    ("activation", "margin", "folds"),
    [(Activation.RELU, 1, True), (Activation.NONE, 1, False), (Activation.RELU, 3, False)],
)
def test_a_maximum_pool_takes_zeros_only_where_they_cannot_win(dtype, activation, margin, folds):
    add = Sketch(dtype)
    image = add.convolve(add.input(1, 8, 8, 3), fused_activation_function=activation)
    padded = add("PAD", image, margins([margin, 1], [1, 1]))
    pooled = add("MAX_POOL_2D", padded, filter_height=3, filter_width=3, stride_h=2, stride_w=2, **VALID)
    assert ("PAD" not in rewritten(add.finish(pooled))) == (folds and dtype is np.int8)


@pytest.mark.parametrize("path", PATHS)
def test_padding_of_zeros_beats_nan_in_a_maximum_pool(path):
    add = Sketch()
    padded = add("PAD", add("RELU", add.input(1, 4, 4, 1)), margins([1, 1], [1, 1]))
    graph = add.finish(add("MAX_POOL_2D", padded, filter_height=2, filter_width=2, **VALID))
    compare(graph, path, [[np.full((1, 4, 4, 1), np.nan, np.float32)]])


def test_a_maximum_pool_takes_negative_infinity():
    add = Sketch()
    padded = add("PADV2", add.input(1, 6, 6, 2), margins([1, 1], [1, 0]), -np.inf)
    assert rewritten(add.finish(add("MAX_POOL_2D", padded, filter_height=3, filter_width=2, **VALID))) == [
        "MAX_POOL_2D"
    ]


@BOTH_FORMATS
@pytest.mark.parametrize(
    ("paddings", "crops", "expected"),
    [
        ([[2, 3], [3, 4]], [[0, 1], [0, 1]], 1),
        ([[0, 1], [0, 1]], [[0, 1], [0, 1]], 1),
        ([[3, 0], [1, 3]], [[1, 0], [0, 0]], 1),
        ([[0, 1], [0, 1]], [[1, 1], [0, 1]], 3),
    ],
)
def test_a_convolution_between_batch_shuffles_becomes_dilated(dtype, paddings, crops, expected):
    add = Sketch(dtype)
    spread = add("SPACE_TO_BATCH_ND", add.input(2, 9, 11, 3), [2, 3], paddings)
    result = add.convolve(spread, fused_activation_function=Activation.RELU, **VALID)
    assert len(rewritten(add.finish(add("BATCH_TO_SPACE_ND", result, [2, 3], crops)))) == expected


LAYERS = {"CONV_2D": (4, 3, 3, 4), "DEPTHWISE_CONV_2D": (1, 3, 3, 4), "FULLY_CONNECTED": (4, 4)}
ZEROS = np.zeros(4, np.float32)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("shift", "size"), [("ADD", 4), ("SUB", 1)])
def test_a_shift_becomes_the_bias_of_a_layer_that_has_none(name, shift, size):
    add = Sketch()
    x = add(name, add.input(2, 4, 4, 4), add.constant(*LAYERS[name]), None if name == "FULLY_CONNECTED" else ZEROS)
    graph = add.finish(add(shift, x, add.constant(size), fused_activation_function=Activation.RELU))
    before = evaluate(graph, seeded_feed(graph))
    assert rewritten(graph) == [name]
    assert evaluate(graph, seeded_feed(graph))[0].tobytes() == before[0].tobytes()


@pytest.mark.parametrize("obstacle", ["activation", "bias", "pixels", "zero", "huge", "output"])
def test_a_shift_that_would_change_the_answer_stays(obstacle):
    add = Sketch()
    operands = add.input(1, 4, 4, 4), add.constant(4, 1, 1, 4), ZEROS + (obstacle == "bias")
    x = add("CONV_2D", *operands, fused_activation_function=Activation(obstacle == "activation"))
    y = add("ADD", x, {"zero": 0.0, "huge": -1e38, "pixels": np.float32([[2], [3], [4], [5]])}.get(obstacle, 2.0))
    assert "ADD" in rewritten(add.finish(y, *[x] * (obstacle == "output")))


AROUND_A_LAYER = {
    "scale after": lambda add, layer, x: add("MUL", layer(x), 0.1),
    "shifts after": lambda add, layer, x: add("SUB", add("ADD", layer(x), 0.1), 0.3),
    "subtracted": lambda add, layer, x: add("SUB", 0.7, layer(x)),
    "scale before": lambda add, layer, x: layer(add("MUL", add("MUL", x, 10.0), 0.1)),
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", LAYERS)
def test_arithmetic_around_exact_sums_keeps_every_bit(name, path):
    """Whatever reads such a result may round it, even outside the partition."""
    add, random = Sketch(), np.random.default_rng(0)

    def whole(*shape):
        return random.integers(-9, 10, shape).astype(np.float32)

    def layer(x):
        return add(name, x, whole(*LAYERS[name]), whole(4))

    graph = add.finish(*(body(add, layer, add.input(1, 6, 6, 4)) for body in AROUND_A_LAYER.values()))
    content, feed = to_bytes(graph), [whole(1, 6, 6, 4) for _ in AROUND_A_LAYER]
    # These are the whole numbers that a product with 10 and then with 0.1 leaves whole.
    feed[-1] = feed[-1].clip(-8, 8)
    interpreter, opencl = engine(content, path)
    np.testing.assert_equal(run(interpreter, feed), run(oracle(content), feed))
    if opencl:
        assert_fully_delegated(opencl)


def test_an_integer_scale_stays():
    add = Sketch(np.int8)
    assert rewritten(add.finish(add("MUL", add.convolve(add.input(1, 4, 4, 3)), add.constant(4)))) == ["CONV_2D", "MUL"]


@BOTH_FORMATS
def test_a_channels_first_block_keeps_only_its_outer_transposes(dtype):
    add = Sketch(dtype)

    def wrapped(x):
        return add("TRANSPOSE", add.convolve(add("TRANSPOSE", x, TO_LAST)), TO_FIRST)

    first = add("RELU", wrapped(add.input(2, 3, 5, 6)))
    second = add("MUL", wrapped(first), add.constant(4, 1, 6))
    joined = add("CONCATENATION", add("ADD", first, second), first, axis=-3)
    padded = add("PAD", joined, [[0, 0], [0, 1], [2, 0], [0, 3]])
    names = rewritten(add.finish(wrapped(padded)))
    assert [position for position, name in enumerate(names) if name == "TRANSPOSE"] == [0, len(names) - 1]


def test_a_transpose_that_nothing_cancels_stays_where_it_is():
    add = Sketch()
    result = add.convolve(add("TANH", add("TRANSPOSE", add.input(1, 3, 5, 6), TO_LAST)))
    assert rewritten(add.finish(result)) == ["TRANSPOSE", "TANH", "CONV_2D"]


def test_transposes_in_a_row_become_one():
    add = Sketch()
    result = add("TRANSPOSE", add("TRANSPOSE", add.input(2, 3, 4), [1, -1, 0]), [1, 0, 2])
    assert rewritten(add.finish(result)) == ["TRANSPOSE"]


IDENTITIES = {
    "RESHAPE": [[3, 3]],
    "TRANSPOSE": [[0, 1]],
    "PAD": [[[0, 0], [0, 0]]],
    "SLICE": [[0, 0], [3, -1]],
    "STRIDED_SLICE": [[0, 0], [3, 3], [1, 1]],
    "CONCATENATION": [],
}
LOOKALIKES = {
    "TRANSPOSE": [[1, 0]],
    "STRIDED_SLICE": [[0, 2], [3, -4], [1, -1]],
    "MUL": [1.0],
    "ADD": [0.0],
}


@pytest.mark.parametrize("name", IDENTITIES)
def test_an_identity_goes(name):
    add = Sketch()
    assert rewritten(add.finish(add("TANH", add(name, add.input(3, 3), *IDENTITIES[name])))) == ["TANH"]


@pytest.mark.parametrize(
    ("name", "operand", "goes"),
    [("MUL", [1, 1, 1], True), ("SUB", 0, True), ("ADD", 1, False), ("MUL", np.ones((2, 3, 3), np.int32), False)],
)
def test_idle_arithmetic_on_integers_goes(name, operand, goes):
    add = Sketch()
    whole = add("CAST", add.input(3, 3), type=TensorType.INT32)
    assert (name not in rewritten(add.finish(add("NEG", add(name, whole, operand))))) == goes


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_only_looks_like_an_identity_stays(name):
    add = Sketch()
    assert rewritten(add.finish(add("TANH", add(name, add.input(3, 3), *LOOKALIKES[name])))) == [name, "TANH"]


def test_equal_chains_are_computed_once():
    add = Sketch()
    x = add.input(2, 3)
    first, second, other = (add("TANH", add("MUL", x, factor)) for factor in (2.0, 2.0, 3.0))
    assert rewritten(add.finish(add("ADD", add("ADD", first, second), other))).count("TANH") == 2


def test_equal_ops_with_other_scales_are_both_computed():
    add = Sketch(np.int8)
    x = add.input(2, 3)
    first, second = add("ADD", x, x), add("ADD", x, x)
    second.quantization.scales[:] = 0.2
    assert rewritten(add.finish(add("SUB", first, second))) == ["ADD", "ADD", "SUB"]


def test_options_that_differ_in_the_sign_of_zero_are_both_computed():
    add = Sketch()
    x = add.input(2, 3)
    joined = add("CONCATENATION", *(add("LEAKY_RELU", x, alpha=alpha) for alpha in (0.0, -0.0)))
    optimize(graph := add.finish(joined))
    assert len(graph.nodes) == 3
