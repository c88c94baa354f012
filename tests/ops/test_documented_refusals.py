"""The types and activations that docs/troubleshooting.md lists as refused."""

import pytest

from delegate.graph import TensorType
from delegate.ops import Activation
from tests.support.engines import engine, to_bytes
from tests.support.rewriting import Sketch


def assert_refused(graph, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        engine(to_bytes(graph), "numpy")[0].allocate_tensors()


@pytest.mark.parametrize("name", ["BFLOAT16", "FLOAT8_E4M3FN", "FLOAT8_E5M2", "INT4"])
def test_arithmetic_on_a_type_that_numpy_lacks(name):
    add = Sketch()
    x = add.builder.input((4,), TensorType[name])
    assert_refused(add.finish(add("ADD", x, x)), name)


@pytest.mark.parametrize("activation", [Activation.TANH, Activation.SIGN_BIT])
@pytest.mark.parametrize(
    "grow",
    [
        lambda add, x, **fused: add("ADD", x, x, **fused),
        lambda add, x, **fused: add("MAX_POOL_2D", x, **fused),
        Sketch.convolve,
    ],
)
def test_a_fused_activation_that_is_no_clamp(grow, activation):
    add = Sketch()
    assert_refused(add.finish(grow(add, add.input(1, 3, 3, 2), fused_activation_function=activation)), activation.name)
