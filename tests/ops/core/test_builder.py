"""What users write by hand, in place of the enums, tuples and arrays that a file gives."""

import numpy as np
import pytest

from delegate.ops import REGISTRY, GraphBuilder, Padding
from tests.support.rewriting import Sketch, rewritten


@pytest.mark.parametrize("padding", Padding)
def test_a_number_means_the_member_of_its_enum(padding):
    add = Sketch()
    assert rewritten(add.finish(add.convolve(add.input(1, 5, 5, 1), padding=int(padding)))) == ["CONV_2D"]


def test_a_number_outside_its_enum_is_refused():
    with pytest.raises(ValueError, match="2 is not a valid Padding"):
        REGISTRY["CONV_2D"](padding=2)


def test_a_list_of_axes_gets_through_the_passes():
    add = Sketch()
    assert rewritten(add.finish(add("SQUEEZE", add.input(1, 5), squeeze_dims=[0]))) == ["SQUEEZE"]


def test_a_shape_may_be_a_list():
    builder = GraphBuilder()
    assert builder.add(REGISTRY["ADD_N"](), builder.input([2, 3]), builder.input((2, 3))).shape == (2, 3)


@pytest.mark.parametrize(
    ("value", "dtype"), [(True, bool), ([-(2**31)], np.int32), (0.5, np.float32), ([1 + 2j], np.complex64)]
)
def test_python_numbers_keep_their_values(value, dtype):
    data = GraphBuilder().constant(value).data
    assert (data.tolist(), data.dtype) == (value, dtype)


@pytest.mark.parametrize("value", [2**31, [0, -(2**40)], 2**63])
def test_an_integer_beyond_int32_is_refused(value):
    with pytest.raises(ValueError, match="does not fit in int32"):
        GraphBuilder().constant(value)
