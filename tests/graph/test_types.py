"""ml_dtypes, which TensorFlow and JAX import, adds to NumPy some of the types that we store as bytes."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from delegate.graph import Graph, Tensor, TensorType
from delegate.ops.core.storage import plain_values
from tests.support.engines import to_bytes

AFTER_ML_DTYPES = """
import ml_dtypes

from delegate.graph import TensorType
from tests.cases import CASES
from tests.support.engines import assert_fully_delegated, assert_same, engine, oracle, run, to_bytes

print(*(member.name for member in TensorType if not member.is_native))
for name in ("dynamic-range-int4", "block-shape-int2", "block-shape-UINT4"):
    (case,) = (case for case in CASES if case.name == f"FULLY_CONNECTED-{name}")
    content, feeds = to_bytes(case.model()), case.feeds()
    for path in ("numpy", "host"):
        interpreter, opencl = engine(content, path)
        assert_same(run(interpreter, *feeds), run(oracle(content), *feeds))
    assert_fully_delegated(opencl)
"""


def test_importing_ml_dtypes_first_changes_nothing():
    done = subprocess.run([sys.executable, "-c", AFTER_ML_DTYPES], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "STRING RESOURCE VARIANT INT4 BFLOAT16 INT2 UINT4 FLOAT8_E4M3FN FLOAT8_E5M2\n"


@pytest.mark.parametrize(
    ("name", "values"), [("int4", [-8, 7, -1]), ("uint4", [15, 0, 9]), ("int2", [-2, 1, -1, 0, 1])]
)
def test_a_constant_of_a_narrow_type_is_packed(name, values):
    assert plain_values(Tensor.of(np.array([values]).astype(getattr(ml_dtypes, name)))).tolist() == [values]


def test_a_bfloat16_constant_holds_its_bytes():
    assert Tensor.of(np.array([[1, -2]], ml_dtypes.bfloat16)).data.tolist() == [0x80, 0x3F, 0x00, 0xC0]


def test_narrow_values_that_were_not_packed_are_not_saved():
    with pytest.raises(ValueError, match="must be packed into bytes"):
        to_bytes(Graph([Tensor("w", TensorType.INT4, (4,), np.ones(4, ml_dtypes.int4))]))
