"""Quantized elementwise ops and reducers give LiteRT's bits for any scales, and not only for those in the table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import int8, int16, uint8

from delegate.ops import REGISTRY, Activation
from delegate.ops.quantized.sums import fitted_plane
from tests.support.case import case, result
from tests.support.engines import assert_same, engine, oracle, run, to_bytes
from tests.support.operands import every, quantized

BYTES, SIGNED, ALL = [int8, uint8], [int8, int16], [int8, uint8, int16]
UNARY = {"ABS": SIGNED, "HARD_SWISH": BYTES, "RELU": ALL, "RELU6": ALL, "RELU_N1_TO_1": BYTES, "SQRT": SIGNED}
UNARY |= {"RSQRT": SIGNED, "LEAKY_RELU": ALL}
BINARY = {"ADD": ALL, "SUB": ALL, "MUL": ALL, "SQUARED_DIFFERENCE": [int8], "PRELU": BYTES}
REDUCERS = {"SUM": ALL, "MEAN": ALL, "REDUCE_PROD": SIGNED}
ACTIVATIONS = [Activation.NONE, Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1]
EXAMPLES = settings(max_examples=15)


def encodings(dtype, widest=16):
    """A scale by which the type spans from 1 to `widest`, and a zero point."""
    limits = np.iinfo(dtype)
    scales = st.floats(1, widest).map(lambda span: span / (limits.max - limits.min))
    return st.tuples(scales, st.just(0) if dtype is int16 else st.integers(limits.min, limits.max))


def assert_matches_litert(op, *operands, out):
    built = case("drawn", op, *operands, out=out)
    content, feeds = to_bytes(built.model()), built.feeds()
    assert_same(run(engine(content, "numpy")[0], *feeds), run(oracle(content), *feeds))


@pytest.mark.parametrize("name", UNARY)
@EXAMPLES
@given(data=st.data())
def test_unary(name, data):
    dtype = data.draw(st.sampled_from(UNARY[name]))
    op = REGISTRY[name](data.draw(st.floats(-2, 2, width=32))) if name == "LEAKY_RELU" else REGISTRY[name]()
    scale, zero_point = data.draw(encodings(dtype))
    x = every(dtype, scale, zero_point, low=zero_point if name.endswith("SQRT") else None)
    assert_matches_litert(op, x, out=result(dtype, *data.draw(encodings(dtype))))


@pytest.mark.parametrize("name", BINARY)
@EXAMPLES
@given(data=st.data())
def test_binary(name, data):
    dtype = data.draw(st.sampled_from(BINARY[name]))
    options = [data.draw(st.sampled_from(ACTIVATIONS))] if name in ("ADD", "SUB", "MUL") else []
    # LiteRT aborts if it has to broadcast int16 tensors that it adds by shifts.
    options += [False] if name in ("ADD", "SUB") else []
    shapes = [(data.draw(st.sampled_from([3, 200])), 100), data.draw(st.sampled_from([(), (100,)]))]
    x, y = (quantized(dtype, *data.draw(encodings(dtype)), *shape) for shape in shapes)
    assert_matches_litert(REGISTRY[name](*options), x, y, out=result(dtype, *data.draw(encodings(dtype))))


@pytest.mark.parametrize("name", REDUCERS)
@EXAMPLES
@given(data=st.data(), axes=st.lists(st.integers(-3, 2), max_size=2), keep_dims=st.booleans())
def test_reducer(name, data, axes, keep_dims):
    dtype = data.draw(st.sampled_from(REDUCERS[name]))
    shape = data.draw(st.tuples(*[st.integers(1, 2 if name == "REDUCE_PROD" else 9)] * 3))
    x, out = quantized(dtype, *data.draw(encodings(dtype, 3)), *shape), result(dtype, *data.draw(encodings(dtype)))
    assert_matches_litert(REGISTRY[name](keep_dims), x, np.array(axes, np.int32), out=out)


@pytest.mark.parametrize(
    ("name", "dtype", "scale", "zero_point"),
    [
        ("SOFTMAX", int8, 2**-8, -128),
        ("SOFTMAX", int16, 2**-15, 0),
        ("LOG_SOFTMAX", uint8, 2**-4, 255),
        ("L2_NORMALIZATION", int8, 2**-7, 0),
        ("L2_NORMALIZATION", uint8, 2**-7, 128),
    ],
)
@EXAMPLES
@given(data=st.data(), length=st.integers(1, 200))
def test_rows(name, dtype, scale, zero_point, data, length):
    x = quantized(dtype, *data.draw(encodings(dtype, 200)), 20, length)
    assert_matches_litert(REGISTRY[name](), x, out=result(dtype, scale, zero_point))


def rounded_sum(x, y):
    return np.clip(np.floor(0.4631 * x + 0.7713 * y.astype(float) + 3.5), -128, 127).astype(int8)


def test_a_rounded_plane_is_fitted():
    values = np.arange(-128, 128, dtype=int8)
    fitted = fitted_plane(rounded_sum, np.array([0.4631, 0.7713, 3]), np.dtype(int8), (-128, 127))
    np.testing.assert_array_equal(fitted(values[:, None], values), rounded_sum(values[:, None], values))


def test_one_stray_pair_spoils_the_fit():
    def stray(x, y):
        return rounded_sum(x, y) + ((x == 5) & (y == 9))

    assert fitted_plane(stray, np.array([0.4631, 0.7713, 3]), np.dtype(int8), (-128, 127)) is None
