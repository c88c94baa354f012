"""Views against NumPy. A buffer that holds its own positions shows which elements a view lists."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.compiler.ir.views import View
from tests.compiler.replaying import offsets


@st.composite
def shapes(draw, size):
    """Some way to write `size` as a product."""
    sizes = []
    for _ in range(draw(st.integers(0, 3))):
        sizes.append(draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0])))
        size //= sizes[-1]
    return (*sizes, size)


@st.composite
def arrays(draw, shape):
    """Distinct values, transposed, with axes that are broadcast, reversed or have gaps."""
    steps = [draw(st.sampled_from([1, 1, 1, 0, -1, 2])) for _ in shape]
    order = draw(st.permutations(range(len(shape))))
    sizes = [size * abs(step) or 1 for size, step in zip(shape, steps, strict=True)]
    whole = np.arange(math.prod(sizes)).reshape([sizes[axis] for axis in order]).transpose(np.argsort(order))
    index = [slice(None, None, step or 1) for step in steps]
    return View.of(whole).select(index).broadcast_to(shape), np.broadcast_to(whole[tuple(index)], shape)


SIZES = st.sampled_from([12, 24, 36, 30, 16, 1, 7])


@settings(max_examples=150)
@given(st.data(), SIZES)
def test_a_constant_takes_any_shape(data, size):
    view, array = data.draw(arrays(data.draw(shapes(size))))
    shape = data.draw(shapes(size))
    np.testing.assert_array_equal(view.array(), array)
    np.testing.assert_array_equal(view.regroup(shape).array(), array.reshape(shape))
    if reshaped := view.reshape(shape):
        assert view.regroup(shape) == reshaped
        assert reshaped.buffer is view.buffer


def test_only_the_axes_that_vary_are_written_out():
    bias = View.of(np.arange(3)).broadcast_to((100_000, 4, 3))
    assert bias.regroup((100_000, 12)).buffer.size == 12
    assert bias.regroup((1_200_000,)) is None


def test_computed_values_are_never_written_out():
    assert View.new(np.float32, (3,)).broadcast_to((4, 3)).regroup((12,)) is None


@settings(max_examples=150)
@given(st.data(), SIZES)
def test_following_keeps_each_value_with_its_element(data, size):
    buffer = View.new(np.float32, (size,)).buffer

    def arrangement():
        shape = data.draw(shapes(size))
        return View.dense(buffer, shape, tuple(data.draw(st.permutations(range(len(shape))))))

    source, target = arrangement(), arrangement()
    view, array = data.draw(arrays(source.shape))
    by_element = np.empty(size, int)
    by_element[offsets(source)] = array
    np.testing.assert_array_equal(view.follow(source, target).array(), by_element[offsets(target)])


def test_views_of_different_elements_cannot_be_followed():
    whole, view = View.new(np.float32, (8,)), View.of(np.arange(4))
    front = whole.select([slice(4)])
    others = [whole.select([slice(4, 8)]), whole.select([slice(0, 8, 2)]), whole, View.new(np.float32, (4,))]
    assert [view.follow(front, other) for other in others] == [None] * 4
    repeated = whole.select([slice(2), None]).broadcast_to((2, 2))
    assert view.reshape((2, 2)).follow(repeated, repeated.transpose([1, 0])) is None
