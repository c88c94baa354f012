"""The bounds of the kernel check: wide enough for any right device, and narrow enough to matter."""

import numpy as np
import pytest

from delegate.compiler.checking.estimates import Estimate, applied, given, multiplied, reduced, stored

FLOAT, INT = np.dtype(np.float32), np.dtype(np.int32)


@pytest.fixture(autouse=True)
def _no_warnings():
    with np.errstate(all="ignore"):
        yield


def exact(*values):
    return given(np.array(values, FLOAT))


@pytest.mark.parametrize(
    "function",
    [
        "multiply",
        "divide",
        "power",
        "fmod",
        "arctan2",
        "maximum",
        "copysign",
        "less",
        "equal",
        "log",
        "exp",
        "sqrt",
        "floor",
        "rint",
        "tanh",
        "sin",
    ],
)
def test_a_bound_holds_for_all_operands_within_theirs(function):
    random, ufunc = np.random.default_rng(0), getattr(np, function)
    values = random.integers(-20, 20, (ufunc.nin, 4000)).astype(FLOAT) / 4
    errors = (random.random(values.shape) ** 4 * (random.random(values.shape) < 0.7)).astype(FLOAT)
    result = applied(function, ufunc(*values).dtype, list(map(Estimate, values, errors)))
    assert np.isfinite(result.error).mean() > 0.25
    for _ in range(20):
        moved = values + errors * random.uniform(-0.9, 0.9, values.shape).astype(FLOAT)
        assert result.admits(ufunc(*np.where(errors > 1e-5, moved, values))).all()


@pytest.mark.parametrize("terms", [np.full(3000, 0.1, FLOAT), np.random.default_rng(0).normal(size=300).astype(FLOAT)])
def test_a_sum_may_be_taken_in_any_order_but_may_not_lose_a_term(terms):
    row = given(terms[np.newaxis]).broadcast_to((1, len(terms)))
    ones = exact(1).broadcast_to((len(terms), 1))
    for total in (reduced("add", FLOAT, row, (1,)), multiplied(row, ones, FLOAT)):
        assert all(total.admits(np.cumsum(order)[-1:]).all() for order in (terms, np.sort(terms), terms[::-1]))
        assert not total.admits(np.cumsum(terms[1:])[-1:]).any()


def test_an_integer_is_exact_unless_its_float_was_near_a_tie():
    scaled = applied("divide", FLOAT, [exact(0.25, 0.32, np.nan, 1e30), exact(0.1)])
    rounded = applied("add", FLOAT, [applied("rint", FLOAT, [scaled]), exact(7)])
    assert applied("cast", INT, [rounded]).error.tolist() == [np.inf, 0, np.inf, np.inf]


def test_subnormals_may_be_flushed_and_halves_rounded():
    assert exact(1e-40).admits(np.float32([0])).all()
    half = stored(exact(1.0003, 1.0003, 7e4), np.dtype(np.float16))
    assert half.admits(np.float16([1, 1.003, np.inf])).tolist() == [True, False, True]


def test_a_limit_of_infinity_hides_nothing():
    assert applied("minimum", FLOAT, [exact(1, 1), exact(np.inf)]).admits(np.float32([1, 2])).tolist() == [True, False]


def test_nan_is_not_taken_for_a_number():
    assert applied("exp", FLOAT, [exact(1, 1)]).admits(np.float32([np.nan, np.e])).tolist() == [False, True]
