import numpy as np
import pytest

from delegate.graph import TensorType
from delegate.tools.differences import Tolerance
from tests.support.small_models import identity


@pytest.mark.parametrize(
    ("got", "expected", "holds"),
    [
        ([1.0, np.nan, np.inf], [1.0001, np.nan, np.inf], True),
        ([1.0, 1.0], [1.0, 1.01], False),
        ([1.0, np.nan], [1.0, 2.0], False),
        ([1.0, 2.0], [1.0, np.inf], False),
        ([1e-9], [0.0], False),
        ([2**62 + 1], [2**62], False),
        ([True], [False], False),
        ([[1]], [1], False),
        ([b"a"], [b"b"], False),
        ([], [], True),
    ],
)
def test_floats_may_differ_a_little_and_nothing_else_may(got, expected, holds):
    assert Tolerance.of(identity((1,), TensorType.INT8)).compare(np.array(got), np.array(expected)).holds == holds
