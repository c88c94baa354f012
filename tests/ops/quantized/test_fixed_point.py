"""The shortened forms of rescaling, against their definitions in unbounded integers and in float64."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.ops.quantized import fixed_point_functions as functions
from delegate.ops.quantized.fixed_point import Multiplier, Rescaler, leading_zeros, quantize_multiplier, round_half_away
from delegate.ops.quantized.rounded_product import long_form, rounded_product, short_form

HALF = Fraction(1, 2)
SUMS = st.integers(-(2**30), 2**30 - 1) | st.integers(-300, 300)
SIGNIFICANDS = st.integers(2**30, 2**31 - 1) | st.sampled_from([0, 2**30, 3 * 2**29, -(2**30), 1 - 2**31])


def rounded_twice(x, significand, shift):
    shifted = (x * 2 ** max(shift, 0) + 2**31) % 2**32 - 2**31
    high = Fraction(math.floor(Fraction(shifted * significand, 2**31) + HALF), 2 ** max(-shift, 0))
    return math.floor(abs(high) + HALF) * (1 if high > 0 else -1)


@settings(max_examples=500)
@given(
    st.lists(st.tuples(SUMS, SUMS, SIGNIFICANDS, st.integers(-31, 3) | st.integers(-4, -1)), min_size=1, max_size=3),
    st.integers(-128, 255),
    st.booleans(),
)
def test_rescaler_rounds_twice(channels, zero_point, rectified):
    sums, biases, significands, shifts = np.array(channels, np.int32).T
    got = Rescaler(Multiplier(significands, shifts), rectified, biases, zero_point)(sums) - np.int32(zero_point)
    want = np.array([rounded_twice(x + bias, *multiplier) for x, bias, *multiplier in channels])
    assert got.dtype == np.int32
    np.testing.assert_array_equal(*(np.maximum(side, 0) if rectified else side for side in (got, want)))


@pytest.mark.parametrize(
    ("real", "significand", "shift"),
    [(0, 0, 0), (0.75, 3 * 2**29, 0), (1 - 2**-40, 2**30, 1), (2**-32, 2**30, -31), (2**-33, 0, 0)],
)
def test_nearest_multiplier(real, significand, shift):
    multiplier = quantize_multiplier(real)
    assert (multiplier.significand, multiplier.shift) == (significand, shift)


def test_rounding_of_floats_beside_a_half():
    x = np.float32([0.49999997, 0.5, -0.5, 2.5, -2.4999998, 2**23 + 1])
    assert round_half_away(x).tolist() == [0, 1, -1, 3, -2, 2**23 + 1]


@settings(max_examples=150)
@given(
    st.floats(2**-30, 300) | st.builds(lambda a, b, c: a / b / 2**c, *[st.integers(1, 30)] * 2, st.integers(0, 24)),
    st.sampled_from([np.int32, np.int64]),
    st.sampled_from([2**8, 2**16]),
)
def test_integer_forms_of_the_rounded_product(factor, dtype, reach):
    """Only sums whose products lie beside a half can tell them from float64."""
    steps = np.concatenate([np.arange(300), np.arange(300, 2**16, 97)])
    beside = np.add.outer(np.rint((steps + 0.5) / factor), [-2, -1, 0, 1, 2, 2**47]).ravel()
    sums = np.clip([beside, -beside], *(-(2**31), 2**31 - 1) if dtype is np.int32 else (-(2**47), 2**47 - 1)).astype(
        dtype
    )
    factor = np.array(factor)
    want = rounded_product(sums, factor, reach)
    np.testing.assert_array_equal(long_form(sums, factor, reach).clip(-reach, reach), want)
    if short := short_form(factor, reach, sums.dtype):
        np.testing.assert_array_equal(short(sums).clip(-reach, reach), want)


def test_short_form_serves_ordinary_factors_and_declines_others():
    factors = np.append(np.random.default_rng(0).uniform(1e-4, 1e-2, 500), [0.25, 1e-12])
    assert short_form(factors, 2**8, np.dtype(np.int32))
    assert not short_form(np.array(np.nextafter(2.0**-10, 0)), 2**8, np.dtype(np.int32))


def test_leading_zeros():
    values = [0, -1, *(2**bit + extra for bit in range(31) for extra in (0, 2**bit - 1))]
    assert leading_zeros(np.int32(values)).tolist() == [32 - (value % 2**32).bit_length() for value in values]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.int32, 5e-7), (np.int16, 5e-4)])
@pytest.mark.parametrize(
    ("function", "truth"),
    [
        (functions.logistic, lambda x: 1 / (1 + np.exp(-x))),
        (functions.tanh, np.tanh),
        (lambda x, bits: functions.exp_of_negative(-np.abs(x), bits), lambda x: np.exp(-np.abs(x))),
    ],
    ids=["logistic", "tanh", "exp"],
)
def test_elementary_functions_approach_the_real_ones(function, truth, dtype, tolerance):
    """The cases of the ops that use them compare their last bits with LiteRT's."""
    one = np.iinfo(dtype).max + 1
    x = np.linspace(1 - one, one - 1, 4001).astype(dtype)
    np.testing.assert_allclose(function(x, 3) / one, truth(x / one * 8), rtol=0, atol=tolerance)
