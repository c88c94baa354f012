"""Operands that elementwise ops and reducers cannot take get an error that names the cause."""

import pytest
from numpy import int8, int16, int32, uint32

from delegate.graph import TensorType
from delegate.ops import REGISTRY, Activation, GraphBuilder
from tests.support.case import case, fed, result
from tests.support.engines import PATHS, engine, run, to_bytes
from tests.support.operands import quantized


def bad(name, *operands, out=None, **options):
    return case("bad", REGISTRY[name](**options), *operands, out=out)


def words(*values):
    return fed(len(values), dtype=int32, values=values)


BYTES = quantized(int8, 0.1, 0, 4)
WRONG_TENSORS = {
    "FLOAT32 and INT32": bad("ADD", fed(2), words(1, 2)),
    "must be quantized with one scale": bad("MUL", fed(2, dtype=int8), fed(2, dtype=int8)),
    "zero point of 'input_0' is out of range": bad("RELU", quantized(int8, 0.1, 300, 4)),
    "must be positive and finite": bad("TANH", quantized(int8, -1, 0, 4)),
    "activation TANH": bad("SUB", fed(2), fed(2), fused_activation_function=Activation.TANH),
    "type FLOAT32": bad("LESS", fed(2), fed(2)),
    "must have scale 0.00390625 and zero point -128": bad("SOFTMAX", BYTES),
    "beta must be finite": bad("SOFTMAX", BYTES, beta=-1.0),
    "must be 1/32768": bad("LOGISTIC", quantized(int16, 0.1, 0, 4)),
    "less than 128 times": bad("HARD_SWISH", BYTES, out=result(int8, 1e-4)),
    "quantized differently": bad("REDUCE_MAX", BYTES, [0], out=result(int8, 0.2)),
    "its output is INT32, not INT64": bad("ARG_MAX", fed(2), 0, out=result(int32), output_type=TensorType.INT64),
}
WRONG_VALUES = [
    ("division by zero", bad("DIV", words(1, 2), words(1, 0))),
    ("division by zero", bad("FLOOR_DIV", fed(2), fed(2, values=[1, 0]))),
    ("division by zero", bad("FLOOR_MOD", words(1, 2), words(0))),
    ("negative power", bad("POW", words(1, 2), words(2, -1))),
    ("has no root", bad("RSQRT", quantized(int8, 0.1, 5, 2, values=[9, 4]))),
]


def attempt(built, path):
    run(engine(to_bytes(built.model()), path)[0], *built.feeds())


@pytest.mark.parametrize("message", WRONG_TENSORS)
def test_wrong_tensors(message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        attempt(WRONG_TENSORS[message], "numpy")


@pytest.mark.parametrize("path", PATHS[:2])
@pytest.mark.parametrize(("message", "built"), WRONG_VALUES, ids=[built.name for _, built in WRONG_VALUES])
def test_wrong_values(message, built, path):
    with pytest.raises(RuntimeError, match=message if path == "numpy" else "out of range|" + message):
        attempt(built, path)


def test_shapes_given_as_values_that_do_not_broadcast():
    with pytest.raises(RuntimeError, match=r"\[2, 3\] and \[4\] do not broadcast"):
        attempt(bad("BROADCAST_ARGS", words(2, 3), words(4)), "numpy")


@pytest.mark.parametrize("path", PATHS[:2])
def test_unsigned_values_under_an_activation_with_a_negative_bound(path):
    factors = fed(3, dtype=uint32, values=[0, 1, 5])
    built = case("unsigned", REGISTRY["MUL"](Activation.RELU_N1_TO_1), factors, factors)
    assert run(engine(to_bytes(built.model()), path)[0], built.feeds()[0])[0].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("name", "shapes", "axis", "message"),
    [
        ("ADD", [(2, 3), (4,)], None, r"\[2, 3\] and \[4\] do not broadcast"),
        ("ADD_N", [(2, 3), (3,)], None, "differ"),
        ("PRELU", [(3,), (2, 3)], None, "do not fit"),
        ("SELECT", [(3,), (2, 3), (2, 3)], None, "does not fit"),
        ("SOFTMAX", [()], None, "must not be a scalar"),
        ("SUM", [(2, 3)], [2], "axis 2 is out of range"),
        ("ARG_MIN", [(2, 0)], [1], "axis 1 is empty"),
        ("CUMSUM", [(2, 3)], [0, 1], "one axis, not 2"),
    ],
)
def test_wrong_shapes(name, shapes, axis, message):
    builder = GraphBuilder()
    with pytest.raises(ValueError, match=message):
        builder.add(REGISTRY[name](), *map(builder.input, shapes), *[axis] * bool(axis))
