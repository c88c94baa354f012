"""Whatever is worked out from open sizes holds for every input that passes the guards."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.errors import UnsupportedError
from delegate.sizes import Scope, exact_quotient, maximum, minimum, span_of
from delegate.sizes.formulas import Formulas

OPERATIONS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, maximum, minimum, max]
OPERATIONS += [operator.lt, operator.ge, lambda x, y: abs(x), lambda x, y: bool(x)]
SMALL = st.integers(1, 40)


def opened(*example):
    scope = Scope([example], [(0, axis) for axis in range(len(example))])
    return scope, scope.input_shapes()[0]


def computed(sizes, program):
    values = [*sizes, 1, 2, 3, -4, 8]
    for operation, first, second in program:
        values.append(operation(values[first % len(values)], values[second % len(values)]) + 0)
    return values


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.sampled_from(OPERATIONS), SMALL, SMALL), max_size=5),
    st.lists(st.tuples(SMALL, SMALL), min_size=8, max_size=8),
)
def test_formulas_give_what_ints_do(program, inputs):
    scope, sizes = opened(*inputs[0])
    try:
        formulas = scope.formulas(computed(sizes, program))
    except ZeroDivisionError:
        with pytest.raises(ZeroDivisionError):
            computed(inputs[0], program)
        return
    assert formulas.at([inputs[0]]) is not None
    for each in inputs:
        if (results := formulas.at([each])) is not None:
            assert results.tolist() == computed(each, program)


BOUNDS = st.none() | st.integers(-9, 9) | st.sampled_from([2**31 - 1, -(2**31)])


@given(BOUNDS, BOUNDS, st.sampled_from([None, 2, 3, -1, -2]))
def test_a_slice_takes_what_python_does_at_every_size(start, stop, step):
    scope, (size,) = opened(20)
    formulas = scope.formulas(span_of(size, part := slice(start, stop, step)))
    for length in range(1, 25):
        first, count, stride = formulas.at([(length,)]).tolist()
        assert list(range(length)[part]) == [first + place * stride for place in range(count)]


def test_equal_sizes_get_one_formula_when_shapes_are_inferred_again():
    scope, _ = opened(24)
    for _ in range(2):
        with scope.inferring():
            ((height,),) = scope.input_shapes()
            assert (doubled := (height + 1) // 2 * 2) == height
    assert doubled is height
    assert [scope.formulas([]).at([(size,)]) is not None for size in (2, 7, 100)] == [True, False, True]


def test_a_division_is_exact_only_if_it_is_so_for_all_sizes():
    _, (batch, length) = opened(4, 12)
    assert exact_quotient(6 * batch * (length + 2), 3 * (length + 2)) is 2 * batch
    assert exact_quotient(length, 4) is None


@pytest.mark.parametrize("reading", [int, float, range, np.zeros, np.float32, lambda size: 1 / size])
def test_the_value_of_an_open_size_cannot_be_read(reading):
    with pytest.raises((UnsupportedError, TypeError, ValueError)):
        reading(opened(5)[1][0])


def test_sizes_that_would_overflow_are_turned_away():
    assert Formulas([2], [], [], [(((0, 0, 1, 1), 1),)]).at([(2**16, 2**16)]) is None
