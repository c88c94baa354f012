import numpy as np
import pytest

from delegate.graph import TensorType
from delegate.ops import Activation, Padding
from delegate.passes.margins import ExplicitMargins
from tests.support.rewriting import Sketch, rewritten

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
    assert isinstance(graph.nodes[0].op, ExplicitMargins) == explicit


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
    assert ("PAD" not in rewritten(add.finish(pooled))) == folds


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


@pytest.mark.parametrize(
    ("name", "shape"), [("CONV_2D", (4, 3, 3, 3)), ("DEPTHWISE_CONV_2D", (1, 3, 3, 3)), ("FULLY_CONNECTED", (5, 3))]
)
def test_scales_and_shifts_move_into_the_weights(name, shape):
    add = Sketch()
    x = add.layer(name, add("MUL", add.input(2, 4, 4, 3), add.constant(3)), *shape)
    x = add("MUL", add.constant(1, x.shape[-1]), x)
    x = add("SUB", add("SUB", add.constant(), x), add.constant(x.shape[-1]))
    x = add("ADD", x, add.constant(x.shape[-1]), fused_activation_function=Activation.RELU)
    assert rewritten(add.finish(x)) == [name]


@pytest.mark.parametrize("obstacle", ["activation", "pixels", "underflow", "output", "integer answer"])
def test_a_scale_that_would_change_the_answer_stays(obstacle):
    add = Sketch()
    x = add.convolve(add.input(1, 4, 4, 3), fused_activation_function=Activation(obstacle == "activation"))
    y = add("MUL", x, {"underflow": 2e-38, "pixels": np.float32([[2], [3], [4], [5]])}.get(obstacle, 2.0))
    if obstacle == "integer answer":
        y = add("CAST", y, type=TensorType.INT32)
    assert "MUL" in rewritten(add.finish(y, *[x] * (obstacle == "output")))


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
